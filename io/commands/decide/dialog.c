#include "io/commands/decide/dialog.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/cli/cli.h"
#include "io/commands/report/mistyped.h"
#include "io/ledger/facts.h"
#include "io/ledger/ledger.h"
#include "io/ledger/pauses.h"
#include "io/sys/clock.h"

enum {
    POLL_MS = 100
};

static const struct {
    const char *to_do;
    const char *done;
} wordings[] = {
    [VERB_PAUSE] = {"hold", "Held"},
    [VERB_PAUSE_RUN] = {"hold", "Held"},
    [VERB_RESUME] = {"queue", "Queued"},
    [VERB_RESUME_RUN] = {"queue", "Queued"},
    [VERB_RELEASE] = {"release", "Released"},
    [VERB_CANCEL] = {"cancel", "Canceled"},
    [VERB_RETRY] = {"retry", "Queued a new attempt of"},
    [VERB_NOT_PAID] = {"declare not paid", "Rejected"},
    [VERB_RESEND] = {"resend", "Workers will resend"},
    [VERB_PAID] = {"record as paid", "Recorded the success of"},
    [VERB_CLOSE] = {"close", "Closed"},
    [VERB_SCHEDULE] = {"put on the schedule", "Put on the schedule:"},
};

static void print_refusal(struct decider *decider, const char *subject,
                          enum objection_kind objection_kind, const char *why)
{
    (void)objection_kind;
    struct error refusal;
    error_format(&refusal, "%s: %s", id_shown(subject), why);
    fflush(stdout);
    cli_fail(&refusal);
    ((struct dialog *)decider)->needs_person = true;
}

static void print_met(const struct stored_payment *payment)
{
    output_line("%s is already %s.", id_shown(payment->id),
                payment->is_paused ? "paused" : state_name(payment->state));
}

static void print_canceled_unseen(const char *id)
{
    output_line("Canceled %s ahead of its command, which will not be %s.", id_shown(id),
                id_is_refund(id) ? "refunded" : "charged");
}

static bool ask_if_unrelated(struct decider *decider, const char *id, const char *charges,
                             struct error *why)
{
    bool yes = ((struct dialog *)decider)->options->yes;
    output_line(id_is_refund(id) ? "Somebody else refunded the same amount as %s: %s."
                                 : "Somebody else charged the customer of %s the same amount: %s.",
                id_shown(id), charges);
    if (yes && decider->selection.id_count != 1)
        return error_set(why, "--yes answers for that charge only if this payment is named alone");
    return cli_confirm(yes, "Was that for something else?", why);
}

static const struct decide_listener listener = {print_refusal, print_met, print_canceled_unseen,
                                                .are_unrelated = ask_if_unrelated};

bool dialog_has_target(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    return call->argument_count > 0 || options->run || options->all;
}

static const char *find_misuse(const struct cli_call *call, bool needs_target)
{
    const struct decide_options *options = call->options;
    if ((call->argument_count > 0) + (options->run != NULL) + options->all > 1)
        return "name the payments in one way only: by their ids, --run or --all";
    if (needs_target && !dialog_has_target(call))
        return "name the payments: their ids, --run ID or --all";
    if (call->argument_count > 0 && options->only_refunds)
        return "--only-refunds goes with --run or --all; name a refund by its refund id";
    if (call->argument_count > 0 && (options->only || options->limit))
        return "--only and --limit go with --run or --all, not with ids";
    return NULL;
}

/* The decision's subject for the log, or NULL when it is about everything. Free the result. */
static char *describe_target(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    struct buffer text = {0};
    for (size_t i = 0; i < call->argument_count; i++)
        buffer_format(&text, "%s%s", i > 0 ? " " : "", call->arguments[i]);
    if (options->run)
        buffer_format(&text, "run %s", options->run);
    if (options->all)
        buffer_add_text(&text, "all");
    if (options->only)
        buffer_format(&text, ", only %s", options->only);
    if (options->only_refunds)
        buffer_add_text(&text, ", only refunds");
    if (options->limit)
        buffer_format(&text, ", limit %" PRId64, options->limit);
    return text.data;
}

enum exit_status dialog_run(const struct cli_call *call, const char *action,
                            struct instruction instruction, bool (*steps)(struct dialog *dialog))
{
    const struct decide_options *options = call->options;
    const struct settings *settings = call->settings;
    const char *misuse =
        find_misuse(call, instruction.verb != VERB_PAUSE && instruction.verb != VERB_RESUME);
    if (misuse)
        return cli_misuse("%s", misuse);
    char *subject = describe_target(call);
    struct dialog dialog = {.options = options};
    struct decider *decider = &dialog.decider;
    *decider = (struct decider){
        .settings = settings,
        .instruction = instruction,
        .selection = {call->arguments, call->argument_count, options->run, options->only,
                      options->limit, .only_refunds = options->only_refunds},
        .decision = {action, subject, .note = options->reason},
        .listener = &listener,
    };
    /* ledger_join fills in --id-scope, so the instruction reads the settings only after it. */
    decider->db = ledger_join(call->settings, &decider->error);
    decider->instruction.ids_name_customers = settings->id_scope == ID_SCOPE_CUSTOMER;
    decider->instruction.names_rows = call->argument_count > 0;
    decider->instruction.settle_time_ms = settings->settle_time_ms;
    decider->instruction.stripe_timeout_ms = settings->stripe_timeout_ms;
    enum exit_status status = dialog_end(&dialog, decider->db && steps(&dialog));
    free(subject);
    return status;
}

enum exit_status dialog_end(struct dialog *dialog, bool ok)
{
    ok = ok && (dialog->decider.decision.payments + dialog->decider.unseen_canceled == 0 ||
                facts_await_witnesses(dialog->decider.db, &dialog->decider.error));
    decide_free(&dialog->decider);
    PQfinish(dialog->decider.db);
    if (!ok)
        return cli_fail(&dialog->decider.error);
    return dialog->needs_person ? EXIT_ATTENTION : EXIT_DONE;
}

/* The groups do not tell which of their payments stay held, so the heading counts those. */
static void print_heading(const struct decider *decider)
{
    const char *to_do = wordings[decider->instruction.verb].to_do;
    const char *why = decider->instruction.verb == VERB_RESUME
                          ? "for another reason than the pause that ends"
                          : "as `pause ID` asked";
    if (decider->stay_held == 0)
        output_line("To %s:", to_do);
    else if (decider->stay_held == decider->count)
        output_line("To leave held, %s:", why);
    else
        output_line("To %s %s of these, and to leave %s held, %s:", to_do,
                    output_count(decider->count - decider->stay_held).text,
                    output_count(decider->stay_held).text, why);
}

void dialog_show(const struct dialog *dialog)
{
    const struct decider *decider = &dialog->decider;
    if (decider->count == 0) {
        mistyped_remark(decider->db, KNOWN_RUN, decider->selection.run_id);
        mistyped_remark(decider->db, KNOWN_REASON, decider->selection.reason);
        return;
    }
    print_heading(decider);
    struct table table = {.align = "rrlll", .indent = 2};
    for (size_t i = 0; i < decider->group_count; i++) {
        const struct decide_group *group = &decider->groups[i];
        if (group->is_unseen)
            TABLE_ROW(&table, output_count(group->count).text, NULL, "not received yet");
        else
            TABLE_ROW(&table, output_count(group->count).text,
                      output_money(group->amount, group->currency).text, state_name(group->state),
                      group->reason, group->are_refunds ? "(refunds)" : NULL);
    }
    table_print(&table, stdout);
    table_free(&table);
    if (decider->waivers > 0)
        output_line("Approval is on, so for what a cap holds this only asks to pass it.");
}

bool dialog_ask(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    dialog_show(dialog);
    return decider->count == 0 || decider->selection.id_count == 1 ||
           cli_confirm(dialog->options->yes, "Go on?", &decider->error);
}

static const char *noun_of(const struct decider *decider)
{
    size_t refunds = 0;
    for (size_t i = 0; i < decider->group_count; i++)
        refunds += decider->groups[i].are_refunds;
    if (refunds == 0)
        return decider->selection.only_refunds ? "refund" : "payment";
    return refunds == decider->group_count ? "refund" : "item";
}

bool dialog_apply(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    int64_t before = decider->decision.payments;
    bool ok = decide_apply(decider);
    int64_t changed = decider->decision.payments - before;
    int64_t stay = min_i64(decider->stay_held, changed);
    int64_t asked = min_i64(decider->waivers, changed - stay);
    bool is_told_otherwise = decider->count > 0 && (decider->count == decider->unseen_canceled ||
                                                    decider->count == stay + asked);
    if (!is_told_otherwise)
        output_line("%s %s.", wordings[decider->instruction.verb].done,
                    output_count_of(changed - stay - asked, noun_of(decider)).text);
    if (asked > 0) {
        output_line("Asked to let %s pass a cap. That waits until another database role runs "
                    "`approve` with the same ids, --run or --all.",
                    output_count_of(asked, noun_of(decider)).text);
        dialog->needs_person = true;
    }
    if (stay > 0)
        output_line(
            decider->instruction.verb == VERB_RESUME
                ? "Ended the pause of %s, which another reason still holds; see `chargeonce show`."
                : "Left %s held, as `pause ID` asked; `resume ID` ends that.",
            output_count_of(stay, noun_of(decider)).text);
    return ok;
}

bool dialog_decide(struct dialog *dialog)
{
    return decide_preview(&dialog->decider) && dialog_ask(dialog) && dialog_apply(dialog);
}

static bool change_arrivals(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    if (!decide_preview(decider))
        return false;
    if (decider->count == 0)
        return true;
    output_line("More of the run arrived meanwhile.");
    if (!dialog_ask(dialog))
        return error_set(&decider->error, "those that arrived meanwhile stay as they are; "
                                          "run this again to decide on them");
    return dialog_apply(dialog);
}

static bool change_all(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    if (!decide_preview(decider))
        return false;
    if (decider->instruction.verb != VERB_PAUSE_RUN)
        return decider->count == 0 || dialog_apply(dialog);
    /* `pause --run` is stored at once and without a question, so its payments are shown only
     * now. A run may be paused before it has any. */
    if (decider->count > 0)
        dialog_show(dialog);
    return decide_apply(decider);
}

static bool take_run_step(struct dialog *dialog, enum run_decision decision, enum run_step step)
{
    struct decider *decider = &dialog->decider;
    switch (step) {
    case RUN_STEP_STORE:
        return pauses_decide_run(decider->db, dialog->options->run, decision, &decider->decision,
                                 &decider->error);
    case RUN_STEP_AWAIT_WORKERS:
        return facts_await_workers(decider->db, &decider->error);
    case RUN_STEP_CHANGE_SHOWN:
        return dialog_apply(dialog);
    case RUN_STEP_CHANGE_ARRIVALS:
        return change_arrivals(dialog);
    case RUN_STEP_CHANGE_ALL:
        return change_all(dialog);
    case RUN_STEP_QUEUE_REFUNDS:
        return dialog->queue_refunds(dialog->refunds_context, &decider->error);
    case RUN_STEP_RESUME_REFUNDS:
        decider->instruction.verb = VERB_RESUME_RUN;
        decider->selection.only_refunds = true;
        return change_all(dialog);
    case RUN_STEP_END:
        break;
    }
    return true;
}

bool dialog_decide_run(struct dialog *dialog, enum run_decision decision)
{
    for (const enum run_step *step = run_steps(decision); *step != RUN_STEP_END; step++) {
        if (!take_run_step(dialog, decision, *step))
            return false;
    }
    return true;
}

enum run_state dialog_run_state(const struct dialog *dialog)
{
    return facts_run_state(&dialog->decider.facts, dialog->options->run);
}

bool dialog_await_run(struct dialog *dialog, int64_t patience_ms)
{
    struct decider *decider = &dialog->decider;
    const char *run = dialog->options->run;
    int64_t fewest = INT64_MAX;
    for (int64_t deadline_ms = 0;;) {
        int64_t asked_at_ms = clock_steady_ms();
        int64_t awaited = 0;
        if (!selection_count_awaited(decider->db, run, &awaited, &decider->error))
            return false;
        if (awaited == 0)
            return true;
        if (fewest == INT64_MAX)
            output_line("Waiting for %s of run %s to arrive.",
                        output_count_of(awaited, "payment").text, run);
        fflush(stdout);
        if (awaited < fewest)
            deadline_ms = asked_at_ms + patience_ms;
        fewest = min_i64(fewest, awaited);
        if (asked_at_ms >= deadline_ms) {
            output_line("Going on without %s. `status --run %s` says whether a worker is reading.",
                        output_count_of(awaited, "payment").text, run);
            dialog->needs_person = true;
            return true;
        }
        clock_sleep_ms(POLL_MS + 2 * (clock_steady_ms() - asked_at_ms));
    }
}
