/* Any number of entries that are added, sorted once, and then read in order from any place. */
#pragma once

#include "core/base/buffer.h"

/* Where piles keep their bytes. After a failure it reads nothing more. */
struct pile_store {
    void *context;
    void *(*create)(void *context);
    void (*add)(void *records, const void *bytes, size_t length);
    void (*sort)(void *records); /* as memcmp does */
    /* Moves `position`, which starts at 0, on to the next. False at the end. */
    bool (*read)(void *records, uint64_t *position, struct buffer *record);
    void (*destroy)(void *records);
};

/* A command, a payment or a doubt. A text that it lacks goes in as NULL and comes out as "". */
struct evidence {
    const char *order_id; /* as in the ledger */
    const char *name;     /* what metadata calls an order */
    const char *customer_id;
    const char *currency;
    const char *stripe_ids; /* a payment's id, or the suspects of a doubt with spaces between */
    int64_t kind;
    int64_t amount;
    int64_t at_s;
    int64_t previous_s;
};

enum pile_field {
    PILE_END,
    PILE_ORDER_ID,
    PILE_NAME,
    PILE_CUSTOMER_ID,
    PILE_CURRENCY,
    PILE_STRIPE_IDS,
    PILE_KIND,
    PILE_AMOUNT,
    PILE_AT,
    PILE_PREVIOUS,
};

struct pile {
    const struct pile_store *store;
    const enum pile_field *fields; /* those that it keeps, and sorts by in this order */
    void *records;
    struct buffer record;
};

struct pile pile_create(const struct pile_store *store, const enum pile_field *fields);
void pile_add(struct pile *pile, const struct evidence *entry);
void pile_sort(struct pile *pile);
void pile_free(struct pile *pile); /* may be repeated */

/* A place in a sorted pile. The entry's texts last until the cursor moves. */
struct pile_cursor {
    const struct pile *pile;
    bool has_entry; /* false at the end */
    struct evidence entry;
    uint64_t position;
    uint64_t next;
    struct buffer record;
};

struct pile_cursor pile_first(const struct pile *pile);
void pile_seek(struct pile_cursor *cursor, uint64_t position);
void pile_next(struct pile_cursor *cursor);

/* Moves on, and leaves `before`, another cursor of the pile, where this one was. */
void pile_next_keeping(struct pile_cursor *cursor, struct pile_cursor *before);
void pile_cursor_free(struct pile_cursor *cursor);
