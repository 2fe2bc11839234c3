#include "io/commands/billing/source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/kafka/scan.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"
#include "io/sys/scratch.h"

enum {
    CHUNK_BYTES = 64 * 1024,
};

struct source {
    struct preview *preview;
    struct command_rules rules;
    const struct file_notes *notes;
    int64_t count;
    struct topic_reader *topic;
    int64_t refunds;
    bool preview_failed;
};

const char *source_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static bool add_row(void *context, const struct file_row *row, struct error *error)
{
    struct source *source = context;
    progress_count("Read", ++source->count);
    source->preview_failed = !preview_add_row(source->preview, source->notes->unit, row, error);
    return !source->preview_failed;
}

static bool visit_row(void *context, const struct file_row *row, struct error *error)
{
    struct source_visit *visit = context;
    visit->has_failed = !visit->visit(visit->context, row, error);
    return !visit->has_failed;
}

static bool feed(struct file_reader *reader, FILE *file, struct error *error)
{
    char chunk[CHUNK_BYTES];
    while (!feof(file)) {
        size_t length = fread(chunk, 1, sizeof chunk, file);
        if (ferror(file))
            return error_set(error, "%s", strerror(errno));
        if (!file_reader_feed(reader, chunk, length, error))
            return false;
    }
    return file_reader_finish(reader, error);
}

bool source_visit_file(const struct settings *settings, const struct command_rules *rules,
                       const char *path, const char *run_id, struct source_visit visit,
                       struct file_notes *notes, struct error *error)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file)
        return error_set(error, "cannot open %s: %s", path, strerror(errno));
    struct file_options options = {run_id, settings->encoding, settings->sheet, scratch_create_file,
                                   notes};
    struct file_reader *reader = file_reader_create(rules, &options, visit_row, &visit);
    bool whole = feed(reader, file, error);
    if (!whole && !visit.has_failed)
        error_format(error, "%s: %s", source_name(path), error->message);
    file_reader_destroy(reader);
    if (file != stdin)
        fclose(file);
    progress_show(NULL);
    return whole;
}

bool source_read_file(const struct settings *settings, const char *path, const char *run_id,
                      struct preview *preview, struct file_notes *notes, struct error *error)
{
    struct source source = {
        .preview = preview, .rules = settings_command_rules(settings), .notes = notes};
    bool whole =
        source_visit_file(settings, &source.rules, path, run_id,
                          (struct source_visit){add_row, .context = &source}, notes, error);
    return !source.preview_failed && preview_finish(preview, error) && whole &&
           preview_note_resemblance(preview, notes, error);
}

static bool add_record(void *context, const struct scan_record *record, struct error *error)
{
    struct source *source = context;
    progress_count("Read", ++source->count);
    struct record_reading reading;
    if (!topic_reader_read(source->topic, &record->content, &reading, error))
        return false;
    if (reading.kind == RECORD_TOMBSTONE || reading.kind == RECORD_LEFT_OUT)
        return true;
    char place[300];
    snprintf(place, sizeof place, "%s/%d@%" PRId64, record->topic, record->partition,
             record->offset);
    if (reading.command && reading.command->refund_of) {
        source->refunds++;
        free(reading.command);
        return true;
    }
    return preview_add(source->preview, place, record->timestamp_ms, reading.command,
                       &reading.refusal, error);
}

bool source_read_backlog(struct topic_reader *reader, struct preview *preview, struct error *error)
{
    struct source source = {.preview = preview, .topic = reader};
    bool ok = kafka_scan(reader->settings, SCAN_FROM_COMMITTED, add_record, &source, error) &&
              preview_finish(preview, error);
    progress_show(NULL);
    if (source.refunds > 0)
        log_line(LEVEL_WARN, "refunds_left_out", "the backlog also holds %s, which this leaves out",
                 output_count_of(source.refunds, "refund").text);
    return ok;
}
