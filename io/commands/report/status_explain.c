/* The sentences of a status: its verdict, and what stands in the way. */
#include <string.h>

#include "core/payment/answer.h"
#include "core/payment/caution.h"
#include "core/payment/doubt.h"
#include "io/commands/report/status_recovery.h"
#include "io/commands/report/status_view.h"

static void tell_count(struct status_reader reader, enum html_tone tone, const char *label,
                       int64_t count, const char *advice)
{
    if (count > 0)
        status_tell(reader, tone, "%s: %s. %s", label, output_count(count).text, advice);
}

void status_explain_charging(const json_t *status, struct status_reader reader)
{
    const json_t *charging = json_object_get(status, "charging");
    status_tell(reader, document_flag(charging, "stuck") ? TONE_BAD : TONE_PLAIN, "%s",
                document_text(charging, "text"));
}

static void explain_verdict(const json_t *status, struct status_reader reader)
{
    bool has_books = document_has(status, "books");
    if (!document_text(status, "run")) {
        if (!document_flag(status, "attention"))
            status_tell(reader, TONE_GOOD, "Nothing needs a person.");
    } else if (!has_books && document_integer(status, "payments") == 0) {
        status_tell(reader, TONE_WARN,
                    "The ledger has no payment and no expected total for this run.");
    } else if (!document_flag(status, "closed")) {
        status_tell(reader, TONE_WARN, "The books are not closed.");
    } else if (has_books) {
        status_tell(reader, TONE_GOOD,
                    "The books are closed: every expected payment has an outcome.");
    } else {
        status_tell(
            reader, TONE_PLAIN,
            "Nothing is open. The run has no expected total, so a missing payment would not "
            "show; `send --run ID --expect` states one.");
    }
}

/* The pause's own words add something only where a witness has confirmed a change of place. */
static bool is_told_by_recovery(const json_t *status, const json_t *pause)
{
    const json_t *recovery = json_object_get(status, "recovery");
    const char *cause = document_text(recovery, "cause");
    return text_equal(document_text(pause, "cause"), "ledger_behind") &&
           (!cause || text_equal(cause, "witness") || text_equal(cause, "lost") ||
            document_flag(recovery, "may_have_moved"));
}

static void explain_pauses(const json_t *status, struct status_reader reader)
{
    size_t i;
    json_t *pause;
    json_array_foreach (json_object_get(status, "pauses"), i, pause)
        if (!is_told_by_recovery(status, pause))
            status_tell(reader, TONE_BAD, "Paused since %.19sZ (%s): %s",
                        document_text(pause, "since"), document_text(pause, "cause"),
                        document_text(pause, "detail"));
    json_array_foreach (json_object_get(status, "paused_runs"), i, pause) {
        bool canceled = document_flag(pause, "canceled");
        if (!canceled || document_text(status, "run"))
            status_tell(reader, TONE_WARN, "Run %s is %s since %.19sZ.",
                        document_text(pause, "run"), canceled ? "canceled" : "paused",
                        document_text(pause, "since"));
    }
}

static void explain_books(const json_t *status, struct status_reader reader)
{
    int64_t missing = status_books_count(status, "never_received");
    int64_t extra = status_books_count(status, "unexpected");
    int64_t unread = document_integer(status, "not_yet_read");
    tell_count(reader, TONE_BUSY, "Not yet read", unread, "Kafka holds unread records.");
    if (json_is_null(json_object_get(status, "not_yet_read")))
        tell_count(reader, TONE_WARN, "Never received, or not yet read", missing,
                   "Only Kafka can tell; check --brokers.");
    else
        tell_count(reader, TONE_BAD, "Never received", missing - unread,
                   "`export --run ID --never-received` lists those of the run's files.");
    tell_count(reader, TONE_BAD, "Not expected", extra,
               "The run has payments beyond its files or its stated total.");
    if (missing == 0 && extra == 0 &&
        !(status_books_clear(status, "never_received") && status_books_clear(status, "unexpected")))
        status_tell(reader, TONE_BAD,
                    "The number of payments is as expected, but their total is not.");
    tell_count(reader, TONE_WARN, "Open outside this run",
               document_integer(status_internal(status), "open_elsewhere"),
               "The ledger had these ids before the run.");
}

static void explain_rejections(const json_t *status, struct status_reader reader)
{
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(status, "rejected_runs"), i, row) {
        const char *run = document_text(row, "run");
        status_tell(
            reader, TONE_BAD,
            "Nearly all payments %s%s were rejected: %s of %s. Cure the reason and `retry` them, "
            "or `close` them.",
            run ? "of run " : "without a run", run ? run : "",
            output_count(document_integer(row, "rejected")).text,
            output_count(document_integer(row, "sent")).text);
    }
}

static void explain_reversals(const json_t *status, struct status_reader reader)
{
    const char *failure = document_text(json_object_get(status, "events"), "failure");
    tell_count(reader, TONE_BAD, "Disputes that await a response",
               document_integer(json_object_get(status, "disputes_to_answer"), "count"),
               "Answer each in Stripe's dashboard before its deadline.");
    bool is_failure_told = false;
    size_t i;
    json_t *lapse;
    json_array_foreach (json_object_get(status, "lapses"), i, lapse) {
        const char *text = document_text(lapse, "text");
        status_tell(reader, document_flag(lapse, "needs_person") ? TONE_BAD : TONE_PLAIN, "%s",
                    text);
        is_failure_told |= failure && strstr(text, failure);
    }
    if (failure && !is_failure_told)
        status_tell(reader, TONE_WARN, "The latest reading of Stripe's events failed: %s", failure);
}

static void explain_refunded_run(const json_t *status, const json_t *remainder,
                                 struct status_reader reader)
{
    const char *currency;
    json_t *amount;
    json_object_foreach (json_object_get(remainder, "left"), currency, amount)
        status_tell(reader, TONE_WARN, "Charged minus refunded: %s.",
                    output_money(json_integer_value(amount), currency).text);
    if (json_object_size(json_object_get(remainder, "left")) == 0 &&
        document_flag(status, "closed"))
        status_tell(reader, TONE_GOOD, "The run is refunded: charged minus refunded is zero.");
    tell_count(reader, TONE_BAD, "Payments of the run that are not refunded",
               document_integer(remainder, "unsettled"),
               "`refund --run` tries again; a disputed one must wait for its dispute's end.");
}

static void explain_refunds(const json_t *status, struct status_reader reader)
{
    const json_t *refunds = json_object_get(status, "refunds");
    tell_count(reader, TONE_BAD, "Unknown refunds", status_count_refunds(status, STATE_UNKNOWN),
               "Money may have moved. Workers keep asking Stripe; `resolve` decides by hand.");
    int64_t by_dispute = document_integer(status_internal(status), "failed_by_dispute");
    tell_count(
        reader, TONE_BAD, "Failed refunds",
        document_integer(json_object_get(refunds, "failed"), "count") - by_dispute,
        "The customer lacks the money. Ask again with `refund PAYMENT --amount LACKING` and a "
        "new --refund-id, or pay in another way and `close` the refund.");
    tell_count(reader, TONE_BAD, "Refunds that a dispute has stopped", by_dispute,
               "Pay nothing: the bank may have given the money back. `sync` books the dispute.");
    tell_count(reader, TONE_BAD, "Payments that are below zero",
               document_integer(json_object_get(refunds, "overdrawn"), "count"),
               "Each was refunded, and the bank took the money too. Collect it or give it up, and "
               "`close` the payment.");
    tell_count(reader, TONE_WARN, "Pending refunds", status_count_refunds(status, STATE_PROCESSING),
               "Stripe has not paid them out; its dashboard says why, such as a short balance.");
    int64_t unapproved = document_integer(status_internal(status), "unapproved_refunds");
    tell_count(reader, TONE_WARN, "Refunds held for approval", unapproved,
               "They wait for `approve --only-refunds`, by another database role than the one that "
               "asked.");
    int64_t reversed = document_integer(status_internal(status), HOLD_REVERSED_BEFORE);
    tell_count(reader, TONE_WARN, "Refunds held as " HOLD_REVERSED_BEFORE, reversed,
               "An earlier refund of each payment has failed, and its share of the transfer or the "
               "application fee may have stayed reversed; look in Stripe. `release refund:ID` "
               "reverses this share too; or `cancel` it, and refund in Stripe's dashboard. "
               "`export --only-refunds` lists them.");
    tell_count(reader, TONE_WARN, "Held refunds",
               status_count_refunds(status, STATE_HELD) - unapproved - reversed,
               "They wait for `release` or `cancel`; `export --only-refunds` lists them.");
    tell_count(reader, TONE_WARN, "Refunds of a payment that the ledger lacks",
               document_integer(refunds, "without_payment"),
               "They wait for its command; `cancel` drops them.");
    if (document_has(refunds, "reversal"))
        explain_refunded_run(status, json_object_get(refunds, "reversal"), reader);
}

static int64_t count_held(const json_t *status, const char *reason)
{
    int64_t count = 0;
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(status, "reasons"), i, row)
        if (text_equal(document_text(row, "state"), "held") &&
            text_equal(document_text(row, "reason"), reason))
            count += document_integer(row, "count");
    return count;
}

static void explain_holds(const json_t *status, struct status_reader reader)
{
    int64_t explained = count_held(status, "unapproved");
    tell_count(reader, TONE_WARN, "Held for approval", explained,
               "They wait for `approve`, by another database role than the one that asked.");
    if (document_has(status, "recovery"))
        explained += count_held(status, "restored") + count_held(status, "reread");
    for (enum doubt doubt = 0; doubt < DOUBT_COUNT; doubt++) {
        const struct doubt_kind *kind = doubt_kind(doubt);
        int64_t count = kind->places & DOUBT_IN_LEDGER ? count_held(status, kind->code) : 0;
        if (count > 0)
            status_tell(reader, TONE_WARN,
                        "Held as %s: %s. To go on, %s. `show ID` has the way on for each.",
                        kind->code, output_count(count).text, kind->way_on);
        explained += count;
    }
    int64_t limited = count_held(status, HOLD_ACCOUNT_LIMIT);
    int64_t blocked = count_held(status, HOLD_ACCOUNT_BLOCKED);
    tell_count(reader, TONE_WARN, "Held as " HOLD_ACCOUNT_LIMIT, limited,
               "Your Stripe account is at a limit, or their kind of method is down; the customers "
               "are not at fault. Workers try them again, at most a day apart. Stripe can raise a "
               "limit, and `release --all --only " HOLD_ACCOUNT_LIMIT "` tries them now.");
    tell_count(
        reader, TONE_BAD, "Held as " HOLD_ACCOUNT_BLOCKED, blocked,
        "Stripe does not let your account take them; `show ID` has its words. Cure that with "
        "Stripe, then `release --all --only " HOLD_ACCOUNT_BLOCKED "`.");
    int64_t paused = count_held(status, "run_paused") + count_held(status, "paused");
    tell_count(reader, TONE_WARN, "Held by a pause", paused,
               "They wait for `resume`, with their run or their ids.");
    explained += limited + blocked + paused;
    tell_count(reader, TONE_WARN, "Held", status_count(status, STATE_HELD) - explained,
               "They wait for `release` or `cancel`.");
}

static void explain_differences(const json_t *status, struct status_reader reader)
{
    size_t i;
    json_t *difference;
    json_array_foreach (json_object_get(status, "differences"), i, difference)
        status_tell(reader, TONE_WARN, "%s", document_text(difference, "text"));
}

void status_explain(const json_t *status, struct status_reader reader)
{
    bool of_run = document_text(status, "run") != NULL;
    int64_t under_way = status_count(status, STATE_QUEUED) + status_count(status, STATE_SENDING);
    explain_verdict(status, reader);
    status_explain_recovery(status, reader);
    explain_pauses(status, reader);
    tell_count(reader, TONE_BAD, "Mismatches with Stripe", document_integer(status, "mismatches"),
               "See `reconcile`.");
    tell_count(reader, TONE_BAD, "Unknown", status_count(status, STATE_UNKNOWN),
               "Money may have moved. Workers keep asking Stripe; `resolve` decides by hand.");
    explain_holds(status, reader);
    int64_t awaiting = status_count_awaiting_customer(status);
    tell_count(reader, TONE_WARN, "Waiting for the customer", awaiting,
               "Each waits for its customer to confirm it, and nobody has told them. Ask them to, "
               "or `retry`, `close` or `cancel` it; `export --state processing` lists them.");
    tell_count(reader, TONE_WARN, "Dead letters", document_integer(status, "dead_letters"),
               "See `dead-letters list`.");
    explain_rejections(status, reader);
    explain_reversals(status, reader);
    explain_refunds(status, reader);
    explain_differences(status, reader);
    if (of_run) {
        explain_books(status, reader);
        tell_count(reader, TONE_BUSY, "Under way", under_way, "They are queued or being sent.");
        tell_count(reader, TONE_BUSY, "Processing",
                   status_count(status, STATE_PROCESSING) - awaiting,
                   "Stripe has not settled them yet.");
        tell_count(reader, TONE_WARN, "Dead letters that name no run",
                   document_integer(status, "dead_letters_without_run"),
                   "Some may belong to this one; see `dead-letters list`.");
    }
    if (text_equal(document_text(json_object_get(status, "charging"), "state"), "no_worker"))
        status_tell(reader, TONE_WARN, "There is work and no worker; start `chargeonce run`.");
    if (document_text(status, "lag_error"))
        status_tell(reader, TONE_PLAIN, "No lag from Kafka: %s",
                    document_text(status, "lag_error"));
}
