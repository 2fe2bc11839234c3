/* Payment commands from the bytes of a CSV or JSON Lines file, fed in pieces of any size.
 * The content tells which of the two it is. Memory does not grow with the file. */
#pragma once

#include "core/input/command_read.h"

/* One row that is not blank. */
struct file_row {
    int64_t line;            /* where it starts, from 1 */
    struct command *command; /* the visitor's to free; NULL when the row is bad */
    struct refusal refusal;  /* why it is bad */
};

/* False stops the reading, with the visitor's error. */
typedef bool file_visitor(void *context, const struct file_row *row, struct error *error);

/* Whether a command could name this run. */
MUST_USE bool file_reader_check_run(const char *run_id, struct error *error);

struct file_reader;

/* The rules are borrowed and have passed command_rules_check. Their fields name columns too, as
 * does "amount=COLUMN" for major units. `run_id`, unless NULL, has passed the check above and is
 * the run of every row: one that names another is bad. */
struct file_reader *file_reader_create(const struct command_rules *rules, const char *run_id,
                                       file_visitor *visit, void *context);
void file_reader_destroy(struct file_reader *reader);

/* False when the rest cannot be read: no header, a stray quote, a row over COMMAND_BYTES_MAX.
 * After that, only destroy the reader. */
MUST_USE bool file_reader_feed(struct file_reader *reader, const void *bytes, size_t length,
                               struct error *error);

/* Ends the input. A file without a single row fails too. */
MUST_USE bool file_reader_finish(struct file_reader *reader, struct error *error);

/* The header's names that stand for no field, with commas between; NULL when there are none. */
const char *file_reader_ignored_columns(const struct file_reader *reader);
