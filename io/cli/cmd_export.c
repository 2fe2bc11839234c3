#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/app/report/export.h"
#include "io/cli/cli.h"
#include "io/cli/mistyped.h"
#include "io/cli/time_flag.h"
#include "io/ledger/ledger.h"
#include "io/sys/clock.h"
#include "io/sys/csv_cell.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

enum export_format {
    EXPORT_CSV,
    EXPORT_JSONL
};

struct export_options {
    const char *run;
    struct text_list states;
    const char *since;
    const char *until;
    bool never_received;
    bool net;
    bool only_refunds;
    int format;
    bool json;
};

#define AT(field) offsetof(struct export_options, field)
static const struct setting export_flags[] = {
    {"run", SETTING_TEXT, AT(run), "ID", .help = "Only this billing run."},
    {"state", SETTING_NAMES, AT(states), "STATE,...",
     .help = "Only these states; `open` stands for all that are no outcome yet."},
    {"since", SETTING_TEXT, AT(since), "TIME",
     .help = "Last changed at or after 2026-12-01, 2026-12-01T09:30:00Z or 24h ago."},
    {"until", SETTING_TEXT, AT(until), "TIME", .help = "Last changed before this."},
    {"never-received", SETTING_SWITCH, AT(never_received),
     .help = "What the files of --run list and the ledger lacks, instead."},
    {"net", SETTING_SWITCH, AT(net), .help = "Add the refunded, disputed and net amounts."},
    {"only-refunds", SETTING_SWITCH, AT(only_refunds),
     .help = "The refunds that were asked of chargeonce, instead."},
    {"format", SETTING_CHOICE, AT(format), "csv|jsonl", "csv", .help = "CSV or JSON Lines."},
    {"json", SETTING_SWITCH, AT(json), .help = "The same as --format jsonl."},
    {0},
};

struct exporter {
    bool json;
    bool to_terminal;
    int columns;
    const char *names[EXPORT_COLUMN_COUNT];
    int64_t rows;
    struct buffer line;
};

static void print_csv(struct exporter *exporter, const char *const *cells)
{
    struct buffer *line = &exporter->line;
    buffer_clear(line);
    for (int column = 0; column < exporter->columns; column++) {
        if (column > 0)
            buffer_add(line, ",", 1);
        /* A net below zero is a number, and no formula. */
        if (cells[column] && column >= EXPORT_COLUMN_NET_CENTS)
            buffer_add_text(line, cells[column]);
        else if (cells[column])
            csv_cell_add(line, cells[column]);
    }
    if (exporter->to_terminal)
        output_line("%s", line->data);
    else
        puts(line->data);
}

static void print_json(const struct exporter *exporter, const char *const *cells)
{
    json_t *object = json_object();
    for (int column = 0; column < exporter->columns; column++) {
        bool number = export_column_is_integer(column);
        json_t *value = json_null();
        if (cells[column])
            value = number ? json_integer(strtoll(cells[column], NULL, 10))
                           : json_string(cells[column]);
        json_object_set_new_nocheck(object, exporter->names[column], value);
    }
    output_json_line(object);
}

static bool print_row(void *context, const char *const *cells, struct error *error)
{
    struct exporter *exporter = context;
    if (exporter->json)
        print_json(exporter, cells);
    else
        print_csv(exporter, cells);
    exporter->rows++;
    return !ferror(stdout) ||
           error_set(error, "cannot write to standard output: %s", strerror(errno));
}

static bool add_states(struct export_filter *filter, const char *name, struct error *error)
{
    bool is_known = false;
    for (enum state state = 0; (int)state < STATE_COUNT; state++)
        if (text_equal(name, state_name(state)) ||
            (text_equal(name, "open") && state_is_open(state)))
            is_known = filter->states[state] = true;
    return is_known ||
           error_set(error,
                     "--state takes held, queued, sending, unknown, processing, succeeded, "
                     "declined, rejected, canceled, imported or open, not \"%s\"",
                     name);
}

static bool read_bound(const char *flag, const char *text, char **bound, struct error *error)
{
    int64_t unix_ms;
    if (!text)
        return true;
    if (!time_flag_parse(flag, text, clock_unix_ms(), &unix_ms, error))
        return false;
    *bound = must_format("%.19s.%03dZ", output_time(unix_ms).text, (int)(unix_ms % 1000));
    return true;
}

static bool read_filter(const struct export_options *options, struct export_filter *filter,
                        struct error *error)
{
    if (options->never_received &&
        (!options->run || options->states.count > 0 || options->since || options->until))
        return error_set(error, "--never-received needs --run and takes no other filter");
    if (options->only_refunds && (options->never_received || options->net))
        return error_set(error, "--only-refunds goes with neither --never-received nor --net");
    filter->only_refunds = options->only_refunds;
    for (size_t i = 0; i < options->states.count; i++)
        if (!add_states(filter, options->states.items[i], error))
            return false;
    if (!read_bound("--since", options->since, &filter->since, error) ||
        !read_bound("--until", options->until, &filter->until, error))
        return false;
    return !filter->since || !filter->until || strcmp(filter->since, filter->until) < 0 ||
           error_set(error, "--since (%s) must be before --until (%s)", filter->since,
                     filter->until);
}

static bool stream(const struct cli_call *call, const struct export_filter *filter,
                   struct error *error)
{
    const struct export_options *options = call->options;
    PGconn *db = ledger_join(call->settings, error);
    if (!db)
        return false;
    struct exporter exporter = {
        .json = options->json || options->format == EXPORT_JSONL,
        .to_terminal = isatty(STDOUT_FILENO),
        .columns = export_column_count(filter),
    };
    for (int column = 0; column < exporter.columns; column++)
        exporter.names[column] = export_column_name(filter, column);
    if (!exporter.json)
        print_csv(&exporter, exporter.names);
    bool ok = export_visit(db, filter, print_row, &exporter, error);
    if (ok && exporter.rows == 0) {
        log_line(LEVEL_WARN, "export_empty", "no payment matches");
        mistyped_remark(db, KNOWN_RUN, filter->run);
    }
    buffer_free(&exporter.line);
    PQfinish(db);
    return ok;
}

static enum exit_status export_payments(const struct cli_call *call)
{
    struct error error;
    const struct export_options *options = call->options;
    struct export_filter filter = {
        .run = options->run, .never_received = options->never_received, .net = options->net};
    enum exit_status status = EXIT_DONE;
    if (!read_filter(options, &filter, &error))
        status = cli_misuse("%s", error.message);
    else if (!stream(call, &filter, &error))
        status = cli_fail(&error);
    free(filter.since);
    free(filter.until);
    return status;
}

const struct cli_command cmd_export = {
    .name = "export",
    .group = CLI_LOOK,
    .summary = "Write payments as CSV or JSON Lines.",
    .description =
        "Streams one snapshot of the ledger to standard output, in the order of the ids. "
        "In CSV, text that a spreadsheet could run as a formula gets an apostrophe in "
        "front; JSON Lines keeps every text as it is.",
    .options = export_flags,
    .options_size = sizeof(struct export_options),
    .run = export_payments,
};
