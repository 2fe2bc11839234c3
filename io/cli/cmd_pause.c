#include "io/cli/decide.h"

#define HOLD_FOR(reason) "state = 'held', due_at = NULL, detail = NULL, reason = '" reason "'"

static bool pause_ledger(struct decider *decider)
{
    if (!decide_execute(decider,
                        "INSERT INTO chargeonce.pauses (cause, detail)"
                        " VALUES ('operator', concat('paused by ', $1::text, ': ' || $2::text))"
                        " ON CONFLICT (cause) DO UPDATE SET detail = excluded.detail",
                        DB_PARAMS(decision_actor(), decider->options->reason)))
        return false;
    output_line("Paused. Workers finish their calls in flight and start no others.");
    return true;
}

/* A payment that a worker takes meanwhile is that worker's to hold, so none is reported missed. */
static bool pause_run(struct decider *decider)
{
    static const struct verb verb = {
        .name = "hold",
        .done = "Held",
        .change = {STATE_BIT(STATE_QUEUED), .any_version = true, .set = HOLD_FOR("run_paused")},
    };
    const char *run = decider->options->run;
    if (!decide_execute(decider,
                        "INSERT INTO chargeonce.run_pauses (run_id) VALUES ($1)"
                        " ON CONFLICT (run_id) DO UPDATE SET paused_at = now()",
                        DB_PARAMS(run)) ||
        !decide_select(decider, &verb))
        return false;
    decide_show(decider, &verb);
    int64_t known = 0;
    int64_t canceled = 0;
    if (!selection_change(decider->db, decider->selection.items, decider->selection.count,
                          &verb.change, &decider->decision, &decider->error) ||
        !decide_count(decider, "SELECT 1 FROM chargeonce.payments WHERE run_id = $1 LIMIT 1",
                      DB_PARAMS(run), &known) ||
        !decide_count(decider, "SELECT 1 FROM chargeonce.run_pauses WHERE run_id = $1 AND canceled",
                      DB_PARAMS(run), &canceled))
        return false;
    if (canceled)
        output_line("Run %s is canceled, and so are its payments as they arrive.", run);
    else
        output_line("Paused run %s%s. Its unsent payments are held as they arrive.", run,
                    known ? "" : ", which has no payments yet");
    return true;
}

static bool pause_payments(struct decider *decider)
{
    static const struct verb verb = {
        .name = "hold",
        .done = "Held",
        .rule = "only a queued payment can be paused",
        .reached = STATE_BIT(STATE_HELD),
        .change = {STATE_BIT(STATE_QUEUED), .any_version = true, .set = HOLD_FOR("paused")},
    };
    if (!decide_select(decider, &verb))
        return false;
    decide_show(decider, &verb);
    return decide_apply(decider, &verb);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    if (options->run)
        return decide_run(call, "pause", false, pause_run);
    return decide_run(call, "pause", false, call->argument_count ? pause_payments : pause_ledger);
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
