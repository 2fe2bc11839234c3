/* An operator's commands, each behind its guards. This operator never overrules a payment that
 * Stripe may still complete, which is the one case that the promises leave open. */
#include <string.h>

#include "tests/sim/world.h"

static void move(struct world *world, struct order *payment, struct row row, enum state state,
                 const char *command)
{
    world_trace(world, "operator: %s %s", command, payment->id);
    row.state = state;
    row.checks = 0;
    row.due_at_ms = 0;
    text_copy(row.reason, sizeof row.reason, command);
    ledger_write(world, payment, row, NULL);
}

static bool is_in(const struct order *payment, enum state state)
{
    return payment->row.version > 0 && payment->row.state == state;
}

static void release(struct world *world, struct order *payment)
{
    if (!is_in(payment, STATE_HELD))
        return;
    struct row row = payment->row;
    row.released_at_ms = world->now_ms;
    row.cap_waived = true;
    move(world, payment, row, STATE_QUEUED, "release");
}

static void cancel(struct world *world, struct order *payment)
{
    if (payment->row.version > 0 && !is_in(payment, STATE_HELD) && !is_in(payment, STATE_QUEUED))
        return;
    payment->cancel_asked = true;
    move(world, payment, payment->row, STATE_CANCELED, "cancel");
}

static void retry(struct world *world, struct order *payment)
{
    if (!is_in(payment, STATE_DECLINED) && !is_in(payment, STATE_REJECTED))
        return;
    struct row row = payment->row;
    row.attempt++;
    row.key_sent_at_ms = 0;
    row.request[0] = '\0';
    row.stripe_id[0] = '\0';
    if (world_chance(world, 700))
        text_copy(row.method, sizeof row.method, card_method(CARD_GOOD));
    move(world, payment, row, STATE_QUEUED, "retry");
}

static void resolve_paid(struct world *world, struct order *payment)
{
    const struct stripe_object *money = stripe_money(world, payment);
    if (!is_in(payment, STATE_UNKNOWN) || !money || world->now_ms < money->visible_at_ms ||
        stripe_state(world, money) != STATE_SUCCEEDED)
        return;
    struct row row = payment->row;
    text_copy(row.stripe_id, sizeof row.stripe_id, money->id);
    move(world, payment, row, STATE_SUCCEEDED, "resolve --paid");
}

/* What Stripe has a payment for is left to the resolver. */
static void resolve_unpaid(struct world *world, struct order *payment)
{
    if (!is_in(payment, STATE_UNKNOWN) ||
        world->now_ms < payment->row.last_sent_at_ms + SETTLE_MS ||
        stripe_attempt(world, payment, payment->row.attempt))
        return;
    struct row row = payment->row;
    row.key_sent_at_ms = world->now_ms;
    if (world_chance(world, 250))
        move(world, payment, row, STATE_UNKNOWN, "resolve --resend");
    else
        move(world, payment, payment->row, STATE_REJECTED, "resolve --not-paid");
}

static void toggle_pause(struct world *world)
{
    world_trace(world, "operator: %s", world->paused_at_ms ? "resume" : "pause");
    world->paused_at_ms = world->paused_at_ms ? 0 : world->now_ms;
    world->facts_version++;
    world->pause_cause = "operator";
}

static void toggle_run(struct world *world, int number)
{
    struct run_pause *run = &world->runs[number];
    bool pausing = run->paused_unix_ms == 0;
    run->paused_unix_ms = pausing ? world->now_ms : 0;
    world->facts_version++;
    run->canceled = pausing && world_chance(world, 200);
    world_trace(world, "operator: %s --run %s",
                run->canceled ? "cancel"
                : pausing     ? "pause"
                              : "resume",
                run->run_id);
    for (int i = number; i < world->payment_count; i += RUN_COUNT) {
        struct order *payment = &world->payments[i];
        payment->cancel_asked |= run->canceled;
        if (run->canceled && payment->row.version > 0)
            cancel(world, payment);
        else if (pausing && is_in(payment, STATE_QUEUED))
            move(world, payment, payment->row, STATE_HELD, "run_paused");
        else if (!pausing && strcmp(payment->row.reason, "run_paused") == 0)
            release(world, payment);
    }
}

void operator_act(struct world *world)
{
    static void (*const commands[])(struct world *, struct order *) = {release, retry, resolve_paid,
                                                                       resolve_unpaid, cancel};
    int64_t lot = world_between(world, 0, 9);
    if (lot == 0 || (world->paused_at_ms && lot < 3)) {
        toggle_pause(world);
    } else if (lot == 1) {
        toggle_run(world, (int)world_between(world, 0, RUN_COUNT - 1));
    } else {
        int64_t command = world_between(world, 0, COUNT_OF(commands) - 1);
        for (int i = 0; i < world->payment_count; i++) {
            if (world_chance(world, commands[command] == cancel ? 100 : 500))
                commands[command](world, &world->payments[i]);
        }
    }
}

void operator_tidy(struct world *world)
{
    if (world->paused_at_ms)
        toggle_pause(world);
    for (int i = 0; i < RUN_COUNT; i++) {
        if (world->runs[i].paused_unix_ms)
            toggle_run(world, i);
    }
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        release(world, payment);
        /* What may still be resent is the resolver's to finish. */
        if (world->now_ms > payment->row.key_sent_at_ms + world->workers[0].config.key_window_ms)
            resolve_unpaid(world, payment);
    }
}
