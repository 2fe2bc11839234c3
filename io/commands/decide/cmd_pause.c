#include <stdlib.h>

#include "io/commands/decide/dialog.h"
#include "io/commands/report/mistyped.h"
#include "io/ledger/facts.h"
#include "io/ledger/pauses.h"

static bool pause_ledger(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    if (!pauses_set(decider->db, &decider->decision, &decider->error) ||
        !facts_await_workers(decider->db, &decider->error))
        return false;
    output_line("Paused. Workers finish their calls in flight and start no others.");
    return true;
}

static bool pause_run(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    const char *run = dialog->options->run;
    struct run_counts counts;
    int64_t awaited = 0;
    if (!dialog_decide_run(dialog, RUN_PAUSE) ||
        !selection_count_run(decider->db, run, &counts, &decider->error) ||
        (counts.payments == 0 &&
         !selection_count_awaited(decider->db, run, &awaited, &decider->error)))
        return false;
    if (run_is_refunded(dialog_run_state(dialog)))
        output_line("Paused the refunds of run %s. Those that are unsent are held.", run);
    else if (run_is_canceled(dialog_run_state(dialog)))
        output_line("Run %s is canceled, and so are its payments as they arrive.", run);
    else
        output_line("Paused run %s%s. Its unsent payments are held as they arrive.", run,
                    counts.payments > 0 ? "" : ", which has no payments yet");
    /* Whoever stops a run in a hurry may have mistyped it. */
    char *meant =
        counts.payments + awaited == 0 ? mistyped_nearest(decider->db, KNOWN_RUN, run) : NULL;
    if (meant)
        output_line("Run %s has a like name, and is not touched by this.", meant);
    free(meant);
    return true;
}

static bool pause_payments(struct dialog *dialog)
{
    if (!decide_preview(&dialog->decider))
        return false;
    dialog_show(dialog);
    return dialog_apply(dialog);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    if (options->run)
        return dialog_run(call, "pause", (struct instruction){.verb = VERB_PAUSE_RUN}, pause_run);
    return dialog_run(call, "pause", (struct instruction){.verb = VERB_PAUSE},
                      call->argument_count ? pause_payments : pause_ledger);
}

const struct cli_command cmd_pause = {
    .name = "pause",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Stop sending: everything, one run, or the named payments.",
    .description = "The pause is kept in the ledger, so it binds every worker and outlasts "
                   "restarts, until `resume`. A run may be paused before it is sent. It never "
                   "asks.",
    .options =
        (const struct setting[]){DECIDE_OPTION_RUN, DECIDE_OPTION_REASON, DECIDE_OPTION_YES, {0}},
    .options_size = sizeof(struct decide_options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
