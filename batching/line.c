#include "batching/line.h"

#include <stdlib.h>
#include <string.h>

static struct line *find_or_open(struct lines *lines, struct hashed_text lock)
{
    struct line *line = text_table_get_hashed(&lines->table, lock);
    if (line)
        return line;
    size_t size = strlen(lock.text) + 1;
    line = must_alloc(1, sizeof *line + size);
    line->lock = (struct hashed_text){memcpy(line->name, lock.text, size), lock.hash};
    slot_queue_init(&line->behind);
    text_table_add_hashed(&lines->table, line->lock, line);
    return line;
}

static void close_if_empty(struct lines *lines, struct line *line)
{
    if (line->length > 0)
        return;
    text_table_remove(&lines->table, line->lock);
    free(line);
}

bool lines_join(struct lines *lines, struct slot *slot, enum line_entry entry)
{
    struct line *line = find_or_open(lines, slot->lock);
    bool fits = entry == LINE_RESEND || entry == LINE_UNPARKED ||
                (line->length < lines->length_max && !line->has_parked &&
                 !text_equal(lines->barred, line->name));
    line->has_parked |= !fits || entry == LINE_UNPARKED;
    line->length += fits;
    slot->line = fits ? line : NULL;
    close_if_empty(lines, line);
    return fits;
}

static bool has_room(const struct lines *lines, const struct line *line)
{
    return line->length <= lines->length_max / 2;
}

bool lines_leave(struct lines *lines, struct slot *slot)
{
    struct line *line = slot->line;
    if (!line)
        return false;
    slot->line = NULL;
    line->length--;
    bool wants_more = line->has_parked && has_room(lines, line);
    close_if_empty(lines, line);
    return wants_more;
}

static void add_full(struct ledger_op *take, const char *name)
{
    take->full_lines =
        must_resize(take->full_lines, take->full_line_count + 1, sizeof *take->full_lines);
    take->full_lines[take->full_line_count++] = name;
}

void lines_list_full(const struct lines *lines, struct ledger_op *take)
{
    take->unpark_limit = lines->length_max / 2;
    size_t place = 0;
    for (const struct line *line; (line = text_table_next(&lines->table, &place));) {
        if (!has_room(lines, line))
            add_full(take, line->name);
    }
    if (lines->barred)
        add_full(take, lines->barred);
}

void lines_free(struct lines *lines)
{
    size_t place = 0;
    for (struct line *line; (line = text_table_next(&lines->table, &place));)
        free(line);
    text_table_free(&lines->table);
    free(lines->barred);
}
