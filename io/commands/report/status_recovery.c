#include "io/commands/report/status_recovery.h"

#include <stdlib.h>

#include "io/sys/output.h"

static void add_totals(struct buffer *text, const json_t *totals, const char *noun)
{
    buffer_add_text(text, output_count_of(document_integer(totals, "count"), noun).text);
    const char *currency;
    json_t *amount;
    const char *separator = " (";
    json_object_foreach (json_object_get(totals, "amounts"), currency, amount) {
        buffer_format(text, "%s%s", separator,
                      output_money(json_integer_value(amount), currency).text);
        separator = ", ";
    }
    if (separator[0] == ',')
        buffer_add_text(text, ")");
}

/* Starts the sentence "LABEL: 3 payments (45.00 USD) and 1 refund (5.00 USD)", unless it would
 * count nothing. */
static bool begin_count(struct buffer *text, const char *label, const json_t *group)
{
    const json_t *payments = json_object_get(group, "payments");
    const json_t *refunds = json_object_get(group, "refunds");
    bool has_payments = document_integer(payments, "count") > 0;
    bool has_refunds = document_integer(refunds, "count") > 0;
    buffer_clear(text);
    buffer_format(text, "%s: ", label);
    if (has_payments)
        add_totals(text, payments, "payment");
    if (has_payments && has_refunds)
        buffer_add_text(text, " and ");
    if (has_refunds)
        add_totals(text, refunds, "refund");
    return has_payments || has_refunds;
}

static void explain_steps(const json_t *recovery, struct status_reader reader)
{
    if (!document_flag(recovery, "paused"))
        return;
    status_tell(reader, TONE_BAD, "To recover, in this order:");
    size_t step = 0;
    if (document_text(recovery, "cause"))
        status_tell(reader, TONE_BAD, "%zu. Run `chargeonce reconcile --adopt`.", ++step);
    status_tell(reader, TONE_BAD, "%zu. Repeat the lost decisions that you still want.", ++step);
    status_tell(reader, TONE_BAD, "%zu. Run `chargeonce resume --reread`.", ++step);
    if (document_flag(recovery, "may_have_moved"))
        status_tell(reader, TONE_PLAIN,
                    "Only if you know that nothing is lost, as after a planned move, run "
                    "`chargeonce resume --moved` instead.");
}

static void explain_decisions(const json_t *recovery, struct status_reader reader)
{
    struct buffer text = {0};
    const char *after = document_text(recovery, "lost_after");
    const char *before = document_text(recovery, "lost_before");
    buffer_add_text(&text, after || before ? "Decisions made" : "All decisions");
    if (after)
        buffer_format(&text, " after %.19sZ", after);
    if (before)
        buffer_format(&text, "%s before %.19sZ", after ? " and" : "", before);
    buffer_add_text(
        &text,
        " may be gone: any send, cancel, close, pause, resume, approve, policy, refund or import.");
    const json_t *kept = json_object_get(recovery, "last_decision");
    const char *subject = document_text(kept, "subject");
    if (json_is_object(kept))
        buffer_format(
            &text, " The newest that the ledger has from before then is `%s`%s%s, by %s at %.19sZ.",
            document_text(kept, "action"), subject ? " of " : "", subject ? subject : "",
            document_text(kept, "actor"), document_text(kept, "at"));
    else if (after)
        buffer_add_text(&text, " The ledger has none from before then.");
    status_tell(reader, TONE_WARN, "%s", text.data);
    buffer_free(&text);
}

static void explain_holds(const json_t *recovery, const char *scope, struct status_reader reader)
{
    static const char *const holds[][2] = {
        {"restored", "Held as restored, since a decision about them may be gone"},
        {"reread", "Held as reread, since a decision about them may be gone"},
    };
    struct buffer text = {0};
    if (begin_count(&text, "To be held as restored, unless Stripe shows that they were sent",
                    json_object_get(recovery, "to_hold")))
        status_tell(reader, TONE_WARN, "%s.", text.data);
    if (document_flag(recovery, "paused"))
        status_tell(reader, TONE_WARN,
                    "Records from before the loss that the ledger lacks will be held as reread.");
    for (size_t i = 0; i < COUNT_OF(holds); i++) {
        const char *reason = holds[i][0];
        const json_t *group = json_object_get(recovery, reason);
        bool has_refunds = document_integer(json_object_get(group, "refunds"), "count") > 0;
        if (begin_count(&text, holds[i][1], group))
            status_tell(
                reader, TONE_WARN,
                "%s. Review them with `chargeonce export --state held --only %s`%s, "
                "`cancel` what is not owed, and run `chargeonce release %s --only %s`. "
                "With approval on, that passes over what is not approved: each file since the "
                "backup must first have been sent and approved again.",
                text.data, reason, has_refunds ? " and with --only-refunds" : "", scope, reason);
    }
    if (begin_count(&text, "Held for another reason since before the loss",
                    json_object_get(recovery, "held_before")))
        status_tell(reader, TONE_WARN,
                    "%s. A `cancel` of them may be gone, so review them with `chargeonce export "
                    "--state held` before you resume, approve or release them.",
                    text.data);
    if (begin_count(&text, "In doubt since the loss", json_object_get(recovery, "in_doubt")))
        status_tell(reader, TONE_WARN,
                    "%s. They are looked up and never resent; `chargeonce export --state unknown "
                    "--only restored` lists them for `resolve`.",
                    text.data);
    bool is_rebuilt = !document_text(recovery, "cause");
    if (begin_count(&text,
                    is_rebuilt ? "The retry schedule was emptied. Declined and not on it"
                               : "The retry schedule will be emptied. On it",
                    json_object_get(recovery, "retries")))
        status_tell(reader, TONE_WARN,
                    "%s. Once those that were settled are closed, `chargeonce retry --schedule %s` "
                    "puts the rest back.",
                    text.data, scope);
    buffer_free(&text);
}

void status_explain_recovery(const json_t *status, struct status_reader reader)
{
    const json_t *recovery = json_object_get(status, "recovery");
    if (!json_is_object(recovery))
        return;
    explain_steps(recovery, reader);
    explain_decisions(recovery, reader);
    const char *run = document_text(status, "run");
    char *scope = run ? must_format("--run %s", run) : must_copy("--all");
    explain_holds(recovery, scope, reader);
    free(scope);
}
