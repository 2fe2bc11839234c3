#include <unistd.h>

#include "core/files/file_reader.h"
#include "io/cli/cli.h"
#include "io/commands/billing/remarks.h"
#include "io/commands/billing/source.h"
#include "io/commands/billing/stated.h"
#include "io/commands/decide/dialog.h"
#include "io/commands/report/totals_view.h"
#include "io/commands/send/send.h"
#include "io/sys/output.h"

struct options {
    const char *run;
    const char *columns;
    bool paused;
    struct text_list expect;
    struct text_list accept;
    const char *reason;
    bool yes;
};

static void print_bad_row(const struct error *problem)
{
    cli_fail(problem);
}

static bool asks(const struct send *send)
{
    return send->may_ask && doubts_are_met(&send->notes.doubts);
}

static bool agrees(const struct send *send, struct error *error)
{
    if (!asks(send))
        return true;
    remarks_print(&send->notes);
    return cli_confirm(false, "Publish anyway?", error);
}

extern const struct cli_command cmd_pause;

static bool pause_run(const struct send *send, struct error *error)
{
    struct decide_options options = {send->run, .reason = send->reason};
    return cmd_pause.run(&(struct cli_call){send->settings, .options = &options}) == EXIT_DONE ||
           error_set(error, "the run could not be paused; nothing was published");
}

static void print_file(const struct send *send)
{
    output_line("Published %s to %s.", source_name(send->path), send->settings->topics.items[0]);
    struct table table = {.align = "lrr", .indent = 2};
    totals_view_add(&table, "Payments", &send->payments);
    if (send->known > 0)
        TABLE_ROW(&table, "Of these, already in the ledger", output_count(send->known).text);
    if (send->in_other_runs > 0)
        TABLE_ROW(&table, "Of those, under another run or none",
                  output_count(send->in_other_runs).text);
    if (send->repeats > 0)
        TABLE_ROW(&table, "Rows that repeat a payment", output_count(send->repeats).text);
    table_print(&table, stdout);
    table_free(&table);
    output_line("Digest: %s", digest_text(&send->digest).text);
    if (!asks(send))
        remarks_print(&send->notes);
}

static void print_runs(const struct send *send)
{
    for (size_t i = 0; i < send->run_total_count; i++) {
        const struct run_total *total = &send->run_totals[i];
        output_line("Run %s expects %s for %s%s.", total->run_id,
                    output_count_of(total->count, "payment").text,
                    output_money(total->amount, total->currency).text,
                    total->is_stated ? ", as stated" : "");
    }
    if (send->run_total_count == 0 && send->run)
        output_line("Run %s expects nothing.", send->run);
    if (send->path && send->needs_approval)
        output_line("New payments are held until another database role runs `approve --run`.");
}

static bool read_usage(const struct options *options, struct send *send, struct error *error)
{
    if (!send->path && (!options->run || options->expect.count == 0))
        return error_set(error, "send needs a FILE (- for standard input), or --run and --expect");
    if (options->paused && !options->run)
        return error_set(error, "--paused goes with --run ID");
    if (!stated_read(&send->stated, &options->expect, error))
        return false;
    if (!send->path && send->stated.digest.text[0])
        return error_set(error, "--expect digest=HEX is of a FILE's rows");
    return doubts_accept(&send->notes.doubts, options->accept.items, options->accept.count,
                         error) &&
           (!options->run || file_reader_check_run(options->run, error));
}

static enum exit_status run_send(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct send send = {
        .settings = call->settings,
        .path = call->argument_count > 0 ? call->arguments[0] : NULL,
        .run = options->run,
        .reason = options->reason,
        .tell_bad_row = print_bad_row,
        .agrees = agrees,
        .prepare = options->paused ? pause_run : NULL,
    };
    /* A script is never asked. */
    send.may_ask = !options->yes && !text_equal(send.path, "-") && isatty(STDIN_FILENO) &&
                   isatty(STDOUT_FILENO);
    struct error error;
    enum exit_status status = EXIT_DONE;
    if (!read_usage(options, &send, &error)) {
        status = cli_misuse("%s", error.message);
    } else if (!send_perform(&send, &error)) {
        if (send.bad_rows > 0 || send.is_in_doubt)
            remarks_print(&send.notes);
        fflush(stdout);
        status = cli_fail(&error);
        if (send.is_in_doubt)
            status = EXIT_ATTENTION;
    } else {
        if (send.path)
            print_file(&send);
        print_runs(&send);
    }
    send_free(&send);
    return status;
}

static const struct setting option_table[] = {
    {"run", SETTING_TEXT, offsetof(struct options, run), "ID",
     .help = "The billing run that the payments belong to."},
    {"expect", SETTING_LIST, offsetof(struct options, expect), "CURRENCY=COUNT:TOTAL",
     .help = "What the file must add up to, in major units: usd=1200:59988.00. Without a file, "
             "what the whole run must. " STATED_DIGEST_HELP},
    CLI_OPTION_COLUMNS(offsetof(struct options, columns)),
    {"paused", SETTING_SWITCH, offsetof(struct options, paused),
     .help = "Pause the run first, so that a `canary` can go ahead of the rest."},
    REMARKS_OPTION_ACCEPT(offsetof(struct options, accept)),
    {"reason", SETTING_TEXT, offsetof(struct options, reason), "TEXT",
     .help = "Why, for the log of decisions."},
    {"yes", SETTING_SWITCH, offsetof(struct options, yes),
     .help = "Do not ask at a terminal whether to publish a file with accepted doubts. It accepts "
             "none."},
    {0},
};

const struct cli_command cmd_send = {
    .name = "send",
    .group = CLI_CHARGE,
    .usage = "[FILE]",
    .summary = "Check a workbook, CSV or JSON Lines file and publish its payments.",
    .description =
        "Nothing is published if a row is bad or in doubt, and sending a file twice charges nobody "
        "twice. FILE may be - for standard input. With --run, the payments are added to "
        "what `status --run` expects.",
    .options = option_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_send,
};
