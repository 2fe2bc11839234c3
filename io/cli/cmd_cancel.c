#include <inttypes.h>
#include <string.h>

#include "io/cli/confirm.h"
#include "io/cli/decide.h"

static const struct verb verb = {
    .name = "cancel",
    .done = "Canceled",
    .rule = "only a payment that was never sent can be canceled",
    .takes_unseen = true,
    .reached = STATE_BIT(STATE_CANCELED),
    .change = {STATES_UNSENT, .any_version = true,
               .set = "state = 'canceled', due_at = NULL, reason = NULL, detail = NULL"},
};

/* A placeholder under an id that no command can have would cancel nothing, silently. */
static const char *find_fault(const struct settings *settings, const char *id)
{
    if (settings->id_scope == ID_SCOPE_CUSTOMER)
        return strchr(id, '|') ? NULL : "with --id-scope customer, write an id as CUSTOMER|ORDER";
    return id[0] && strlen(id) <= COMMAND_ID_BYTES_MAX ? NULL : "an id has 1 to 255 bytes";
}

/* *settled stays false when the command has arrived since the id was looked up. */
static bool cancel_unseen(struct decider *decider, const char *id, bool *settled)
{
    const char *fault = find_fault(decider->call->settings, id);
    if (fault) {
        decide_refuse(decider, id, fault);
        *settled = true;
        return true;
    }
    int64_t added = 0;
    if (!decide_log(decider) ||
        !decide_count(
            decider,
            "WITH added AS (INSERT INTO chargeonce.payments (id, state, actor, note)"
            "  VALUES ($1, 'canceled', $2, $3) ON CONFLICT DO NOTHING RETURNING 1)"
            " UPDATE chargeonce.decisions SET payments = payments + 1"
            " FROM added WHERE id = $4 RETURNING 1",
            DB_PARAMS(id, decision_actor(), decider->options->reason, decider->decision.id),
            &added))
        return false;
    *settled = added > 0;
    if (*settled)
        output_line("Canceled %s ahead of its command, which will not be charged.", id);
    return true;
}

static bool cancel_payments(struct decider *decider)
{
    if (!decide_select(decider, &verb) || !decide_ask(decider, &verb))
        return false;
    struct selection *selection = &decider->selection;
    size_t named = selection->count;
    for (size_t i = 0; i < selection->count;) {
        struct selected *payment = &selection->items[i];
        bool settled = false;
        if (payment->version == 0 && !cancel_unseen(decider, payment->id, &settled))
            return false;
        if (settled) {
            selected_free(payment);
            *payment = selection->items[--selection->count];
        } else {
            i++;
        }
    }
    return (named > 0 && selection->count == 0) || decide_apply(decider, &verb);
}

static bool report_sent(struct decider *decider)
{
    int64_t sent = 0;
    if (!decide_count(decider,
                      "SELECT count(*) FROM chargeonce.payments WHERE run_id = $1"
                      " AND state IN ('sending', 'unknown', 'processing', 'succeeded')",
                      DB_PARAMS(decider->options->run), &sent))
        return false;
    if (sent > 0) {
        output_line("Already sent, and not canceled: %" PRId64 ". See `chargeonce status --run`.",
                    sent);
        decider->needs_person = true;
    }
    return true;
}

static bool cancel_run(struct decider *decider)
{
    const char *run = decider->options->run;
    if (!decide_select(decider, &verb))
        return false;
    decide_show(decider, &verb);
    output_line("Every command of run %s that is still to arrive will be canceled.", run);
    return cli_confirm(decider->options->yes, "Go on?", &decider->error) &&
           decide_execute(decider,
                          "INSERT INTO chargeonce.run_pauses (run_id, canceled) VALUES ($1, true)"
                          " ON CONFLICT (run_id) DO UPDATE SET canceled = true, paused_at = now()",
                          DB_PARAMS(run)) &&
           decide_apply(decider, &verb) && decide_on_latecomers(decider, &verb) &&
           report_sent(decider);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    bool whole_run = options->run && !options->only && !options->limit;
    return decide_run(call, "cancel", true, whole_run ? cancel_run : cancel_payments);
}

const struct cli_command cmd_cancel = {
    .name = "cancel",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Make sure that unsent payments are never charged.",
    .description = "It is final, and also binds commands that arrive later: those with the ids, "
                   "or, unless --only or --limit narrows it, those of the run. A payment that may "
                   "have been sent stays as it is, and the exit status is 3.",
    .options = (const struct setting[]){DECIDE_OPTIONS_OF_MANY, {0}},
    .options_size = sizeof(struct decide_options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
