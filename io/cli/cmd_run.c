#include <stdio.h>
#include <stdlib.h>

#include "io/cli/cli.h"
#include "io/cli/output.h"
#include "io/ledger/db.h"
#include "io/worker/worker.h"

struct run_options {
    bool drain;
};

static void add_count(struct buffer *line, int64_t count, const char *what)
{
    if (count > 0)
        buffer_format(line, "%s%s %s", line->length ? ", " : "", output_count(count).text, what);
}

static void print_report(const struct worker_report *report)
{
    const struct pipeline_status *status = &report->status;
    struct buffer counts = {0};
    for (int state = STATE_PROCESSING; state < STATE_COUNT; state++)
        add_count(&counts, status->written[state], state_name((enum state)state));
    add_count(&counts, status->written[STATE_HELD], "held");
    add_count(&counts, status->duplicates, "duplicates");
    add_count(&counts, status->tombstones, "tombstones");
    add_count(&counts, status->dead_letters, "dead letters");
    output_line("Read %s records in %s%s%s.", output_count(status->records).text,
                output_duration(report->elapsed_ms).text, counts.length ? ": " : "",
                counts.length ? counts.data : "");
    buffer_free(&counts);
}

/* The whole ledger counts, not only what this worker did. */
static enum exit_status report_open_matters(const struct settings *settings)
{
    static const char *const matters[] = {"unknown", "held", "dead letters", "mismatches"};
    struct error error;
    PGconn *db = db_connect(settings->database, &error);
    PGresult *row =
        db ? db_query(db,
                      "SELECT count(*) FILTER (WHERE state = 'unknown'),"
                      " count(*) FILTER (WHERE state = 'held'),"
                      " (SELECT count(*) FROM chargeonce.dead_letters WHERE closed_at IS NULL),"
                      " (SELECT count(*) FROM chargeonce.mismatches WHERE closed_at IS NULL)"
                      " FROM chargeonce.payments WHERE state IN ('unknown', 'held')",
                      DB_NO_PARAMS, &error)
           : NULL;
    PQfinish(db);
    if (!row)
        return cli_fail(&error);
    struct buffer counts = {0};
    for (int i = 0; i < (int)COUNT_OF(matters); i++)
        add_count(&counts, db_integer(row, 0, i), matters[i]);
    PQclear(row);
    if (counts.length == 0)
        return EXIT_DONE;
    output_line("Needs a person: %s. See `chargeonce status`.", counts.data);
    buffer_free(&counts);
    return EXIT_ATTENTION;
}

static enum exit_status conclude(const struct settings *settings, enum worker_end end,
                                 const struct worker_report *report, const struct error *error)
{
    if (end == WORKER_FAILED)
        return cli_fail(error);
    print_report(report);
    if (end == WORKER_PAUSED) {
        output_line("Paused before the end. See `chargeonce status`.");
        return EXIT_ATTENTION;
    }
    return end == WORKER_DRAINED ? report_open_matters(settings) : EXIT_DONE;
}

static enum exit_status run(const struct cli_call *call)
{
    const struct run_options *options = call->options;
    struct worker_report report;
    struct error error;
    enum worker_end end = worker_run(call->settings, options->drain, &report, &error);
    enum exit_status status = conclude(call->settings, end, &report, &error);
    if (report.left_threads) {
        fflush(stdout);
        _Exit((int)status);
    }
    return status;
}

static const struct setting run_options[] = {
    {"drain", SETTING_SWITCH, offsetof(struct run_options, drain),
     .help = "End once the topic is read and every open payment has been tried."},
    {0},
};

const struct cli_command cmd_run = {
    .name = "run",
    .group = CLI_CHARGE,
    .summary = "Read payment commands from Kafka and charge each once.",
    .description =
        "Creates or migrates the ledger first. Start as many workers as the topic has partitions, "
        "or just one. SIGTERM lets calls in flight finish and be recorded. With --drain the exit "
        "status is 3 when the ledger is paused, or has unknown or held payments, dead letters or "
        "mismatches.",
    .options = run_options,
    .options_size = sizeof(struct run_options),
    .run = run,
};
