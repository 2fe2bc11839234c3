/* A worker that freezes with a call in flight, and comes back with Stripe's answer. */
#include "tests/sim/script.h"

/* The other worker takes the row over, and cannot reach Stripe. */
static struct world *freeze_with_a_success_in_hand(void)
{
    struct world *world = script_begin(1);
    const struct order *payment = &world->payments[0];
    struct worker *first = script_add_worker();
    script_publish(0, 0);
    while (!stripe_money(world, payment))
        script_run(1);
    worker_freeze(first, 20 * SECOND_MS);
    world->weather.outage = MISHAP_UNSENT;
    world->weather.outage_until_ms = NEVER;
    script_add_worker();
    script_run(15 * SECOND_MS);
    cr_assert_eq(payment->row.state, STATE_UNKNOWN);
    return world;
}

Test(takeover, a_late_success_is_applied_to_the_row_as_it_is_then)
{
    struct world *world = freeze_with_a_success_in_hand();
    script_run(8 * SECOND_MS);
    cr_expect_eq(world->payments[0].row.state, STATE_SUCCEEDED);
    script_end(1);
}

Test(takeover, a_late_success_against_an_end_state_is_kept_as_a_mismatch)
{
    struct world *world = freeze_with_a_success_in_hand();
    struct order *payment = &world->payments[0];
    struct row row = payment->row;
    row.state = STATE_REJECTED;
    payment->overruled = true;
    ledger_write(world, payment, row, NULL);
    script_run(8 * SECOND_MS);
    cr_expect_eq(payment->row.state, STATE_REJECTED);
    cr_expect_not_null(ledger_mismatch(&payment->row));
    script_end(1);
}

Test(takeover, a_worker_without_a_heartbeat_stops_sending)
{
    struct world *world = script_begin(100);
    world->rate = 10;
    script_publish(0, 99);
    script_add_worker();
    script_run(SECOND_MS);
    world->weather.lane_stalled_until_ms[LANE_BEAT] = NEVER;
    script_run(LEASE_MS + 100);
    int charges = world->object_count;
    script_run(20 * SECOND_MS);
    cr_expect_eq(world->object_count, charges);
    cr_expect_lt(charges, 100);
    script_end(100);
}

Test(polls, of_a_debit_start_narrow_however_long_it_was_in_doubt)
{
    struct world *world = script_begin(1);
    struct order *payment = &world->payments[0];
    payment->card = CARD_DEBIT_GOOD;
    world->customers[0].curse = MISHAP_PROXY_ERROR;
    script_add_worker();
    script_publish(0, 0);
    while (payment->row.checks < 6)
        script_run(SECOND_MS);
    world->customers[0].curse = MISHAP_NONE;
    while (payment->row.state == STATE_UNKNOWN)
        script_run(100);
    cr_expect_eq(payment->row.state, STATE_PROCESSING);
    cr_expect_leq(payment->row.checks, 1);
    script_end(1);
}
