/* Rows as a statement's parameters: one text[] for each column, in PostgreSQL's binary form, which
 * neither side has to quote or parse. The statement casts each to the type that it needs. */
#pragma once

#include "io/ledger/link.h"

enum {
    COLUMNS_MAX = 16
};

/* Starts as {0}, and is cleared before each use. */
struct columns {
    struct buffer arrays[COLUMNS_MAX];
    uint32_t lengths[COLUMNS_MAX];
    uint32_t row_count;
};

void columns_clear(struct columns *columns);
void columns_free(struct columns *columns);

/* A NULL cell is SQL's NULL. A column ends with its last value, as unnest() pads it again. */
void columns_add_row(struct columns *columns, const char *const *cells, size_t count);
#define COLUMNS_ADD(columns, ...)                                                                  \
    columns_add_row(columns, (const char *const[]){__VA_ARGS__},                                   \
                    COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* Sets a bytea cell of the row that is added next. */
void columns_set_bytes(struct columns *columns, int column, const void *bytes, size_t length);

/* Sends the first `count` columns, then the other parameters. Returns the statement's place, or -1
 * when there is no row and nothing was sent. */
int columns_send(struct columns *columns, struct link *link, const char *sql, int count,
                 struct db_params others);
