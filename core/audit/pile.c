/* Entries are written so that the order of their bytes is the order of their fields. */
#include "core/audit/pile.h"

#include <string.h>

static const struct {
    size_t offset;
    bool is_text;
} layout[] = {
    [PILE_ORDER_ID] = {offsetof(struct evidence, order_id), true},
    [PILE_NAME] = {offsetof(struct evidence, name), true},
    [PILE_CUSTOMER_ID] = {offsetof(struct evidence, customer_id), true},
    [PILE_CURRENCY] = {offsetof(struct evidence, currency), true},
    [PILE_STRIPE_IDS] = {offsetof(struct evidence, stripe_ids), true},
    [PILE_KIND] = {offsetof(struct evidence, kind), false},
    [PILE_AMOUNT] = {offsetof(struct evidence, amount), false},
    [PILE_AT] = {offsetof(struct evidence, at_s), false},
    [PILE_PREVIOUS] = {offsetof(struct evidence, previous_s), false},
};

struct pile pile_create(const struct pile_store *store, const enum pile_field *fields)
{
    return (struct pile){store, fields, .records = store->create(store->context)};
}

/* Its length plus one, or 0 if it is negative, and then its bytes from the highest. */
static void write_number(struct buffer *record, int64_t number)
{
    unsigned char bytes[1 + sizeof number];
    size_t start = sizeof bytes;
    for (uint64_t rest = (uint64_t)number; rest > 0; rest >>= 8)
        bytes[--start] = (unsigned char)rest;
    size_t length = sizeof bytes - --start;
    bytes[start] = number < 0 ? 0 : (unsigned char)length;
    buffer_add(record, bytes + start, length);
}

static const char *read_number(const char *at, int64_t *number)
{
    size_t length = *at ? (size_t)*at : 1 + sizeof *number;
    uint64_t value = 0;
    for (size_t i = 1; i < length; i++)
        value = value << 8 | (unsigned char)at[i];
    *number = (int64_t)value;
    return at + length;
}

static void write_text(struct buffer *record, const char *text)
{
    buffer_add(record, text ? text : "", text ? strlen(text) + 1 : 1);
}

static const char *read_text(const char *at, const char **text)
{
    *text = at;
    return at + strlen(at) + 1;
}

void pile_add(struct pile *pile, const struct evidence *entry)
{
    buffer_clear(&pile->record);
    for (const enum pile_field *field = pile->fields; *field != PILE_END; field++) {
        const void *member = (const char *)entry + layout[*field].offset;
        if (layout[*field].is_text)
            write_text(&pile->record, *(const char *const *)member);
        else
            write_number(&pile->record, *(const int64_t *)member);
    }
    pile->store->add(pile->records, pile->record.data, pile->record.length);
}

void pile_sort(struct pile *pile)
{
    pile->store->sort(pile->records);
}

void pile_free(struct pile *pile)
{
    if (pile->records)
        pile->store->destroy(pile->records);
    pile->records = NULL;
    buffer_free(&pile->record);
}

struct pile_cursor pile_first(const struct pile *pile)
{
    struct pile_cursor cursor = {.pile = pile};
    pile_seek(&cursor, 0);
    return cursor;
}

void pile_seek(struct pile_cursor *cursor, uint64_t position)
{
    const struct pile *pile = cursor->pile;
    cursor->position = cursor->next = position;
    cursor->has_entry = pile->store->read(pile->records, &cursor->next, &cursor->record);
    cursor->entry = (struct evidence){
        .order_id = "", .name = "", .customer_id = "", .currency = "", .stripe_ids = ""};
    const char *at = cursor->record.data;
    for (const enum pile_field *field = pile->fields; cursor->has_entry && *field != PILE_END;
         field++) {
        void *member = (char *)&cursor->entry + layout[*field].offset;
        at = layout[*field].is_text ? read_text(at, member) : read_number(at, member);
    }
}

void pile_next(struct pile_cursor *cursor)
{
    pile_seek(cursor, cursor->next);
}

void pile_next_keeping(struct pile_cursor *cursor, struct pile_cursor *before)
{
    struct buffer spare = before->record;
    *before = *cursor;
    cursor->record = spare;
    pile_next(cursor);
}

void pile_cursor_free(struct pile_cursor *cursor)
{
    buffer_free(&cursor->record);
}
