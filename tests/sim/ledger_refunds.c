/* What chargeonce.wake_refunds and judge_refund do. These books never hear of the dashboard. */
#include <inttypes.h>

#include "tests/sim/world.h"

struct verdict {
    enum state state;
    const char *reason;
    int64_t amount;
};

bool ledger_refund_waits(const struct row *row)
{
    return text_equal(row->reason, "awaits_payment");
}

static struct verdict judge_amount(const struct world *world, const struct order *refund)
{
    int64_t left = refund->refund_of->row.amount;
    bool is_any_open = false;
    for (const struct order *other = world->payments;
         other < world->payments + world->payment_count; other++) {
        if (other->refund_of != refund->refund_of || other->row.state > STATE_SUCCEEDED)
            continue;
        left -= other->row.amount;
        is_any_open |= other->row.amount > 0 && other->row.state <= STATE_UNKNOWN;
    }
    if (is_any_open && refund->asked == 0)
        return (struct verdict){STATE_HELD, .reason = "awaits_payment"};
    if (left <= 0 || refund->asked > left)
        return (struct verdict){STATE_REJECTED, .reason = "more_than_left"};
    return (struct verdict){refund->row.then_hold ? STATE_HELD : STATE_QUEUED,
                            refund->row.then_hold, refund->asked ? refund->asked : left};
}

static struct verdict judge(const struct world *world, const struct order *refund)
{
    const struct row *paid = &refund->refund_of->row;
    if (state_is_open(paid->state) || ledger_retry_at(world, paid) != NEVER)
        return (struct verdict){STATE_HELD, .reason = "awaits_payment"};
    if (paid->state != STATE_SUCCEEDED)
        return (struct verdict){STATE_CANCELED, .reason = "payment_not_paid"};
    return judge_amount(world, refund);
}

static bool is_ready(const struct world *world, const struct order *order)
{
    return ledger_refund_waits(&order->row) &&
           !text_equal(judge(world, order).reason, "awaits_payment");
}

bool ledger_has_ready_refunds(const struct world *world)
{
    for (int i = 0; i < world->payment_count; i++) {
        if (is_ready(world, &world->payments[i]))
            return true;
    }
    return false;
}

void ledger_set_refund_amount(struct world *world, const struct order *refund, struct row *row,
                              int64_t amount)
{
    row->amount = amount;
    row->request = NULL;
    row->key = world_format(world, "kr_%d_%" PRId64, refund->number, amount);
}

void ledger_wake_refunds(struct world *world)
{
    for (struct order *refund = world->payments; refund < world->payments + world->payment_count;
         refund++) {
        if (!is_ready(world, refund))
            continue;
        struct verdict verdict = judge(world, refund);
        struct row row = refund->row;
        row.state = verdict.state;
        row.reason = verdict.reason;
        row.paid_id = refund->refund_of->row.stripe_id;
        ledger_set_refund_amount(world, refund, &row, verdict.amount);
        ledger_write(world, refund, row, NULL);
    }
}
