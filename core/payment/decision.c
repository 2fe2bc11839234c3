#include "core/payment/decision.h"

#include <inttypes.h>
#include <string.h>

#include "core/payment/answer.h"
#include "core/payment/caution.h"
#include "core/payment/command.h"
#include "core/payment/timing.h"

#define IN(state) STATE_BIT(STATE_##state)
#define UNSENT (IN(HELD) | IN(QUEUED))
#define REFUSED (IN(DECLINED) | IN(REJECTED))
#define ONLY_UNSENT "only a payment that is held or queued can be paused"
#define ONLY_PAUSED "`resume` undoes only `pause ID`; see `release`"
#define ONLY_UNKNOWN "only an unknown payment can be resolved"

static const struct verb_row {
    struct verb_scope scope;
    const char *limit; /* ends the objection to a payment outside the scope */
    struct change change;
    bool minds_mismatch;
    bool minds_canceled_run;
} verbs[] = {
    [VERB_PAUSE] = {{UNSENT, .any_version = true, .with_dropped = true},
                    ONLY_UNSENT,
                    .change = {STATE_HELD, .keeps_state = true, .pause = PAUSE_BEGINS}},
    [VERB_PAUSE_RUN] = {{IN(QUEUED), .any_version = true, .with_refunds = true},
                        ONLY_UNSENT,
                        .change = {STATE_HELD, .reason = "run_paused"}},
    [VERB_RESUME] = {{IN(HELD), .with_dropped = true},
                     ONLY_PAUSED,
                     {STATE_QUEUED, .pause = PAUSE_ENDS},
                     .minds_mismatch = true,
                     .minds_canceled_run = true},
    [VERB_RESUME_RUN] = {{IN(HELD), .reason = "run_paused", .with_refunds = true},
                         "`resume --run` undoes only `pause --run`",
                         {.state = STATE_QUEUED},
                         .minds_mismatch = true},
    [VERB_RELEASE] = {{.states = IN(HELD), .with_refunds = true},
                      "only a held payment can be released",
                      {.state = STATE_QUEUED},
                      .minds_mismatch = true,
                      .minds_canceled_run = true},
    [VERB_CANCEL] = {{UNSENT, .any_version = true, .with_dropped = true, .with_waiting = true},
                     "only a payment that was never sent can be canceled",
                     .change = {.state = STATE_CANCELED}},
    [VERB_RETRY] = {{REFUSED, .with_waiting = true},
                    "only a declined or rejected payment can be retried",
                    {STATE_QUEUED, .starts_attempt = true},
                    .minds_mismatch = true,
                    .minds_canceled_run = true},
    [VERB_NOT_PAID] = {{.states = IN(UNKNOWN)},
                       ONLY_UNKNOWN,
                       {STATE_REJECTED, "not_paid", .detail = "an operator declared it not paid"},
                       .minds_mismatch = true},
    [VERB_RESEND] = {{.states = IN(UNKNOWN)},
                     ONLY_UNKNOWN,
                     {STATE_UNKNOWN, "resend", .renews_key_window = true},
                     .minds_mismatch = true,
                     .minds_canceled_run = true},
    [VERB_PAID] = {{.states = IN(UNKNOWN)}, ONLY_UNKNOWN, .change = {.state = STATE_SUCCEEDED}},
    [VERB_CLOSE] = {{REFUSED | UNSENT, .any_version = true, .only_failed = true,
                     .with_dropped = true, .with_waiting = true},
                    "only a declined or rejected payment can be closed",
                    {.state = STATE_CANCELED},
                    .minds_mismatch = true},
    [VERB_SCHEDULE] = {{IN(DECLINED), .only_unscheduled = true},
                       "only a declined payment can be put on the schedule",
                       {.state = STATE_DECLINED},
                       .minds_mismatch = true,
                       .minds_canceled_run = true},
};

const struct verb_scope *decision_scope(enum verb verb)
{
    return &verbs[verb].scope;
}

/* Only unsent rows qualify. A payment that has failed again since the preview has a new
 * PaymentIntent, which `close` must cancel first. */
unsigned decision_unfenced_states(enum verb verb)
{
    return verbs[verb].scope.any_version ? verbs[verb].scope.states & UNSENT : 0;
}

/* A refund that is closed counts as dealt with, so `refund --run` makes no other in its place. */
static bool is_unclosed_refund(const struct stored_payment *payment)
{
    return id_is_refund(payment->id) && payment->state == STATE_CANCELED &&
           !text_equal(payment->reason, "paid_elsewhere") &&
           !text_equal(payment->reason, "written_off");
}

bool decision_is_met(enum verb verb, const struct stored_payment *payment)
{
    if (payment->version == 0)
        return false;
    bool is_canceled =
        payment->state == STATE_CANCELED && !state_is_dropped(payment->state, payment->reason);
    switch (verb) {
    case VERB_PAUSE:
        return payment->is_paused;
    case VERB_PAUSE_RUN:
        return payment->state == STATE_HELD;
    case VERB_CANCEL:
        return is_canceled;
    case VERB_CLOSE:
        return is_canceled && !is_unclosed_refund(payment);
    default:
        return false;
    }
}

bool decision_awaits_customer(const struct stored_payment *payment)
{
    return !id_is_refund(payment->id) && payment->stripe_id &&
           state_awaits_customer(payment->state, payment->reason);
}

/* A worker records this when `cancel` is cut off between Stripe and the ledger. */
static bool is_canceled_at_stripe(const struct stored_payment *payment)
{
    return !id_is_refund(payment->id) && payment->state == STATE_DECLINED &&
           text_equal(payment->reason, "canceled");
}

bool decision_asks_stripe(enum verb verb, const struct stored_payment *payment)
{
    if (verb == VERB_CANCEL)
        return decision_awaits_customer(payment) || is_canceled_at_stripe(payment);
    if (verb == VERB_CLOSE)
        return payment->state != STATE_CANCELED;
    return verb == VERB_RETRY || verb == VERB_NOT_PAID || verb == VERB_RESEND || verb == VERB_PAID;
}

bool decision_awaits_approval(enum verb verb, const struct stored_payment *payment)
{
    return verb == VERB_RELEASE && payment->state == STATE_HELD && payment->lacks_approval;
}

/* `cancel` may name a payment whose command has not arrived. An id that no command can have is
 * refused, because its cancel would stop nothing. */
static bool allows_unseen(const struct instruction *instruction, const char *id,
                          struct error *objection)
{
    if (instruction->verb != VERB_CANCEL)
        return error_set(objection, "the ledger has no payment with this id");
    if (id_is_refund(id))
        id += strlen(REFUND_ID_PREFIX);
    else if (instruction->ids_name_customers)
        return strchr(id, '|') ||
               error_set(objection, "with --id-scope customer, write an id as CUSTOMER|ORDER");
    return (id[0] && strlen(id) <= COMMAND_ID_BYTES_MAX) ||
           error_set(objection, "an id has 1 to 255 bytes");
}

static bool is_paid_by_other_charge(const struct instruction *instruction,
                                    const struct stored_payment *payment)
{
    return text_equal(payment->reason, HOLD_MAYBE_PAID) &&
           text_equal(instruction->closes_as, "paid_elsewhere");
}

/* One charge pays for one payment, and only a person can tell for which of several. */
static bool has_own_charge(const struct stored_payment *payment, struct error *objection)
{
    if (payment->other_charges == 0)
        return error_set(objection, "no charge is left that may have paid it; `release` it, "
                                    "or `cancel` it if it was paid in another way");
    return payment->held_alike <= payment->other_charges ||
           error_set(objection,
                     "it is one of %" PRId64 " equal payments, and only %" PRId64
                     " can have been paid; `close` what was paid by its id, and `release` the rest",
                     payment->held_alike, payment->other_charges);
}

static bool allows_state(const struct instruction *instruction,
                         const struct stored_payment *payment, struct error *objection)
{
    const struct verb_row *row = &verbs[instruction->verb];
    unsigned states = row->scope.states;
    const char *limit = row->limit;
    if (instruction->verb == VERB_NOT_PAID) /* if Stripe has lost it */
        states |= IN(PROCESSING);
    if (row->scope.only_failed && payment->attempt > 1)
        limit = "this comes too late: a retry was sent";
    else if (row->scope.only_failed && !is_paid_by_other_charge(instruction, payment))
        states &= ~UNSENT;
    if (instruction->verb == VERB_CANCEL && (REFUSED & STATE_BIT(payment->state)))
        limit = "only a payment that was never sent can be canceled; `close` ends one that has "
                "failed, and its retries";
    if (instruction->closes_mismatch) {
        states |= UNSENT | REFUSED | IN(CANCELED);
        limit = "this would be a second charge; refund it, and use --close-mismatch";
    }
    if ((row->scope.with_dropped && state_is_dropped(payment->state, payment->reason)) ||
        (instruction->verb == VERB_CLOSE && is_unclosed_refund(payment)))
        states |= IN(CANCELED);
    /* The schedule takes away no payment that a customer may be about to make. */
    if (row->scope.with_waiting && !instruction->is_scheduled && decision_awaits_customer(payment))
        states |= IN(PROCESSING);
    if (instruction->verb == VERB_CANCEL && is_canceled_at_stripe(payment))
        states |= IN(DECLINED);
    if ((states & STATE_BIT(payment->state)) &&
        (instruction->verb != VERB_RESUME || payment->is_paused) &&
        (!row->scope.reason || text_equal(row->scope.reason, payment->reason)))
        return true;
    if (payment->reason && payment->state != STATE_IMPORTED)
        return error_set(objection, "it is %s (%s), and %s", state_name(payment->state),
                         payment->reason, limit);
    return error_set(objection, "it is %s, and %s", state_name(payment->state), limit);
}

static bool is_settled(const struct instruction *instruction, const struct stored_payment *payment,
                       struct error *objection)
{
    int64_t wait_ms =
        max_i64(instruction->settle_time_ms, SEND_WITHIN_MS + instruction->stripe_timeout_ms) -
        payment->quiet_ms;
    return wait_ms <= 0 ||
           error_set(objection,
                     "it is %s, and its last send may still charge; try again in %" PRId64
                     " s, when --settle-time and the send's own time limit have passed",
                     state_name(payment->state), (wait_ms + 999) / 1000);
}

static bool knows_command(const struct stored_payment *payment, struct error *objection)
{
    return payment->has_command ||
           error_set(objection,
                     "it was %s, so its payment method is not known; publish its command "
                     "again, which charges nothing, and retry once a worker has read it",
                     payment->was_imported ? "imported" : "rebuilt from Stripe");
}

static bool is_doubt(const char *reason)
{
    return text_equal(reason, HOLD_METHOD_RULED_OUT) || text_equal(reason, HOLD_MAYBE_PAID) ||
           text_equal(reason, HOLD_REVERSED_BEFORE);
}

static bool is_loss(const char *reason)
{
    return text_equal(reason, "restored") || text_equal(reason, "reread");
}

/* Whether a worker would hold the payment for that reason again, unless it is waived. */
static bool is_cap(const char *reason)
{
    return reason && strncmp(reason, "cap_", strlen("cap_")) == 0;
}

/* Fills in the parts of the change that differ from verb to verb. */
static bool complete_change(const struct instruction *instruction,
                            const struct stored_payment *payment, struct change *change,
                            struct error *objection)
{
    bool is_held_by_pause = text_equal(payment->reason, "paused");
    switch (instruction->verb) {
    case VERB_RESUME:
        if (!is_held_by_pause)
            *change = (struct change){payment->state, .keeps_state = true, .pause = PAUSE_ENDS};
        return true;
    case VERB_RELEASE:
        /* A release of a whole run or ledger ends only the reason that its preview showed, so a
         * person's pause behind that reason stays. */
        if (is_held_by_pause || instruction->names_rows)
            change->pause = PAUSE_ENDS;
        /* So does the pause of a run behind a loss of writes, which has hidden it. */
        change->releases = instruction->names_rows || !is_loss(payment->reason);
        if (is_doubt(payment->reason) || is_cap(payment->reason))
            change->waived_cap = payment->reason;
        /* A canary, or a release that is meant for a cap, must not accept a doubt in passing. */
        return !is_doubt(payment->reason) || instruction->names_rows || instruction->names_reason ||
               error_set(objection,
                         "it is held on a doubt; release it by its id, or with --only %s",
                         payment->reason);
    case VERB_CANCEL:
        if (decision_asks_stripe(VERB_CANCEL, payment))
            change->reason = "withdrawn";
        return true;
    case VERB_RETRY:
        if (!text_equal(instruction->payment_method, "default"))
            change->payment_method =
                instruction->payment_method ? instruction->payment_method : payment->payment_method;
        if (instruction->force)
            change->waived_cap = HOLD_METHOD_RULED_OUT;
        if (instruction->is_scheduled && !payment->is_due && !payment->has_new_default)
            return error_set(objection, "the schedule has no retry due for it");
        return knows_command(payment, objection);
    case VERB_SCHEDULE:
        return knows_command(payment, objection);
    case VERB_CLOSE:
        change->reason = instruction->closes_as;
        if (is_paid_by_other_charge(instruction, payment))
            return has_own_charge(payment, objection);
        return !payment->replacement || !text_equal(change->reason, "paid_elsewhere") ||
               error_set(objection,
                         "refund %s was asked for since and is not sent yet, so the customer would "
                         "get the money twice; `cancel` that first",
                         payment->replacement);
    case VERB_RESEND:
        if (text_equal(payment->reason, CODE_APPROVAL_REQUIRED))
            return error_set(objection,
                             "it waits for approval at Stripe, and a second request could "
                             "be approved too; if it was denied, use --not-paid");
        if (!payment->has_request)
            return error_set(objection,
                             "the ledger lacks its request; use --not-paid, and then `retry`");
        return is_settled(instruction, payment, objection);
    case VERB_NOT_PAID:
        return is_settled(instruction, payment, objection);
    case VERB_PAID:
        change->stripe_id = instruction->stripe_id;
        return true;
    default:
        return true;
    }
}

static bool allows_refund(enum verb verb, const struct stored_payment *refund,
                          struct error *objection)
{
    if (verb == VERB_RETRY || verb == VERB_SCHEDULE)
        return error_set(objection, "a refund is tried once; ask again with a new --refund-id");
    return verb != VERB_RELEASE || !text_equal(refund->reason, "awaits_payment") ||
           error_set(
               objection,
               "it waits for its payment, or for another refund of it, and then goes by itself");
}

bool decision_rule(const struct instruction *instruction, const struct stored_payment *payment,
                   const struct facts *facts, struct change *change, struct error *objection)
{
    const struct verb_row *row = &verbs[instruction->verb];
    *change = row->change;
    if (payment->version == 0)
        return allows_unseen(instruction, payment->id, objection);
    if (!allows_state(instruction, payment, objection))
        return false;

    if (id_is_refund(payment->id) && !allows_refund(instruction->verb, payment, objection))
        return false;
    if (row->minds_canceled_run && !id_is_refund(payment->id) &&
        run_is_canceled(facts_run_state(facts, payment->run_id)))
        return error_set(objection, "its run is canceled");
    if (row->minds_mismatch && payment->has_mismatch)
        return error_set(objection, "it has an open mismatch; settle that with `resolve` first");
    if (decision_awaits_approval(instruction->verb, payment))
        return error_set(objection, DECISION_UNAPPROVED);
    change->ends_wait = row->scope.with_waiting && decision_awaits_customer(payment);
    return complete_change(instruction, payment, change, objection);
}

bool decision_passes_cap(const struct change *change)
{
    return is_cap(change->waived_cap);
}

bool decision_leaves_held(const struct stored_payment *payment, const struct change *change)
{
    return change->pause == PAUSE_ENDS ? change->keeps_state
                                       : payment->is_paused && change->state == STATE_QUEUED;
}

static bool is_outdated(const struct attempt *attempt)
{
    return attempt->is_method_renewed && !decline_outlasts_renewal(attempt->reason);
}

static const char *prohibition(const struct attempt *attempt)
{
    return is_outdated(attempt) ? NULL : decline_prohibition(attempt->reason, attempt->advice);
}

void attempt_note_answer(struct attempt *attempt, const char *method, const char *reason,
                         const char *advice)
{
    if (!attempt->method[0])
        text_copy(attempt->method, sizeof attempt->method, method);
    if (!prohibition(attempt)) {
        text_copy(attempt->reason, sizeof attempt->reason, reason);
        text_copy(attempt->advice, sizeof attempt->advice, advice);
    }
}

/* The most declines of one card that a payment may have had, for another try to be allowed. */
static const struct limit {
    int declines;
    int days;
    bool of_debits;
    const char *code; /* NULL: any */
} limits[] = {
    {.declines = 9, .days = 1},                      /* Mastercard: 10 tries a day */
    {.declines = 14, .days = 30},                    /* Visa: 15 a month */
    {.declines = 2, .days = 180, .of_debits = true}, /* a debit is presented three times */
    {.declines = 0, .days = 1, .code = "card_decline_rate_limit_exceeded"},
};

/* The attempts of a payment, and the card that a retry would use. NULL stands for every card. */
struct card {
    const struct instruction *instruction;
    const char *method;
    const struct attempt *attempts;
    size_t count;
};

/* An attempt whose card is not known may have used any card, except one that a person names as
 * new. */
static bool may_have_used(const struct card *card, const struct attempt *attempt)
{
    if (!card->method)
        return true;
    return attempt->method[0] ? text_equal(attempt->method, card->method)
                              : !text_equal(card->method, card->instruction->payment_method);
}

static bool keeps_limit(const struct card *card, const struct limit *limit, struct error *objection)
{
    int declines = 0;
    for (size_t i = 0; i < card->count; i++) {
        const struct attempt *attempt = &card->attempts[i];
        declines += attempt->was_declined && attempt->age_ms < limit->days * MS_PER_DAY &&
                    !is_outdated(attempt) && !decline_account_hold(attempt->reason) &&
                    may_have_used(card, attempt) && (attempt->was_debit || !limit->of_debits) &&
                    (!limit->code || text_equal(attempt->reason, limit->code));
    }
    return declines <= limit->declines ||
           error_set(objection,
                     "the networks allow no more tries of this payment method (%d %s within %dd)",
                     declines, limit->code ? limit->code : "declines", limit->days);
}

static bool is_allowed(const struct card *card, struct error *objection)
{
    for (size_t i = 0; i < card->count; i++) {
        const char *code = prohibition(&card->attempts[i]);
        if (code && may_have_used(card, &card->attempts[i]))
            return error_set(objection, "the bank forbids another try of this card (%s)", code);
        /* The schedule's retry is queued instead, and a worker holds it until the day has passed.
         */
        if (card->attempts[i].is_at_daily_count && !card->instruction->is_scheduled &&
            may_have_used(card, &card->attempts[i]))
            return error_set(objection,
                             "the networks allow no more tries of this payment method (%d declines "
                             "within 1d)",
                             DECLINES_PER_DAY);
    }
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (!keeps_limit(card, &limits[i], objection))
            return false;
    }
    return true;
}

bool decision_minds_card(const struct instruction *instruction, const struct attempt *attempts,
                         size_t count)
{
    struct error ignored;
    return instruction->is_scheduled ||
           !decision_allows_card(instruction, NULL, attempts, count, &ignored);
}

bool decision_allows_card(const struct instruction *instruction, const char *method,
                          const struct attempt *attempts, size_t count, struct error *objection)
{
    bool is_missing = text_equal(method, "");
    if (instruction->force ||
        (!is_missing &&
         is_allowed(&(struct card){instruction, method, attempts, count}, objection)))
        return true;
    return error_set(objection, "%s%s",
                     is_missing ? "the customer has no default payment method" : objection->message,
                     instruction->is_scheduled
                         ? ""
                         : "; name a new one with --payment-method, or insist with --force");
}

bool decision_repeats_card(const struct instruction *instruction,
                           const struct stored_payment *payment, const char *method)
{
    bool is_new = payment->used_method ? !text_equal(method, payment->used_method)
                                       : payment->state == STATE_REJECTED;
    return instruction->is_scheduled && !is_new;
}

bool decision_schedules_card(const struct instruction *instruction,
                             const struct stored_payment *payment, const char *method,
                             struct error *objection)
{
    return !decision_repeats_card(instruction, payment, method) || payment->is_method_renewed ||
           (payment->is_due && decline_is_soft(payment->reason, payment->advice)) ||
           error_set(objection, "the payment method is the one that failed");
}

int64_t decision_card_waits_until(const struct charge_outcome *outcome, int64_t now_s,
                                  struct error *objection)
{
    if (outcome->is_method_renewed && !decline_outlasts_renewal(outcome->reason) &&
        !decline_network_stops(outcome->network_advice))
        return now_s;
    const char *code = decline_prohibition(outcome->reason, outcome->advice);
    int64_t wait_s = decline_network_wait_s(outcome->network_advice);
    if (outcome->is_blocked)
        error_format(objection, "Stripe has blocked this card (%s)", outcome->reason);
    else if (code || wait_s == WAIT_FOR_EVER)
        error_format(objection, "the bank forbids another try of this card (%s%s)",
                     code ? "" : "network advice ", code ? code : outcome->network_advice);
    else if (wait_s == 0)
        return now_s;
    else
        error_format(objection, "the card's network asks for a wait of %" PRId64 " h",
                     wait_s / 3600);
    return outcome->is_blocked || code || wait_s == WAIT_FOR_EVER
               ? WAIT_FOR_EVER
               : min_i64(outcome->created_s, now_s) + wait_s;
}

struct change decision_hold_attempt(struct change retry, const char *detail)
{
    retry.state = STATE_HELD;
    retry.reason = HOLD_MAYBE_PAID;
    retry.detail = detail;
    return retry;
}

static enum attempts_step step_for(enum verb verb, const struct attempt *attempt)
{
    bool ends_attempts = verb == VERB_RETRY || verb == VERB_CLOSE || verb == VERB_CANCEL;
    if (attempt->state == STATE_SUCCEEDED)
        return ends_attempts && attempt->is_recorded ? ATTEMPTS_PAID : ATTEMPTS_MISMATCH;
    if (verb == VERB_RESEND && attempt->state == STATE_DECLINED && !attempt->is_recorded)
        return ATTEMPTS_ANSWERED;
    if (attempt->is_payable && verb != VERB_NOT_PAID)
        return ATTEMPTS_CANCEL;
    return attempt->state == STATE_PROCESSING ? ATTEMPTS_WAIT : ATTEMPTS_GO_ON;
}

enum attempts_step decision_after_attempts(enum verb verb, const struct attempt *attempts,
                                           size_t count, size_t *which)
{
    /* Canceling comes first: even when one attempt has succeeded, the customer must not be able to
     * pay another. */
    static const enum attempts_step order[] = {ATTEMPTS_CANCEL, ATTEMPTS_PAID, ATTEMPTS_MISMATCH,
                                               ATTEMPTS_WAIT, ATTEMPTS_ANSWERED};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        for (*which = 0; *which < count; ++*which) {
            if (step_for(verb, &attempts[*which]) == order[i])
                return order[i];
        }
    }
    return ATTEMPTS_GO_ON;
}
