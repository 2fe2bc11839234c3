#include "io/cli/cli.h"
#include "io/loadtest/trial.h"
#include "io/loadtest/view.h"

static enum exit_status run_demo(const struct cli_call *call)
{
    const char *currencies[] = {"usd", "eur"};
    struct plan plan = {
        .file = call->argument_count > 0 ? call->arguments[0] : NULL,
        .count = 50000,
        .duplicates_percent = 10,
        .declines_percent = 2,
        .currencies = {currencies, COUNT_OF(currencies)},
        .seed = 1,
        .workers = 1,
        .partitions = 4,
        .kill = true,
        .patience_ms = 30000,
    };
    struct settings defaults = {0};
    settings_fill_defaults(settings_table, &defaults);
    struct error error;
    json_t *report = trial_run(&plan, call->settings, &defaults, &error);
    settings_clear(settings_table, &defaults);
    if (!report)
        return cli_fail(&error);
    view_print_money(report);
    enum exit_status status = trial_status(report);
    json_decref(report);
    return status;
}

const struct cli_command cmd_demo = {
    .name = "demo",
    .group = CLI_SET_UP,
    .usage = "[FILE]",
    .summary = "Charge test payments through a kill -9, and show that the money adds up.",
    .description =
        "Runs 50,000 commands, or those of a CSV or JSON Lines FILE, on a throwaway PostgreSQL, an "
        "embedded Kafka and the Stripe stub. No real money moves: of the settings it uses only "
        "--field, --currency and --id-scope, to read FILE. It exits with 0 only if the commands, "
        "the ledger and the stub agree.",
    .arguments_max = 1,
    .run = run_demo,
};
