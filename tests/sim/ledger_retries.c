/* What migrations/0017_retries.sql and io/ledger/sql/retries_*.sql do. */
#include "core/payment/decline.h"
#include "tests/sim/world.h"

static bool has_failed(const struct row *row)
{
    return row->state == STATE_DECLINED || row->state == STATE_REJECTED;
}

bool ledger_plan_retry(const struct world *world, struct row *row)
{
    bool is_collectable =
        row->state == STATE_DECLINED || text_equal(row->reason, "no_payment_method");
    if (!world->tables.has_schedule || !has_failed(row) || !is_collectable || !row->key)
        return false;
    struct retry *retry = &row->retry;
    bool is_soft = decline_is_soft(row->reason, row->advice);
    int64_t read_at_ms = row->last_sent_at_ms ? row->last_sent_at_ms : row->moved_at_ms;
    if (!retry->first_attempt)
        retry->first_attempt = row->attempt;
    if (!retry->new_default_at_ms && !is_soft && !row->method &&
        read_at_ms < world->now_ms - 60 * SECOND_MS)
        retry->new_default_at_ms = world->now_ms;
    retry->is_given_up = is_soft && row->attempt - retry->first_attempt >= RETRY_COUNT;
    retry->due_at_ms = is_soft && !retry->is_given_up ? row->moved_at_ms + RETRY_WAIT_MS : 0;
    retry->tried_at_ms = 0;
    return true;
}

void ledger_keep_schedule(const struct world *world, const struct row *old, struct row *row)
{
    bool has_ended = row->state == STATE_SUCCEEDED || row->state == STATE_CANCELED;
    if (old->version == 0 || row->state == old->state ||
        !(has_failed(row) || has_failed(old) || (row->attempt > 1 && has_ended)))
        return;
    if (row->state == STATE_QUEUED || row->state == STATE_HELD)
        row->retry =
            (struct retry){row->retry.first_attempt, .is_given_up = row->retry.is_given_up};
    else if (!ledger_plan_retry(world, row))
        row->retry = (struct retry){0};
}

void ledger_clear_retries(struct world *world)
{
    for (int i = 0; i < world->payment_count; i++)
        world->payments[i].row.retry = (struct retry){0};
}

int64_t ledger_retry_at(const struct world *world, const struct row *row)
{
    const struct retry *retry = &row->retry;
    if (!world->tables.has_schedule || !has_failed(row))
        return NEVER;
    return min_i64(retry->due_at_ms ? retry->due_at_ms : NEVER,
                   retry->new_default_at_ms ? retry->new_default_at_ms : NEVER);
}

bool ledger_is_retry_due(const struct world *world, const struct order *payment)
{
    const struct row *row = &payment->row;
    const struct run_pause *run = &world->tables.runs[payment->run];
    return ledger_retry_at(world, row) <= world->now_ms && !world->tables.pauses &&
           world->now_ms - row->retry.tried_at_ms > RETRY_AGAIN_MS &&
           !(text_equal(row->run_id, run->run_id) && run->paused_unix_ms && !run->canceled);
}

void ledger_take_retries(struct world *world)
{
    for (int i = 0; i < world->payment_count; i++) {
        if (ledger_is_retry_due(world, &world->payments[i]))
            world->payments[i].row.retry.tried_at_ms = world->now_ms;
    }
}

void ledger_end_retry(struct retry *retry, bool awaits_card)
{
    if (!retry->tried_at_ms)
        return;
    int64_t due_at_ms = retry->due_at_ms > retry->tried_at_ms ? retry->due_at_ms : 0;
    *retry = awaits_card
                 ? (struct retry){retry->first_attempt, retry->is_given_up, .due_at_ms = due_at_ms}
                 : (struct retry){0};
}

void ledger_note_new_default(struct world *world, int customer)
{
    for (int i = customer; i < world->payment_count; i += world->customer_count) {
        struct retry *retry = &world->payments[i].row.retry;
        if (!retry->first_attempt || retry->is_given_up)
            continue;
        retry->new_default_at_ms = world->now_ms;
        retry->tried_at_ms = 0;
    }
}
