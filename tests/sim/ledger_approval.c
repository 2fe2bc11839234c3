/* What needs a second person's consent, and what has it, by the rules of docs/controls.md. */
#include "core/stripe/kind.h"
#include "tests/sim/world.h"

static bool covers(const struct row *row, int64_t amount)
{
    bool may_be_less = row->kind == stripe_kind(STRIPE_REFUNDS);
    return amount > 0 &&
           (may_be_less ? amount <= row->approved_amount : amount == row->approved_amount);
}

static unsigned caps_to_pass(const struct row *row)
{
    return row->waived & WAIVED_CAPS & ~row->approved_caps;
}

static bool needs_approval(const struct order *payment)
{
    return payment->refund_of || payment->row.run_id;
}

bool ledger_is_held_needlessly(const struct row *row)
{
    return row->state == STATE_HELD && text_equal(row->reason, "unapproved") &&
           covers(row, row->amount) && !caps_to_pass(row);
}

bool ledger_lacks_approval(const struct world *world, const struct order *payment)
{
    const struct row *row = &payment->row;
    return world->tables.needs_approval &&
           ((needs_approval(payment) && !covers(row, row->amount)) || caps_to_pass(row));
}

/* A refund that waits is shown with the most that it can become. */
static int64_t unsent_amount(const struct world *world, const struct order *payment, int run)
{
    const struct row *row = &payment->row;
    if (row->version == 0)
        return payment->is_expected && payment->run == run &&
                       !run_is_canceled(world->tables.runs[run].state)
                   ? workload_amount(payment)
                   : 0;
    if (row->state > STATE_QUEUED || !(needs_approval(payment) || caps_to_pass(row)) ||
        !ledger_is_in_run(world, row, run))
        return 0;
    if (row->amount || !payment->refund_of)
        return row->amount;
    return row->asked == ASKED_REST ? payment->refund_of->row.amount : row->asked;
}

int64_t ledger_awaited_amount(const struct world *world, const struct order *payment, int run,
                              bool only_refunds)
{
    int64_t amount = only_refunds && !payment->refund_of ? 0 : unsent_amount(world, payment, run);
    return !covers(&payment->row, amount) || caps_to_pass(&payment->row) ? amount : 0;
}

bool ledger_differs_from_file(const struct order *payment)
{
    return !payment->refund_of && payment->is_expected && payment->row.amount > 0 &&
           payment->row.amount != workload_amount(payment);
}

static bool has_altered_payment(const struct world *world, const struct transaction *transaction)
{
    for (int i = 0; i < world->payment_count; i++) {
        const struct order *payment = &world->payments[i];
        int64_t amount =
            ledger_awaited_amount(world, payment, transaction->number, transaction->only_refunds);
        if (amount > 0 && ledger_differs_from_file(payment))
            return true;
    }
    return false;
}

void ledger_approve(struct world *world, const struct transaction *transaction)
{
    if (has_altered_payment(world, transaction)) {
        world_trace(world, "ledger: an approval is refused for other terms");
        return;
    }
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        int64_t amount =
            ledger_awaited_amount(world, payment, transaction->number, transaction->only_refunds);
        if (amount == 0)
            continue;
        if (caps_to_pass(&payment->row))
            world_trace(world, "ledger: %s may pass its cap", payment->id);
        payment->row.approved_amount = amount;
        payment->row.approved_caps |= caps_to_pass(&payment->row);
        world_trace(world, "ledger: %s is approved %s", payment->id,
                    payment->row.version == 0 ? "ahead"
                    : payment->refund_of      ? "as a refund"
                                              : "");
    }
    world->facts_changed = true;
}

void ledger_lift_holds(struct world *world, const struct transaction *transaction)
{
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        struct row row = payment->row;
        if (!ledger_is_held_needlessly(&row) ||
            !ledger_is_in_run(world, &row, transaction->number) ||
            (transaction->only_refunds && !payment->refund_of))
            continue;
        world_trace(world, "ledger: the hold of %s is lifted", payment->id);
        bool is_paused = ledger_run_state(world, &row) == RUN_PAUSED;
        row.state = is_paused ? STATE_HELD : STATE_QUEUED;
        row.reason = is_paused ? "run_paused" : NULL;
        ledger_write(world, payment, row, NULL);
    }
}
