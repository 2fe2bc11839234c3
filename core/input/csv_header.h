/* Which column of a CSV file holds which field of a command. */
#pragma once

#include "core/input/command_field.h"

/* Trimmed, and followed by a NUL. */
struct cell {
    const char *text;
    size_t length;
};

/* Takes every value of enum command_field, and has four more. */
enum column {
    COLUMN_ORDER = FIELD_ORDER_ID,
    COLUMN_EVENT = FIELD_EVENT_ID,
    COLUMN_CUSTOMER = FIELD_CUSTOMER_ID,
    COLUMN_MINOR_AMOUNT = FIELD_AMOUNT_CENTS,
    COLUMN_CURRENCY = FIELD_CURRENCY,
    COLUMN_KEY = FIELD_IDEMPOTENCY_KEY,
    COLUMN_OPTIONS = FIELD_STRIPE_OPTIONS,
    COLUMN_METADATA = FIELD_METADATA,
    COLUMN_MAJOR_AMOUNT,
    COLUMN_METADATA_ITEM, /* "metadata.KEY" or "metadata[KEY]"; there may be many */
    COLUMN_OPTION_ITEM,   /* the same of "stripeOptions" */
    COLUMN_IGNORED,
};

struct csv_header {
    size_t count;
    struct csv_column {
        enum column holds;
        char *name; /* as written; the key alone for an item */
    } * columns;
    char *ignored; /* the names of the ignored columns, or NULL */
};

/* The field's name in a JSON command, and "amount" for major units. */
const char *csv_column_field(enum column column);

/* Whether two names differ in nothing but case, spaces and punctuation. */
bool csv_names_match(const char *a, const char *b);

enum column csv_column_named(const struct command_rules *rules, const char *name);

/* Refuses a header that lacks a field or has one twice. Free it either way. */
MUST_USE bool csv_header_read(struct csv_header *header, const struct command_rules *rules,
                              const struct cell *cells, size_t count, struct error *error);
void csv_header_free(struct csv_header *header);
