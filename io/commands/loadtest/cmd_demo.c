#include "io/cli/cli.h"
#include "io/commands/loadtest/loadtest.h"

const struct cli_command cmd_demo = {
    .name = "demo",
    .group = CLI_SET_UP,
    .usage = "[FILE]",
    .summary = "Charge test payments through a kill -9, and show that the money adds up.",
    .description =
        "Runs 50,000 commands, or those of a workbook, CSV or JSON Lines FILE, on a throwaway "
        "PostgreSQL, an embedded Kafka and the Stripe stub. No real money moves: of the settings "
        "it uses only those that say how to read FILE, such as --field and --sheet. It exits with "
        "0 only if the commands, the ledger and the stub agree.",
    .options =
        (const struct setting[]){
            {"console", SETTING_SWITCH, offsetof(struct demo_options, console),
             .help = "In place of that, leave the console running on a month of made-up payments."},
            CLI_OPTION_COLUMNS(offsetof(struct demo_options, columns)),
            {0},
        },
    .options_size = sizeof(struct demo_options),
    .arguments_max = 1,
    .program = LOADTEST_PROGRAM,
};
