#include "core/files/file_reader.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "core/files/formats.h"

enum {
    SIGNATURE_BYTES = 4,
    START_BYTES = 32, /* enough to tell the format */
    WORKBOOK_BYTES_MAX = 512 << 20,
};

struct file_reader {
    struct file_options options;
    struct file_rows rows;
    struct grid grid;

    struct buffer start; /* the first bytes, until they tell the format */
    bool has_begun;

    struct text_reader *text;
    bool has_encoding;
    iconv_t to_utf8;
    struct buffer undecoded; /* between calls, the start of a character */
    struct buffer decoded;

    FILE *workbook; /* a copy, because a ZIP archive is read from its end and a pipe has none */
    size_t workbook_bytes;
};

struct file_reader *file_reader_create(const struct command_rules *rules,
                                       const struct file_options *options, file_visitor *visit,
                                       void *context)
{
    struct file_reader *reader = must_alloc(1, sizeof *reader);
    reader->options = *options;
    reader->rows = (struct file_rows){*rules, options->run_id, options->notes, visit, context, 0};
    /* A file has no frames. */
    if (rules->format != FORMAT_DEBEZIUM)
        reader->rows.rules.format = FORMAT_JSON;
    reader->grid.rows = &reader->rows;
    reader->text = text_reader_create(&reader->grid);
    options->notes->unit = "line";
    buffer_clear(&reader->start);
    return reader;
}

void file_reader_destroy(struct file_reader *reader)
{
    if (reader->workbook)
        fclose(reader->workbook);
    text_reader_destroy(reader->text);
    if (reader->has_encoding)
        iconv_close(reader->to_utf8);
    grid_free(&reader->grid);
    buffer_free(&reader->start);
    buffer_free(&reader->undecoded);
    buffer_free(&reader->decoded);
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

static bool fail_copy(struct error *error)
{
    return error_set(error, "cannot copy the workbook to $TMPDIR: %s", strerror(errno));
}

static bool add_to_workbook(struct file_reader *reader, const void *bytes, size_t length,
                            struct error *error)
{
    reader->workbook_bytes += length;
    if (reader->workbook_bytes > WORKBOOK_BYTES_MAX)
        return error_set(error, "the workbook is over %d MiB; split it, or save it as CSV",
                         WORKBOOK_BYTES_MAX >> 20);
    return fwrite(bytes, 1, length, reader->workbook) == length || fail_copy(error);
}

static bool read_workbook(struct file_reader *reader, struct error *error)
{
    int file = fflush(reader->workbook) == 0 ? dup(fileno(reader->workbook)) : -1;
    if (file < 0)
        return fail_copy(error);
    struct xlsx *book = xlsx_open(file, reader->options.make_scratch, error);
    if (!book)
        return false;
    bool read = workbook_read(book, reader->options.sheet, &reader->grid, error);
    xlsx_close(book);
    return read;
}

/* Replaces `decoded` by the bytes as UTF-8. False at bytes that are not in the encoding, with what
 * precedes them in `decoded`. */
static bool convert(struct file_reader *reader, const void *bytes, size_t length)
{
    struct buffer *pending = &reader->undecoded;
    buffer_add(pending, bytes, length);
    buffer_clear(&reader->decoded);
    char *rest = pending->data;
    int fault = E2BIG;
    while (fault == E2BIG) {
        char chunk[4096];
        char *end = chunk;
        size_t room = sizeof chunk;
        size_t done = iconv(reader->to_utf8, length ? &rest : NULL, &pending->length, &end, &room);
        fault = done == (size_t)-1 ? errno : 0;
        buffer_add(&reader->decoded, chunk, sizeof chunk - room);
    }
    memmove(pending->data, rest, pending->length);
    return fault != EILSEQ && (length > 0 || pending->length == 0);
}

/* A length of 0 ends the input. */
static bool decode(struct file_reader *reader, const void *bytes, size_t length,
                   struct error *error)
{
    bool valid = convert(reader, bytes, length);
    return text_reader_feed(reader->text, reader->decoded.data, reader->decoded.length, error) &&
           (valid || error_set(error, "line %" PRId64 " is not in --encoding %s",
                               text_reader_line(reader->text), reader->options.encoding));
}

static bool add(struct file_reader *reader, const void *bytes, size_t length, struct error *error)
{
    if (length == 0)
        return true;
    if (reader->workbook)
        return add_to_workbook(reader, bytes, length, error);
    return reader->has_encoding ? decode(reader, bytes, length, error)
                                : text_reader_feed(reader->text, bytes, length, error);
}

static bool begin_workbook(struct file_reader *reader, struct error *error)
{
    int file = reader->options.make_scratch(error);
    if (file < 0)
        return false;
    reader->workbook = fdopen(file, "w");
    INVARIANT(reader->workbook != NULL);
    reader->options.notes->unit = "row";
    return true;
}

/* Many programs write XML or a web page under the name .xls, and a spreadsheet opens both. */
static bool is_markup(const struct buffer *start)
{
    static const char *const openings[] = {"<?xml",  "<!doctype", "<html",
                                           "<head",  "<meta",     "<style",
                                           "<table", "<workbook", "mime-version:"};
    const char *text = cell_trim(start->data, start->length).text;
    for (size_t i = 0; i < COUNT_OF(openings); i++)
        if (strncasecmp(text, openings[i], strlen(openings[i])) == 0)
            return true;
    return false;
}

static bool begin_text(struct file_reader *reader, struct error *error)
{
    if (strncmp(reader->start.data, "\xD0\xCF\x11\xE0", SIGNATURE_BYTES) == 0)
        return error_set(error, "this is an old .xls workbook, or one with a password; save it as "
                                ".xlsx, without a password");
    if (is_markup(&reader->start))
        return error_set(error, "this is XML or a web page, as some programs write under the name "
                                ".xls; open it in a spreadsheet and save it as .xlsx");
    if (reader->options.sheet)
        return error_set(error, "--sheet is for a workbook, and this is a text file");
    if (!reader->options.encoding)
        return true;
    reader->to_utf8 = iconv_open("UTF-8", reader->options.encoding);
    reader->has_encoding = (intptr_t)reader->to_utf8 != -1;
    return reader->has_encoding ||
           error_set(error,
                     "--encoding %s is unknown; try windows-1252 or utf-16, or see `iconv --list`",
                     reader->options.encoding);
}

static bool begin(struct file_reader *reader, struct error *error)
{
    reader->has_begun = true;
    bool is_zip = strncmp(reader->start.data, "PK\3\4", SIGNATURE_BYTES) == 0;
    return (is_zip ? begin_workbook : begin_text)(reader, error) &&
           add(reader, reader->start.data, reader->start.length, error);
}

bool file_reader_feed(struct file_reader *reader, const void *bytes, size_t length,
                      struct error *error)
{
    if (reader->has_begun)
        return add(reader, bytes, length, error);
    buffer_add(&reader->start, bytes, length);
    return reader->start.length < START_BYTES || begin(reader, error);
}

static bool finish_text(struct file_reader *reader, struct error *error)
{
    return (!reader->has_encoding || decode(reader, "", 0, error)) &&
           text_reader_finish(reader->text, error);
}

bool file_reader_finish(struct file_reader *reader, struct error *error)
{
    if ((!reader->has_begun && !begin(reader, error)) ||
        !(reader->workbook ? read_workbook : finish_text)(reader, error))
        return false;
    /* A condition on headers may come from the workers' configuration, so it is no fault. */
    if (where_has(&reader->rows.rules.where, WHERE_HEADERS))
        file_notes_add(reader->options.notes, NOTE_KAFKA_HEADER,
                       "A file has no Kafka headers, so the filter on them leaves out no row");
    if (reader->rows.count == 0 && reader->options.notes->left_out > 0)
        return error_set(error,
                         "--where leaves out all %" PRId64 " of its rows; a value must match "
                         "exactly, in its case too",
                         reader->options.notes->left_out);
    return reader->rows.count > 0 || error_set(error, "it holds no payment");
}
