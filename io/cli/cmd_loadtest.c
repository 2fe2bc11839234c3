#include "core/payment/money.h"
#include "io/cli/cli.h"
#include "io/loadtest/trial.h"
#include "io/loadtest/view.h"
#include "io/sys/log.h"

struct options {
    struct plan plan;
    const char *stripe_url;
    bool json;
    const char *html;
};

static bool check_usage(const struct options *options, struct error *error)
{
    if (options->stripe_url)
        return error_set(error, "loadtest charges only a stub that it starts itself; leave out "
                                "--stripe-url");
    const struct text_list *currencies = &options->plan.currencies;
    char code[4];
    for (size_t i = 0; i < currencies->count; i++)
        if (!money_parse_currency(currencies->items[i], code))
            return error_set(error, "--currencies: \"%s\" is not three letters",
                             currencies->items[i]);
    return currencies->count > 0 || error_set(error, "--currencies names no currency");
}

static void mention_unused(const struct settings *settings, const struct plan *plan)
{
    if (settings->brokers && !plan->brokers)
        log_line(LEVEL_INFO, "setting_unused",
                 "Kafka is embedded; --brokers does not apply here, --use-brokers does");
    if (settings->database && !plan->database)
        log_line(LEVEL_INFO, "setting_unused",
                 "PostgreSQL is embedded; --database does not apply here, --use-database does");
}

static void print_report(const json_t *report)
{
    struct table setup = view_setup(report);
    struct table figures = view_figures(report);
    table_print_section(&setup);
    table_print_section(&figures);
    view_print_money(report);
}

static enum exit_status run_loadtest(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct error error;
    if (!check_usage(options, &error))
        return cli_misuse("%s", error.message);
    struct plan plan = options->plan;
    plan.file = call->argument_count > 0 ? call->arguments[0] : NULL;
    mention_unused(call->settings, &plan);
    json_t *report = trial_run(&plan, call->settings, call->settings, &error);
    if (!report)
        return cli_fail(&error);
    if (options->json)
        output_json(json_incref(report));
    else
        print_report(report);
    bool written = !options->html || view_write_page(report, options->html, &error);
    enum exit_status status = written ? trial_status(report) : cli_fail(&error);
    json_decref(report);
    return status;
}

#define AT(field) offsetof(struct options, field)

static const struct setting option_table[] = {
    {"count", SETTING_NUMBER, AT(plan.count), "N", "50000", 1, 100000000,
     "Commands to generate, duplicates included."},
    {"duplicates", SETTING_NUMBER, AT(plan.duplicates_percent), "PERCENT", "0", 0, 100,
     "Commands that repeat an earlier one."},
    {"declines", SETTING_NUMBER, AT(plan.declines_percent), "PERCENT", "0", 0, 100,
     "Payments whose card is declined."},
    {"customers", SETTING_NUMBER, AT(plan.customers), "N", "0", 0, 100000000,
     "Customers who share the payments; 0 gives each payment its own."},
    {"skew", SETTING_NUMBER, AT(plan.skew_percent), "PERCENT", "0", 0, 100,
     "Payments that go to the busiest hundredth of the customers."},
    {"currencies", SETTING_NAMES, AT(plan.currencies), "CODE,...", "usd",
     .help = "Currencies to draw from."},
    {"seed", SETTING_NUMBER, AT(plan.seed), "N", "1", 0, INT32_MAX,
     "Seeds the commands and the stub's faults."},
    {"arrival-rate", SETTING_NUMBER, AT(plan.arrival_rate), "N", "0", 0, 1000000,
     "Commands to publish a second; 0 publishes them all before the workers start."},
    {"workers", SETTING_NUMBER, AT(plan.workers), "N", "1", 1, 64, "Worker processes."},
    {"partitions", SETTING_NUMBER, AT(plan.partitions), "N", "4", 1, 256,
     "Partitions, or more if the workers or the embedded Kafka need them."},
    {"stripe-rate", SETTING_NUMBER, AT(plan.stripe_rate), "N", "0", 0, 1000000,
     "The workers' requests a second; 0 is unlimited. Only the flag counts here."},
    {"kill", SETTING_SWITCH, AT(plan.kill),
     .help = "Kill the workers once, mid-batch, and start new ones."},
    {"patience", SETTING_DURATION, AT(plan.patience_ms), "TIME", "30s", 1000, 86400000,
     "How long to wait when payments are open and nothing moves."},
    {"stub-latency", SETTING_DURATION, AT(plan.stub_latency_ms), "TIME", "0", 0, 20000,
     "How long the stub takes to answer."},
    {"stub-spread", SETTING_DURATION, AT(plan.stub_spread_ms), "TIME", "0", 0, 20000,
     "How far that varies, either way."},
    {"stub-limit", SETTING_NUMBER, AT(plan.stub_limit), "N", "0", 0, 1000000,
     "Requests a second above which the stub answers 429; 0 is no limit."},
    {"stub-faults", SETTING_TEXT, AT(plan.stub_faults), "STEP=RATE,...",
     .help = "The stub's random faults, such as charge_cut=0.01,503=0.02."},
    {"tls", SETTING_SWITCH, AT(plan.tls), .help = "Reach the stub over HTTPS."},
    {"stripe-url", SETTING_TEXT, AT(stripe_url), "URL",
     .help = "Refused: the only Stripe is a stub of its own."},
    {"use-brokers", SETTING_TEXT, AT(plan.brokers), "HOST:PORT,...",
     .help = "Use this Kafka, with the -X properties, under a throwaway topic and group."},
    {"use-database", SETTING_TEXT, AT(plan.database), "URI",
     .help = "Connect here to create a throwaway database on the same PostgreSQL server."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print the report as JSON."},
    {"html", SETTING_TEXT, AT(html), "FILE", .help = "Also write it as a page with charts."},
    {0},
};

const struct cli_command cmd_loadtest = {
    .name = "loadtest",
    .group = CLI_CHECK,
    .usage = "[FILE]",
    .summary = "Measure workers against the Stripe stub, and check the money.",
    .description =
        "Runs generated commands, or those of FILE, on a throwaway PostgreSQL and an embedded "
        "Kafka. Workers take --concurrency, --batch-size, --stripe-api, --stripe-timeout and the "
        "caps from the settings; no setting leads them to a real topic, ledger or Stripe. The exit "
        "status is 1 when the money check fails, and 3 when nothing was charged or payments end as "
        "held, rejected or unknown.",
    .options = option_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_loadtest,
};
