#include "io/ledger/columns.h"

#include <arpa/inet.h>
#include <string.h>

/* What array_recv() expects before the elements, each of which follows its length. */
struct header {
    uint32_t dimensions;
    uint32_t has_nulls;
    uint32_t element_type;
    uint32_t length;
    uint32_t first_index;
};

enum {
    TEXT_OID = 25
};

void columns_clear(struct columns *columns)
{
    for (int i = 0; i < COLUMNS_MAX; i++) {
        buffer_clear(&columns->arrays[i]);
        buffer_add(&columns->arrays[i], &(struct header){0}, sizeof(struct header));
        columns->lengths[i] = 0;
    }
    columns->row_count = 0;
}

void columns_free(struct columns *columns)
{
    for (int i = 0; i < COLUMNS_MAX; i++)
        buffer_free(&columns->arrays[i]);
}

/* Returns the array, to which `length` bytes must be added. */
static struct buffer *begin_cell(struct columns *columns, size_t column, size_t length)
{
    struct buffer *array = &columns->arrays[column];
    while (columns->lengths[column]++ < columns->row_count)
        buffer_add(array, &(int32_t){-1}, sizeof(int32_t));
    buffer_add(array, &(uint32_t){htonl((uint32_t)length)}, sizeof(uint32_t));
    return array;
}

void columns_add_row(struct columns *columns, const char *const *cells, size_t count)
{
    INVARIANT(count <= COLUMNS_MAX);
    for (size_t i = 0; i < count; i++) {
        if (!cells[i])
            continue;
        size_t length = strlen(cells[i]);
        buffer_add(begin_cell(columns, i, length), cells[i], length);
    }
    columns->row_count++;
}

void columns_set_bytes(struct columns *columns, int column, const void *bytes, size_t length)
{
    static const char digits[] = "0123456789abcdef";
    struct buffer *array = begin_cell(columns, (size_t)column, 2 + 2 * length);
    buffer_add_text(array, "\\x");
    for (const unsigned char *byte = bytes; length > 0; length--, byte++)
        buffer_add(array, (char[]){digits[*byte >> 4], digits[*byte & 15]}, 2);
}

int columns_send(struct columns *columns, struct link *link, const char *sql, int count,
                 struct db_params others)
{
    if (columns->row_count == 0)
        return -1;
    for (int i = 0; i < count; i++) {
        struct header header = {htonl(1), htonl(1), htonl(TEXT_OID), htonl(columns->lengths[i]),
                                htonl(1)};
        memcpy(columns->arrays[i].data, &header, sizeof header);
    }
    return link_add_arrays(link, sql, columns->arrays, count, others);
}
