#include "core/files/file_reader.h"
#include "io/cli/cli.h"
#include "io/commands/billing/plan.h"
#include "io/commands/billing/remarks.h"

struct options {
    const char *run;
    const char *columns;
    struct text_list expect;
    struct text_list accept;
    const char *html;
    const char *previous;
    int64_t top;
    int64_t latency_ms;
    bool json;
};

static bool read_usage(struct plan *plan, const struct options *options, struct error *error)
{
    if (plan->run && !plan->path)
        return error_set(error, "--run names the run of a FILE; the backlog is planned as a whole");
    if (options->columns && !plan->path)
        return error_set(error, "--columns goes with a FILE");
    if (options->previous && !options->html)
        return error_set(error, "--previous goes with --html FILE");
    return stated_read(&plan->stated, &options->expect, error) &&
           doubts_accept(&plan->notes.doubts, options->accept.items, options->accept.count,
                         error) &&
           (!plan->run || file_reader_check_run(plan->run, error));
}

static enum exit_status perform(struct plan *plan, const struct options *options)
{
    struct error error;
    if (!read_usage(plan, options, &error))
        return cli_misuse("%s", error.message);
    if (!plan_read(plan, &error) ||
        (options->html && !plan_write_page(plan, options->html, &error)))
        return cli_fail(&error);
    (options->json ? plan_print_json : plan_print_text)(plan);
    bool needs_person = plan_holds_any(plan) || plan_has_bad_commands(plan) ||
                        plan_is_in_doubt(plan) || plan->hidden.records > 0 || !plan->is_as_stated;
    return needs_person ? EXIT_ATTENTION : EXIT_DONE;
}

static enum exit_status run_plan(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct plan plan = {
        .settings = call->settings,
        .run = options->run,
        .top = (size_t)options->top,
        .given_latency_ms = options->latency_ms,
        .has_page = options->html != NULL,
        .given_previous = options->previous,
        .path = call->argument_count > 0 ? call->arguments[0] : NULL,
    };
    enum exit_status status = perform(&plan, options);
    plan_free(&plan);
    return status;
}

static const struct setting option_table[] = {
    {"run", SETTING_TEXT, offsetof(struct options, run), "ID",
     .help = "The run that the file would be sent under."},
    {"expect", SETTING_LIST, offsetof(struct options, expect), "CURRENCY=COUNT:TOTAL",
     .help = "What the payments must add up to, in major units: "
             "usd=1200:59988.00. " STATED_DIGEST_HELP},
    CLI_OPTION_COLUMNS(offsetof(struct options, columns)),
    REMARKS_OPTION_ACCEPT(offsetof(struct options, accept)),
    {"html", SETTING_TEXT, offsetof(struct options, html), "FILE",
     .help = "Also write a page to print and sign."},
    {"previous", SETTING_TEXT, offsetof(struct options, previous), "ID",
     .help = "The run that the page compares with. Without it, the latest of like size."},
    {"top", SETTING_NUMBER, offsetof(struct options, top), "N", "5", 1, 10000,
     "How many of the largest, the alike and the bad to list."},
    {"latency", SETTING_DURATION, offsetof(struct options, latency_ms), "TIME", NULL, 1, 600000,
     "How long a call to Stripe takes. Without it, what workers last measured, or else 500ms."},
    {"json", SETTING_SWITCH, offsetof(struct options, json), .help = "Print JSON."},
    {0},
};

const struct cli_command cmd_plan = {
    .name = "plan",
    .group = CLI_LOOK,
    .usage = "[FILE]",
    .summary = "Say what a file, or the topic's backlog, would charge.",
    .description =
        "It charges nothing, leaves the ledger alone and moves no offset. FILE may be - for "
        "standard input. The exit status is 3 if anything would be held, refused or in doubt, or "
        "if the totals or the digest are not those of --expect.",
    .options = option_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_plan,
};
