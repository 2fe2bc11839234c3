/* Results for people and for scripts. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "core/payment/money.h"

/* Aligned columns that are safe for any users' text:
 *
 *     struct table table = {.align = "lr"};
 *     TABLE_ROW(&table, "State", "Count");
 *     TABLE_ROW(&table, name, output_count(count).text);
 *     table_print(&table, stdout);
 *     table_free(&table);
 */
struct table {
    const char *align; /* 'l' or 'r' for each column */
    int indent;
    char **cells;
    size_t cell_count;
};

/* Copies the cells. NULL, like a cell that is left out, is empty. */
void table_add_row(struct table *table, const char *const *cells, size_t count);
#define TABLE_ROW(table, ...)                                                                      \
    table_add_row(table, (const char *const[]){__VA_ARGS__},                                       \
                  COUNT_OF(((const char *const[]){__VA_ARGS__})))
size_t table_row_count(const struct table *table);
void table_print(const struct table *table, FILE *out);
void table_free(struct table *table);

/* After a blank line, if it has more than a heading; frees it either way. */
void table_print_section(struct table *table);

struct short_text output_count(int64_t count);                         /* 1,234,567 */
struct short_text output_count_of(int64_t count, const char *noun);    /* 1 row, 2 rows */
struct short_text output_amount(int64_t amount, const char *currency); /* 1,234.50 */
struct short_text output_money(int64_t amount, const char *currency);  /* 1,234.50 USD */
struct short_text output_currency(const char *currency);               /* USD */
struct short_text output_duration(int64_t duration_ms);                /* 250ms, 45s, 2h05m */
struct short_text output_time(int64_t unix_ms);                        /* 2026-12-01T09:30:00Z */

/* "1 Dec 2026, 09:30 UTC" from a document's time; "" for NULL. */
struct short_text output_day_and_time(const char *at);

/* One line on standard output, with control characters written as escapes. */
void output_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* Replaces the file, or makes it. */
MUST_USE bool output_write_file(const char *path, const char *bytes, size_t length,
                                struct error *error);

/* Each prints the value on standard output and releases it: indented, or as one line. */
void output_json(json_t *value);
void output_json_line(json_t *value);

/* Prints as output_json would an object whose last member is an array too large to hold. `head` has
 * the members before it, one at least. Each call takes its value. */
struct json_list {
    bool has_items;
};
struct json_list json_list_begin(json_t *head, const char *name);
void json_list_add(struct json_list *list, json_t *item);
void json_list_next(struct json_list *list, const char *name); /* ends it, and begins another */
void json_list_end(const struct json_list *list);
