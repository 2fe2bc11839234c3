#include "io/cli/decide.h"

static bool release(struct decider *decider)
{
    static const struct verb verb = {
        .name = "release",
        .done = "Released",
        .rule = "only a held payment can be released",
        .change = {STATE_BIT(STATE_HELD), .set = CHANGE_REQUEUE
                                          ", released_at = now(),"
                                          " waived = CASE WHEN starts_with(reason, 'cap_')"
                                          " THEN waived || reason ELSE waived END"},
        .objections = OBJECT_TO_MISMATCHES " UNION ALL " OBJECT_TO_CANCELED_RUNS,
    };
    return decide_on_payments(decider, &verb);
}

static enum exit_status run(const struct cli_call *call)
{
    return decide_run(call, "release", true, release);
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
