#include "io/app/decide/earlier.h"

#include <stdlib.h>

#include "core/stripe/cancel.h"
#include "io/ledger/attempts.h"
#include "io/ledger/facts.h"

struct findings {
    struct decider *decider;
    const struct stored_payment *payment;
    struct attempts attempts;
    /* Successes of the same amount that carry no ledger's mark, as array parameters: each one's id,
     * and its PaymentIntent's if it has one. */
    struct buffer lookalikes;
    struct buffer intents;
    char default_method[256];
};

static void note_attempt(struct attempt *attempt, const struct stripe_payment *found)
{
    attempt->state = found->state;
    attempt->is_payable = stripe_is_payable(found);
    attempt_note_answer(attempt, found->method, found->reason, found->advice);
}

static void visit(void *context, const struct stripe_payment *found)
{
    struct findings *findings = context;
    const struct stored_payment *payment = findings->payment;
    /* A PaymentIntent's Charge inherits its metadata, and is the same money. */
    if (!found->payment_intent[0] && text_equal(found->payment_id, payment->id) &&
        text_equal(found->ledger_name, findings->decider->settings->ledger_name))
        note_attempt(attempts_entry(&findings->attempts, found->id), found);
    if (found->state == STATE_SUCCEEDED && !found->payment_id[0] &&
        found->amount == payment->amount && text_equal(found->currency, payment->currency)) {
        db_array_add(&findings->lookalikes, found->id);
        db_array_add(&findings->intents,
                     found->payment_intent[0] ? found->payment_intent : found->id);
    }
}

static bool look_up(void *context, struct stripe_listing listing, struct error *error)
{
    struct findings *findings = context;
    struct stripe_page page = {.visit = visit, .context = findings};
    return stripe_client_list(findings->decider->stripe, listing, &page, NULL, error) ||
           error_set(error, "cannot rule out a charge, as the look-up failed: %s", error->message);
}

static bool has_any(const struct attempts *attempts, bool (*test)(const struct attempt *attempt))
{
    for (size_t i = 0; i < attempts->count; i++) {
        if (test(&attempts->items[i]))
            return true;
    }
    return false;
}

static bool has_succeeded(const struct attempt *attempt)
{
    return attempt->state == STATE_SUCCEEDED;
}

static enum check read_default_method(struct findings *findings, struct error *why)
{
    enum stripe_api api = text_equal(findings->payment->endpoint, stripe_api_name(STRIPE_CHARGES))
                              ? STRIPE_CHARGES
                              : STRIPE_PAYMENT_INTENTS;
    char *path = stripe_customer_path(findings->payment->customer_id);
    struct stripe_reply reply = stripe_client_get(findings->decider->stripe, path);
    free(path);
    enum reply_kind kind = stripe_customer_read(&reply, api, findings->default_method, why);
    if (kind != REPLY_OK && kind != REPLY_MISSING) {
        error_format(why, "cannot read the customer's default card: %s", why->message);
        return CHECK_FAILED;
    }
    if (findings->default_method[0])
        return CHECK_PASSED;
    error_format(why, "the bank forbids its earlier card, and the customer has no default; name a "
                      "new one with --payment-method");
    return CHECK_REFUSED;
}

/* A default that was checked is pinned, since the customer may change it before a worker sends. */
static enum check check_card(struct findings *findings, struct change *change, struct error *why)
{
    const struct instruction *instruction = &findings->decider->instruction;
    const struct attempts *attempts = &findings->attempts;
    if (instruction->force || !has_any(attempts, decision_forbids_card))
        return CHECK_PASSED;
    const char *method = change->payment_method;
    if (!method) {
        enum check check = read_default_method(findings, why);
        if (check != CHECK_PASSED)
            return check;
        method = change->used_method = findings->default_method;
    }
    return decision_allows_card(instruction, method, attempts->items, attempts->count, why)
               ? CHECK_PASSED
               : CHECK_REFUSED;
}

/* An intent that Stripe does not have cannot succeed. */
static bool cancel(struct stripe_client *stripe, struct attempt *attempt, struct error *why)
{
    struct stripe_payment intent;
    enum reply_kind kind = stripe_client_cancel(stripe, attempt->stripe_id, &intent, why);
    if (kind != REPLY_OK && kind != REPLY_MISSING)
        return error_set(why, "cannot cancel %s, which the customer could still pay: %s",
                         attempt->stripe_id, why->message);
    attempt->is_payable = false;
    attempt->state = kind == REPLY_OK ? intent.state : STATE_DECLINED;
    return true;
}

/* `counted` is the success that the payment gets, or NULL. */
static bool open_mismatches(struct findings *findings, const struct attempt *counted,
                            struct error *error)
{
    PGconn *db = findings->decider->db;
    const struct stored_payment *payment = findings->payment;
    bool has_opened = false;
    for (size_t i = 0; i < findings->attempts.count && !state_is_open(payment->state); i++) {
        const struct attempt *attempt = &findings->attempts.items[i];
        if (attempt == counted || !has_succeeded(attempt))
            continue;
        if (!mismatch_open(db, payment->id, payment->state, attempt->stripe_id, error))
            return false;
        has_opened = true;
    }
    return !has_opened || facts_await_workers(db, error);
}

static enum check rule_out_money(struct findings *findings, json_t *changes, struct error *why)
{
    struct decider *decider = findings->decider;
    struct attempts *attempts = &findings->attempts;
    size_t which = 0;
    enum attempts_step step;
    while ((step = decision_after_attempts(decider->instruction.verb, attempts->items,
                                           attempts->count, &which)) == ATTEMPTS_CANCEL) {
        if (!cancel(decider->stripe, &attempts->items[which], why))
            return CHECK_FAILED;
    }
    if (step == ATTEMPTS_GO_ON)
        return CHECK_PASSED;
    const struct attempt *attempt = &attempts->items[which];
    const char *stripe_id = attempt->stripe_id;
    if (!open_mismatches(findings, step == ATTEMPTS_PAID ? attempt : NULL, why))
        return CHECK_FAILED;
    if (step == ATTEMPTS_PAID) {
        selection_add_change(changes, findings->payment,
                             &(struct change){STATE_SUCCEEDED, .stripe_id = stripe_id});
        error_format(why, "the customer has paid %s, so it is recorded as succeeded", stripe_id);
    } else if (step == ATTEMPTS_MISMATCH) {
        error_format(why, "Stripe has charged it; record that with `resolve --paid %s`", stripe_id);
    } else {
        error_format(why, "Stripe is still processing %s for it", stripe_id);
    }
    return CHECK_REFUSED;
}

/* An earlier system's charge cannot be matched, so only a person can tell, payment by payment. */
static enum check check_lookalikes(struct findings *findings, struct error *why)
{
    struct decider *decider = findings->decider;
    char *charges = NULL;
    if (!attempts_find_unexplained(decider->db, &findings->lookalikes, &findings->intents, &charges,
                                   why))
        return CHECK_FAILED;
    bool passes =
        !charges || decider->listener->are_unrelated(decider, findings->payment->id, charges, why);
    free(charges);
    return passes ? CHECK_PASSED : CHECK_REFUSED;
}

static enum check check_lost(struct findings *findings, struct error *why)
{
    const char *stripe_id = findings->payment->stripe_id;
    struct stripe_payment found;
    enum reply_kind kind = stripe_client_read(findings->decider->stripe, stripe_id, &found, why);
    if (kind == REPLY_MISSING)
        return CHECK_PASSED;
    if (kind != REPLY_OK) {
        error_format(why, "cannot read %s: %s", stripe_id, why->message);
        return CHECK_FAILED;
    }
    error_format(why, "it is processing, and Stripe has %s (%s), which workers follow", stripe_id,
                 found.status);
    return CHECK_REFUSED;
}

static enum check check_attempts(struct findings *findings, struct change *change, json_t *changes,
                                 struct error *why)
{
    PGconn *db = findings->decider->db;
    const struct stored_payment *payment = findings->payment;
    if (payment->state == STATE_PROCESSING && payment->stripe_id)
        return check_lost(findings, why);
    if (!attempts_read_failed(db, payment->id, &findings->attempts, why) ||
        !attempts_visit_listings(db, payment->id, look_up, findings, why))
        return CHECK_FAILED;
    /* The card comes first, so that a retry which it stops leaves the customer a way to pay. */
    enum check check = CHECK_PASSED;
    if (change->starts_attempt && !has_any(&findings->attempts, has_succeeded))
        check = check_card(findings, change, why);
    if (check == CHECK_PASSED)
        check = rule_out_money(findings, changes, why);
    if (check == CHECK_PASSED && payment->state == STATE_UNKNOWN && findings->lookalikes.data)
        check = check_lookalikes(findings, why);
    return check;
}

enum check earlier_check(struct decider *decider, const struct stored_payment *payment,
                         struct change change, json_t *changes, struct error *why)
{
    struct findings findings = {.decider = decider, .payment = payment};
    enum check check = check_attempts(&findings, &change, changes, why);
    if (check == CHECK_PASSED)
        selection_add_change(changes, payment, &change);
    free(findings.attempts.items);
    buffer_free(&findings.lookalikes);
    buffer_free(&findings.intents);
    return check;
}
