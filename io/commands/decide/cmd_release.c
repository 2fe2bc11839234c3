#include "io/commands/decide/dialog.h"
#include "io/ledger/approval.h"

struct options {
    struct decide_options decide;
    bool spread;
    int64_t wait_ms;
};

static bool release(struct dialog *dialog)
{
    const struct options *options = (const struct options *)dialog->options;
    bool is_canary = options->decide.run && options->decide.limit && !options->decide.only_refunds;
    struct decider *decider = &dialog->decider;
    decider->selection.is_spread = options->spread;
    return (!is_canary || dialog_await_run(dialog, options->wait_ms)) &&
           approval_is_on(decider->db, &decider->waivers_need_approval, &decider->error) &&
           dialog_decide(dialog);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->spread && !options->decide.limit)
        return cli_misuse("--spread goes with --limit N");
    return dialog_run(call, "release", (struct instruction){.verb = VERB_RELEASE}, release);
}

const struct cli_command cmd_release = {
    .name = "release",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Let held payments be charged.",
    .description = "A release waives only the reason that a payment was held for, so another cap "
                   "may hold it again. It outranks an earlier pause of the run: with --limit, "
                   "that makes a canary, which first waits for the run to arrive. With approval "
                   "on, passing a cap also takes `approve`, and the exit status is 3.",
    .options =
        (const struct setting[]){
            DECIDE_OPTIONS_OF_MANY,
            {"spread", SETTING_SWITCH, offsetof(struct options, spread),
             .help = "With --limit: not the oldest, but the smallest of each currency in turn."},
            {"wait", SETTING_DURATION, offsetof(struct options, wait_ms), "TIME", "1m", 0, 0,
             "With --run and --limit: how long to wait while no more of the run arrives."},
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
