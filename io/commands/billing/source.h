/* Feeding a preview to its end, from a file or from the group's backlog, with progress shown. */
#pragma once

#include "core/files/file_reader.h"
#include "io/commands/billing/preview.h"
#include "io/kafka/topic_reader.h"

/* "standard input" for "-", else the path. */
const char *source_name(const char *path);

/* `run_id` may be NULL. `notes` starts as {0}, and is the caller's to free either way. Rows that
 * precede a fault in the file are still visited. */
MUST_USE bool source_read_file(const struct settings *settings, const char *path,
                               const char *run_id, struct preview *preview,
                               struct file_notes *notes, struct error *error);

struct source_visit {
    file_visitor *visit;
    void *context;
    bool has_failed;
};

/* Reads a file like source_read_file, but by the given rules, and gives each row to the visitor. */
MUST_USE bool source_visit_file(const struct settings *settings, const struct command_rules *rules,
                                const char *path, const char *run_id, struct source_visit visit,
                                struct file_notes *notes, struct error *error);

/* Previews what the group has not read yet, and moves no offset. The reader counts the records that
 * are not commands. */
MUST_USE bool source_read_backlog(struct topic_reader *reader, struct preview *preview,
                                  struct error *error);
