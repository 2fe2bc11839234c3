#include "core/input/file_reader.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/buffer.h"
#include "core/input/csv_row.h"
#include "core/input/csv_splitter.h"
#include "core/input/invisible.h"
#include "core/payment/refusal.h"

enum {
    TITLE_LINES_MAX = 50,
    HEADER_FIELDS_MIN = 2,
};

enum stage {
    STAGE_TITLE, /* neither a header nor a JSON object has come yet */
    STAGE_HEADER,
    STAGE_CSV,
    STAGE_JSON,
};

struct file_reader {
    struct command_rules rules;
    const char *run_id;
    file_visitor *visit;
    void *context;

    struct buffer text; /* of the line being gathered */
    bool after_return;
    int64_t line;
    int64_t rows;

    enum stage stage;
    struct title {
        int64_t line;
        char *text;
    } titles[TITLE_LINES_MAX];
    size_t title_count;

    char separator;
    struct csv_splitter *splitter;
    struct csv_header header;
    struct buffer ignored_fields;
    int64_t open_line; /* where the row under way starts; 0 between rows */
};

struct file_reader *file_reader_create(const struct command_rules *rules, const char *run_id,
                                       file_visitor *visit, void *context)
{
    struct file_reader *reader = must_alloc(1, sizeof *reader);
    *reader = (struct file_reader){
        .rules = *rules, .run_id = run_id, .visit = visit, .context = context, .line = 1};
    /* A file has no frames. */
    if (rules->format >= FORMAT_REGISTRY_JSON)
        reader->rules.format = FORMAT_JSON;
    buffer_clear(&reader->text);
    return reader;
}

void file_reader_destroy(struct file_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->title_count; i++)
        free(reader->titles[i].text);
    csv_splitter_destroy(reader->splitter);
    csv_header_free(&reader->header);
    buffer_free(&reader->text);
    buffer_free(&reader->ignored_fields);
    free(reader);
}

bool file_reader_check_run(const char *run_id, struct error *error)
{
    json_t *sample = json_pack("{s:i, s:s, s:i, s:s}", "orderId", 1, "customerId", "c",
                               "amountCents", 1, "runId", run_id);
    if (!sample)
        return error_set(error, "--run is not UTF-8");
    struct refusal refusal;
    struct command *command =
        command_from_json(&(struct command_rules){.currency = "usd"}, sample, &refusal);
    bool valid = command || error_set(error, "--run: %s", refusal.reason);
    free(command);
    json_decref(sample);
    return valid;
}

const char *file_reader_ignored_columns(const struct file_reader *reader)
{
    return reader->stage == STAGE_JSON ? reader->ignored_fields.data : reader->header.ignored;
}

static void put_in_run(struct file_row *row, const char *run_id)
{
    struct command *given = row->command;
    if (given->run_id) {
        refusal_format(&row->refusal, "runId", "differs", "runId is \"%s\" but --run is \"%s\"",
                       given->run_id, run_id);
        row->command = NULL;
    } else {
        given->run_id = run_id;
        row->command = command_copy(given);
    }
    free(given);
}

static bool emit(struct file_reader *reader, struct file_row *row, struct error *error)
{
    if (row->command && !invisible_check(row->command, &row->refusal)) {
        free(row->command);
        row->command = NULL;
    }
    if (row->command && reader->run_id && !text_equal(row->command->run_id, reader->run_id))
        put_in_run(row, reader->run_id);
    reader->rows++;
    return reader->visit(reader->context, row, error);
}

static bool read_json(struct file_reader *reader, int64_t line, const char *text, size_t length,
                      struct error *error)
{
    struct file_row row = {.line = line};
    reader->rules.ignored = &reader->ignored_fields;
    row.command = command_parse(&reader->rules, text, length, &row.refusal);
    return emit(reader, &row, error);
}

static struct command *command_of_row(const struct file_reader *reader,
                                      struct csv_splitter *splitter, struct refusal *refusal)
{
    size_t count = 0;
    const struct cell *cells = csv_splitter_cells(splitter, &count);
    return csv_row_read(&reader->header, &reader->rules, cells, count, refusal);
}

/* Sorting a sheet can move payments above its header, where they would pass for a title. */
static bool check_title(struct file_reader *reader, const struct title *title, struct error *error)
{
    struct file_row row = {.line = title->line};
    struct csv_splitter *splitter = csv_splitter_create(reader->separator);
    struct command *command = NULL;
    if (csv_splitter_add(splitter, title->text, strlen(title->text)) == SPLIT_ROW)
        command = command_of_row(reader, splitter, &row.refusal);
    csv_splitter_destroy(splitter);
    if (!command)
        return true;
    free(command);
    refusal_format(&row.refusal, "row", "above_header", "a payment stands above the header");
    return emit(reader, &row, error);
}

static bool read_header(struct file_reader *reader, int64_t line, struct error *error)
{
    size_t count = 0;
    const struct cell *cells = csv_splitter_cells(reader->splitter, &count);
    if (!csv_header_read(&reader->header, &reader->rules, cells, count, error))
        return error_set(error, "line %" PRId64 ": %s", line, error->message);
    reader->stage = STAGE_CSV;
    for (size_t i = 0; i < reader->title_count; i++)
        if (!check_title(reader, &reader->titles[i], error))
            return false;
    return true;
}

static bool is_blank_row(struct csv_splitter *splitter)
{
    size_t count = 0;
    const struct cell *cells = csv_splitter_cells(splitter, &count);
    while (count > 0 && cells[count - 1].length == 0)
        count--;
    return count == 0;
}

static bool read_csv(struct file_reader *reader, const char *text, size_t length,
                     struct error *error)
{
    struct file_row row = {.line = reader->open_line ? reader->open_line : reader->line};
    enum split split = csv_splitter_add(reader->splitter, text, length);
    reader->open_line = split == SPLIT_OPEN ? row.line : 0;
    if (split == SPLIT_QUOTE)
        return error_set(error,
                         "line %" PRId64 ": a quote is out of place or never closed; put the "
                         "whole cell in quotes and double those inside it",
                         row.line);
    if (split == SPLIT_LONG)
        return error_set(error,
                         "line %" PRId64 ": the row has over %d KiB or %d cells, or a quote in it "
                         "is never closed",
                         row.line, COMMAND_BYTES_MAX / 1024, CSV_CELLS_MAX);
    if (split == SPLIT_OPEN || is_blank_row(reader->splitter))
        return true;
    if (reader->stage == STAGE_HEADER)
        return read_header(reader, row.line, error);
    row.command = command_of_row(reader, reader->splitter, &row.refusal);
    return emit(reader, &row, error);
}

static int count_fields(const struct command_rules *rules, char separator, const char *text)
{
    struct csv_splitter *splitter = csv_splitter_create(separator);
    size_t count = 0;
    const struct cell *cells = csv_splitter_add(splitter, text, strlen(text)) == SPLIT_LONG
                                   ? NULL
                                   : csv_splitter_cells(splitter, &count);
    unsigned found = 0;
    for (size_t i = 0; i < count; i++)
        found |= 1U << csv_column_named(rules, cells[i].text);
    csv_splitter_destroy(splitter);
    return __builtin_popcount(found & ~(1U << COLUMN_IGNORED));
}

/* The separator that makes the line name the most fields; 0 when it is no header. */
static char find_separator(const struct command_rules *rules, const char *text)
{
    char best = 0;
    int most = HEADER_FIELDS_MIN - 1;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        int fields = count_fields(rules, *separator, text);
        if (fields > most) {
            most = fields;
            best = *separator;
        }
    }
    return best;
}

static bool fail_headless(const struct file_reader *reader, struct error *error)
{
    const struct title *first = &reader->titles[0];
    if (first->text[strspn(first->text, " \t")] == '[')
        return error_set(error, "this is a JSON array; write one object a line, as "
                                "`jq -c '.[]'` does");
    char start[100];
    text_copy(start, sizeof start, first->text);
    return error_set(error,
                     "no header names the columns orderId, customerId and amount or amountCents; "
                     "give other names with --field orderId=COLUMN. Line %" PRId64 " is: %s",
                     first->line, start);
}

static bool read_title(struct file_reader *reader, const char *text, size_t length,
                       struct error *error)
{
    bool in_array = reader->title_count > 0 && strcmp(reader->titles[0].text, "[") == 0;
    if (text[strspn(text, " \t")] == '{' && !in_array) {
        reader->stage = STAGE_JSON;
        for (const struct title *t = reader->titles; t < reader->titles + reader->title_count; t++)
            if (!read_json(reader, t->line, t->text, strlen(t->text), error))
                return false;
        return read_json(reader, reader->line, text, length, error);
    }
    reader->separator = find_separator(&reader->rules, text);
    if (reader->separator) {
        reader->stage = STAGE_HEADER;
        reader->splitter = csv_splitter_create(reader->separator);
        return read_csv(reader, text, length, error);
    }
    if (reader->title_count == TITLE_LINES_MAX)
        return fail_headless(reader, error);
    reader->titles[reader->title_count++] = (struct title){reader->line, must_copy(text)};
    return true;
}

static bool read_line(struct file_reader *reader, struct error *error)
{
    const char *text = reader->text.data;
    if (!reader->open_line && strncmp(text, "\uFEFF", 3) == 0)
        text += 3;
    size_t length = reader->text.length - (size_t)(text - reader->text.data);
    if (strlen(text) != length)
        return error_set(error,
                         "line %" PRId64 " holds a NUL byte, as UTF-16 text and workbooks do; "
                         "save the file as \"CSV UTF-8\"",
                         reader->line);
    if (!reader->open_line && strspn(text, " \t") == length)
        return true;
    if (reader->stage == STAGE_TITLE)
        return read_title(reader, text, length, error);
    return reader->stage == STAGE_JSON ? read_json(reader, reader->line, text, length, error)
                                       : read_csv(reader, text, length, error);
}

static bool end_line(struct file_reader *reader, struct error *error)
{
    bool ok = read_line(reader, error);
    buffer_clear(&reader->text);
    reader->line++;
    return ok;
}

bool file_reader_feed(struct file_reader *reader, const void *bytes, size_t length,
                      struct error *error)
{
    for (const char *rest = bytes; length > 0;) {
        size_t plain = 0;
        while (plain < length && rest[plain] != '\n' && rest[plain] != '\r')
            plain++;
        if (reader->text.length + plain > COMMAND_BYTES_MAX)
            return error_set(error, "line %" PRId64 " is over %d KiB; a line holds one payment",
                             reader->line, COMMAND_BYTES_MAX / 1024);
        buffer_add(&reader->text, rest, plain);
        bool completes_crlf = reader->after_return && plain == 0 && *rest == '\n';
        reader->after_return = plain < length && rest[plain] == '\r';
        if (plain == length)
            break;
        if (!completes_crlf && !end_line(reader, error))
            return false;
        rest += plain + 1;
        length -= plain + 1;
    }
    return true;
}

bool file_reader_finish(struct file_reader *reader, struct error *error)
{
    if (!end_line(reader, error))
        return false;
    if (reader->open_line)
        return error_set(error, "line %" PRId64 ": a quote is never closed", reader->open_line);
    if (reader->stage == STAGE_TITLE && reader->title_count > 0)
        return fail_headless(reader, error);
    return reader->rows > 0 || error_set(error, "it holds no payment");
}
