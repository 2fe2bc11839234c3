/* A file gives sound rows, and the same ones however its bytes are cut into pieces. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/base/buffer.h"
#include "core/input/file_reader.h"
#include "tests/fuzz/checks.h"

struct reading {
    struct buffer rows;
    int64_t line;
};

static bool note_row(void *context, const struct file_row *row, struct error *error)
{
    (void)error;
    struct reading *reading = context;
    INVARIANT(row->line > reading->line);
    reading->line = row->line;
    if (row->command)
        check_command(row->command);
    else
        check_refusal(&row->refusal);
    char *json = row->command ? command_to_json(row->command) : NULL;
    buffer_format(&reading->rows, "%" PRId64 " %s\n", row->line, json ? json : row->refusal.code);
    free(json);
    free(row->command);
    return true;
}

/* The rows as text, or NULL if the file is refused. Free the result. */
static char *read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    static const struct command_rules rules = {.currency = "usd"};
    struct reading reading = {0};
    struct error error = {0};
    struct file_notes notes = {0};
    struct file_options options = {.make_scratch = make_scratch, .notes = &notes};
    struct file_reader *reader = file_reader_create(&rules, &options, note_row, &reading);
    bool read = true;
    for (size_t at = 0; read && at < size; at += piece)
        read = file_reader_feed(reader, data + at, size - at < piece ? size - at : piece, &error);
    read = read && file_reader_finish(reader, &error);
    file_reader_destroy(reader);
    file_notes_free(&notes);
    INVARIANT(read ? reading.line > 0 : error.message[0] != '\0');
    if (!read)
        buffer_free(&reading.rows);
    return reading.rows.data;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *whole = read_in_pieces(data, size, size);
    char *in_pieces = read_in_pieces(data, size, 1 + size % 7);
    INVARIANT(text_equal(whole, in_pieces));
    free(whole);
    free(in_pieces);
    return 0;
}
