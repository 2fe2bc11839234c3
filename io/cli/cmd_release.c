#include "io/cli/decide.h"

static enum exit_status run(const struct cli_call *call)
{
    return dialog_run(call, "release", (struct instruction){.verb = VERB_RELEASE}, dialog_decide);
}

const struct cli_command cmd_release = {
    .name = "release",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Let held payments be charged.",
    .description = "A release waives only the reason that a payment was held for, so another cap "
                   "may hold it again. It outranks an earlier pause of the run: with --limit, "
                   "that makes a canary.",
    .options = (const struct setting[]){DECIDE_OPTIONS_OF_MANY, {0}},
    .options_size = sizeof(struct decide_options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
