#include <criterion/criterion.h>
#include <string.h>

#include "core/payment/decision.h"
#include "core/payment/timing.h"

#define IN(state) STATE_BIT(STATE_##state)

static struct run_pause pauses[] = {{"canceled", 1, true}, {"paused", 1, false}};
static const struct facts facts = {.run_pauses = pauses, .run_pause_count = COUNT_OF(pauses)};

static const struct {
    enum verb verb;
    unsigned from;
    const char *reason;
    enum state to;
    bool despite_mismatch;
    bool despite_canceled_run;
} verbs[] = {
    {VERB_PAUSE, IN(QUEUED), NULL, STATE_HELD, true, true},
    {VERB_PAUSE_RUN, IN(QUEUED), NULL, STATE_HELD, true, true},
    {VERB_RESUME, IN(HELD), "paused", STATE_QUEUED, false, false},
    {VERB_RESUME_RUN, IN(HELD), "run_paused", STATE_QUEUED, false, true},
    {VERB_RELEASE, IN(HELD), "too_old", STATE_QUEUED, false, false},
    {VERB_CANCEL, IN(HELD) | IN(QUEUED), NULL, STATE_CANCELED, true, true},
    {VERB_RETRY, IN(DECLINED) | IN(REJECTED), NULL, STATE_QUEUED, false, false},
    {VERB_NOT_PAID, IN(UNKNOWN) | IN(PROCESSING), NULL, STATE_REJECTED, false, true},
    {VERB_RESEND, IN(UNKNOWN), NULL, STATE_UNKNOWN, false, false},
    {VERB_PAID, IN(UNKNOWN), NULL, STATE_SUCCEEDED, true, true},
};

static struct change change;
static struct error objection;

static struct stored_payment payment_in(enum state state, const char *reason)
{
    return (struct stored_payment){"order",
                                   1,
                                   state,
                                   reason,
                                   "paused",
                                   .quiet_ms = SEND_WITHIN_MS,
                                   .has_command = true,
                                   .has_request = true};
}

static bool allows(struct instruction instruction, struct stored_payment payment)
{
    return decision_rule(&instruction, &payment, &facts, &change, &objection);
}

Test(decision, each_verb_takes_its_own_states_and_makes_a_legal_move)
{
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        for (int state = 0; state < STATE_COUNT; state++) {
            struct instruction instruction = {.verb = verbs[i].verb};
            struct stored_payment payment = payment_in(state, verbs[i].reason);
            bool fits = verbs[i].from & STATE_BIT(state);
            cr_assert_eq(allows(instruction, payment), fits, "%zu, %s", i, state_name(state));
            if (!fits)
                continue;
            cr_expect(change.state == verbs[i].to && state_may_move(state, change.state), "%zu", i);
            cr_expect_eq(change.starts_attempt, verbs[i].verb == VERB_RETRY);
            payment.has_mismatch = true;
            cr_expect_eq(allows(instruction, payment), verbs[i].despite_mismatch, "%zu", i);
            payment.has_mismatch = false;
            payment.run_id = "canceled";
            cr_expect_eq(allows(instruction, payment), verbs[i].despite_canceled_run, "%zu", i);
        }
    }
}

Test(decision, only_cancel_takes_an_id_without_a_row)
{
    struct stored_payment unseen = {.id = "order"};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        cr_expect_eq(allows((struct instruction){.verb = verbs[i].verb}, unseen),
                     verbs[i].verb == VERB_CANCEL);
        cr_expect_not(decision_is_met(verbs[i].verb, &unseen));
    }
    cr_expect_not(allows((struct instruction){VERB_CANCEL, .ids_name_customers = true}, unseen));
    cr_expect_not(
        allows((struct instruction){.verb = VERB_CANCEL}, (struct stored_payment){.id = ""}));
}

Test(decision, a_hold_ends_only_for_its_own_reason)
{
    cr_expect_not(
        allows((struct instruction){.verb = VERB_RESUME}, payment_in(STATE_HELD, "cap_day")));
    cr_expect_not(
        allows((struct instruction){.verb = VERB_RESUME_RUN}, payment_in(STATE_HELD, "paused")));
    cr_assert(
        allows((struct instruction){.verb = VERB_RELEASE}, payment_in(STATE_HELD, "cap_day")));
    cr_expect(change.releases && text_equal(change.waived_cap, "cap_day"));
    cr_assert(
        allows((struct instruction){.verb = VERB_RELEASE}, payment_in(STATE_HELD, "too_old")));
    cr_expect(change.releases && !change.waived_cap);
}

Test(decision, silence_counts_only_after_the_settle_time_and_the_longest_send)
{
    static const struct {
        int64_t settle_time_ms, needed_ms;
    } cases[] = {{0, SEND_WITHIN_MS + 5000}, {3600000, 3600000}};
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct instruction instruction = {i % 2 ? VERB_RESEND : VERB_NOT_PAID,
                                          .settle_time_ms = cases[i / 2].settle_time_ms,
                                          .stripe_timeout_ms = 5000};
        struct stored_payment payment = payment_in(STATE_UNKNOWN, NULL);
        payment.quiet_ms = cases[i / 2].needed_ms;
        cr_expect(allows(instruction, payment));
        payment.quiet_ms--;
        cr_expect(!allows(instruction, payment) && strstr(objection.message, "in 1 s"));
    }
}

Test(decision, a_mismatch_proves_any_unpaid_state_wrong)
{
    unsigned paid = IN(SENDING) | IN(PROCESSING) | IN(SUCCEEDED) | IN(IMPORTED);
    for (int state = 0; state < STATE_COUNT; state++)
        cr_expect_eq(allows((struct instruction){VERB_PAID, .closes_mismatch = true},
                            payment_in(state, NULL)),
                     !(paid & STATE_BIT(state)), "%s", state_name(state));
}

Test(decision, a_retry_keeps_replaces_or_drops_the_named_method)
{
    static const char *const cases[][2] = {
        {NULL, "pm_old"}, {"pm_new", "pm_new"}, {"default", NULL}};
    struct stored_payment payment = payment_in(STATE_DECLINED, NULL);
    payment.payment_method = "pm_old";
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(allows((struct instruction){VERB_RETRY, .payment_method = cases[i][0]}, payment));
        cr_expect(text_equal(change.payment_method, cases[i][1]), "%zu", i);
    }
    payment.has_command = false;
    cr_expect_not(allows((struct instruction){.verb = VERB_RETRY}, payment));
}

Test(decision, a_forbidden_card_goes_again_only_by_force)
{
    static const struct {
        struct attempt first;
        const char *named;
        bool goes;
    } cases[] = {
        {{.method = "pm_1", .reason = "insufficient_funds"}, NULL, true},
        {{.method = "pm_1", .advice = "do_not_try_again"}, NULL, false},
        {{.method = "pm_1", .advice = "do_not_try_again"}, "pm_1", false},
        {{.method = "pm_1", .reason = "stolen_card", .advice = "try_again_later"}, NULL, false},
        {{.method = "pm_1", .reason = "authentication_required"}, "default", false},
        {{.method = "pm_2", .reason = "stolen_card"}, "default", true},
        {{.reason = "lost_card"}, "default", false},
        {{.reason = "lost_card"}, "pm_1", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct attempt attempts[] = {cases[i].first, {.method = "pm_3"}};
        struct instruction retry = {VERB_RETRY, .payment_method = cases[i].named};
        cr_expect_eq(decision_allows_card(&retry, "pm_1", attempts, 2, &objection), cases[i].goes,
                     "%zu", i);
        retry.force = true;
        cr_expect(decision_allows_card(&retry, "pm_1", attempts, 2, &objection));
    }
}

Test(decision, a_new_attempt_waits_until_no_earlier_one_can_succeed)
{
    const struct attempt dead = {.state = STATE_DECLINED};
    const struct attempt payable = {.state = STATE_DECLINED, .is_payable = true};
    const struct attempt unconfirmed = {.state = STATE_PROCESSING, .is_payable = true};
    const struct attempt debit = {.state = STATE_PROCESSING};
    const struct attempt completed = {.state = STATE_SUCCEEDED, .is_recorded = true};
    const struct attempt stray = {.state = STATE_SUCCEEDED};
    const struct {
        enum verb verb;
        struct attempt attempts[2];
        enum attempts_step step;
    } cases[] = {
        {VERB_RETRY, {dead, dead}, ATTEMPTS_GO_ON},
        {VERB_RETRY, {dead, payable}, ATTEMPTS_CANCEL},
        {VERB_RETRY, {dead, unconfirmed}, ATTEMPTS_CANCEL},
        {VERB_RETRY, {completed, payable}, ATTEMPTS_CANCEL},
        {VERB_RETRY, {dead, debit}, ATTEMPTS_WAIT},
        {VERB_RETRY, {stray, completed}, ATTEMPTS_PAID},
        {VERB_RETRY, {debit, stray}, ATTEMPTS_MISMATCH},
        {VERB_NOT_PAID, {dead, payable}, ATTEMPTS_GO_ON},
        {VERB_RESEND, {dead, payable}, ATTEMPTS_CANCEL},
        {VERB_RESEND, {dead, debit}, ATTEMPTS_WAIT},
        {VERB_NOT_PAID, {dead, completed}, ATTEMPTS_MISMATCH},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t which = 0;
        cr_expect_eq(decision_after_attempts(cases[i].verb, cases[i].attempts, 2, &which),
                     cases[i].step, "%zu", i);
        cr_expect(cases[i].step == ATTEMPTS_GO_ON || which == 1, "%zu", i);
    }
}
