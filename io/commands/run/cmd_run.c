#include <stdio.h>
#include <stdlib.h>

#include "io/cli/cli.h"
#include "io/commands/report/status.h"
#include "io/sys/output.h"
#include "io/worker/worker.h"

struct run_options {
    bool drain;
};

struct noun {
    const char *one;
    const char *many; /* NULL: the same */
};

static void add_count(struct buffer *line, int64_t count, struct noun noun)
{
    if (count > 0)
        buffer_format(line, "%s%s %s", line->length ? ", " : "", output_count(count).text,
                      count > 1 && noun.many ? noun.many : noun.one);
}

static void print_report(const struct worker_report *report)
{
    const struct pipeline_status *status = &report->status;
    struct buffer counts = {0};
    for (int state = STATE_PROCESSING; state < STATE_COUNT; state++)
        add_count(&counts, status->written[state],
                  (struct noun){state_name((enum state)state), NULL});
    add_count(&counts, status->written[STATE_HELD], (struct noun){"held", NULL});
    add_count(&counts, status->refunds_written[STATE_SUCCEEDED],
              (struct noun){"refund", "refunds"});
    add_count(&counts, status->refunds_written[STATE_PROCESSING],
              (struct noun){"pending refund", "pending refunds"});
    add_count(&counts, status->duplicates, (struct noun){"duplicate", "duplicates"});
    add_count(&counts, status->tombstones, (struct noun){"tombstone", "tombstones"});
    add_count(&counts, status->left_out, (struct noun){"left out", NULL});
    add_count(&counts, status->dead_letters, (struct noun){"dead letter", "dead letters"});
    output_line("Read %s record%s in %s%s%s.", output_count(status->records).text,
                status->records == 1 ? "" : "s", output_duration(report->elapsed_ms).text,
                counts.length ? ": " : "", counts.length ? counts.data : "");
    buffer_free(&counts);
}

/* The whole ledger counts, not only what this worker did. */
static enum exit_status report_open_matters(const struct settings *settings)
{
    struct error error;
    struct open_matters open;
    if (!status_count_open_matters(settings, &open, &error))
        return cli_fail(&error);
    struct buffer counts = {0};
    add_count(&counts, open.unknown, (struct noun){"unknown", NULL});
    add_count(&counts, open.held, (struct noun){"held", NULL});
    add_count(&counts, open.awaiting_customer, (struct noun){"waiting for the customer", NULL});
    add_count(&counts, open.dead_letters, (struct noun){"dead letter", "dead letters"});
    add_count(&counts, open.mismatches, (struct noun){"mismatch", "mismatches"});
    add_count(&counts, open.failed_refunds, (struct noun){"failed refund", "failed refunds"});
    if (counts.length == 0)
        return EXIT_DONE;
    output_line("Needs a person: %s. See `chargeonce status`.", counts.data);
    buffer_free(&counts);
    return EXIT_ATTENTION;
}

static enum exit_status conclude(const struct settings *settings, bool drain, enum worker_end end,
                                 const struct worker_report *report, const struct error *error)
{
    if (end == WORKER_FAILED)
        return cli_fail(error);
    print_report(report);
    if (drain && end != WORKER_DRAINED) {
        output_line("%s before the end. See `chargeonce status`.",
                    end == WORKER_PAUSED ? "Paused" : "Stopped");
        return EXIT_ATTENTION;
    }
    return drain ? report_open_matters(settings) : EXIT_DONE;
}

static enum exit_status run(const struct cli_call *call)
{
    const struct run_options *options = call->options;
    struct worker_report report;
    struct error error;
    enum worker_end end = worker_run(call->settings, options->drain, &report, &error);
    enum exit_status status = conclude(call->settings, options->drain, end, &report, &error);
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
        "or just one. SIGTERM or SIGHUP lets calls in flight finish and be recorded. With --drain "
        "the exit status is 3 when a signal or a pause ends it early, or the ledger has unknown or "
        "held payments, ones that wait for their customer, dead letters or mismatches.",
    .options = run_options,
    .options_size = sizeof(struct run_options),
    .is_service = true,
    .run = run,
};
