#include <criterion/criterion.h>

#include "core/stripe/match.h"

static struct stripe_match match = {.ledger_name = "eu", .payment_id = "o1", .attempt = 1};

static struct stripe_payment ours(const char *id, enum state state)
{
    struct stripe_payment payment = {
        .ledger_name = "eu", .payment_id = "o1", .attempt = 1, .state = state};
    text_copy(payment.id, sizeof payment.id, id);
    text_copy(payment.reason, sizeof payment.reason, state == STATE_DECLINED ? "lost_card" : "");
    return payment;
}

static void visit(struct stripe_payment payment)
{
    stripe_match_visit(&match, &payment);
}

Test(stripe_match, ledger_id_and_attempt_must_all_agree)
{
    visit((struct stripe_payment){.ledger_name = "us", .payment_id = "o1", .attempt = 1});
    visit((struct stripe_payment){.ledger_name = "eu", .payment_id = "o10", .attempt = 1});
    visit((struct stripe_payment){.ledger_name = "eu", .payment_id = "o1", .attempt = 2});
    cr_expect_not(match.found);
    match.attempt = 0;
    visit((struct stripe_payment){.ledger_name = "eu", .payment_id = "o1", .attempt = 2});
    cr_expect(match.found);
}

Test(stripe_match, the_strongest_state_wins_in_any_order)
{
    static const enum state rising[] = {STATE_DECLINED, STATE_PROCESSING, STATE_SUCCEEDED};
    const struct stripe_match fresh = match;
    for (int order = 0; order < 27; order++) {
        int strongest = 0;
        match = fresh;
        for (int place = 1; place < 27; place *= 3) {
            int rank = order / place % 3;
            strongest = rank > strongest ? rank : strongest;
            visit(ours(state_name(rising[rank]), rising[rank]));
        }
        cr_expect(match.found && match.state == rising[strongest]);
        cr_expect_str_eq(match.stripe_id, state_name(rising[strongest]));
        cr_expect_str_eq(match.reason, strongest == 0 ? "lost_card" : "");
    }
}

Test(stripe_match, only_other_money_is_a_second_success)
{
    struct stripe_payment its_charge = ours("ch_1", STATE_SUCCEEDED);
    text_copy(its_charge.payment_intent, sizeof its_charge.payment_intent, "pi_1");
    visit(its_charge);
    visit(ours("pi_1", STATE_SUCCEEDED));
    visit(ours("pi_1", STATE_SUCCEEDED));
    cr_expect_str_empty(match.second_success);
    visit(ours("pi_2", STATE_SUCCEEDED));
    cr_expect_str_eq(match.stripe_id, "pi_1");
    cr_expect_str_eq(match.second_success, "pi_2");
}
