/* Writing what became of a payment, and what to do when that write loses. */
#include "batching/parts.h"
#include "core/base/backoff.h"

enum {
    /* A busy worker waits longer for company, as a statement costs as much as dozens of rows. */
    RECORD_LINGER_MS = 2,
    BUSY_LINGER_MS = 25,
    BUSY_PACE = 1000,
    CHECK_FIRST_MS = 1000,
    QUEUED_CHECK_MAX_MS = 30 * 1000,
    CHECK_MAX_MS = 4 * 60 * 60 * 1000,
};

/* A turn with the resolver counts; the tries that follow a record's own claim do not. */
static void schedule(struct pipeline *pipeline, struct slot *slot)
{
    struct entry *entry = &slot->entry;
    int64_t max_ms = entry->state == STATE_QUEUED ? QUEUED_CHECK_MAX_MS : CHECK_MAX_MS;
    entry->due_in_ms =
        backoff_jitter_ms(&pipeline->random, backoff_ms(CHECK_FIRST_MS, entry->checks, max_ms));
    entry->checks += entry->topic == NULL;
}

void recording_conclude(struct pipeline *pipeline, struct slot *slot, enum state state)
{
    INVARIANT(slot->owned);
    /* Only Stripe's word may end a doubt. */
    INVARIANT(slot->has_word || !slot->doubt);
    /* A payment that is processing can only succeed or be declined. */
    slot->entry.state = state_may_move(slot->stored_state, state) ? state : slot->stored_state;
    slot->entry.due_in_ms = DUE_NEVER;
    if (state_is_open(slot->entry.state))
        schedule(pipeline, slot);
    slot_move(pipeline, slot, STAGE_RECORD);
}

void recording_park(struct pipeline *pipeline, struct slot *slot, bool tried)
{
    struct entry *entry = &slot->entry;
    INVARIANT(slot->owned);
    entry->due_in_ms = 0;
    if (slot->doubt) {
        entry->state = slot->stored_state == STATE_PROCESSING ? STATE_PROCESSING : STATE_UNKNOWN;
    } else if (heartbeat_run_pause(pipeline, slot)) {
        bool canceled = heartbeat_run_pause(pipeline, slot)->canceled;
        /* A row that is `sending` is canceled at its next turn, by way of `queued`. */
        entry->state = !canceled                            ? STATE_HELD
                       : slot->stored_state == STATE_QUEUED ? STATE_CANCELED
                                                            : STATE_QUEUED;
        entry->due_in_ms = entry->state == STATE_QUEUED ? 0 : DUE_NEVER;
        slot_set(&entry->reason, canceled ? "run_canceled" : "run_paused");
        slot_set(&entry->detail, NULL);
        tried = false;
    } else {
        entry->state = STATE_QUEUED;
    }
    if (slot->stored_state == STATE_SENDING && slot->doubt)
        entry->checks = 0;
    if (tried)
        schedule(pipeline, slot);
    if (entry->due_in_ms != DUE_NEVER)
        entry->due_in_ms = max_i64(entry->due_in_ms, slot->not_due_before_ms - pipeline->now_ms);
    slot_move(pipeline, slot, STAGE_RECORD);
}

void recording_step(struct pipeline *pipeline)
{
    if (!pipeline->connected || pipeline->lanes[LANE_RECORD].busy)
        return;
    if (pipeline->counts[STAGE_RECORD] == 0)
        pipeline->recovering = false;
    if (!op_is_ripe(pipeline, STAGE_RECORD,
                    pipeline->pace > BUSY_PACE ? BUSY_LINGER_MS : RECORD_LINGER_MS))
        return;
    struct ledger_op *op = op_open(pipeline, LANE_RECORD, OP_RECORD);
    for (int64_t n = min_i64(pipeline->counts[STAGE_RECORD], pipeline->record_limit); n > 0; n--) {
        struct slot *slot = TAILQ_FIRST(&pipeline->queues[STAGE_RECORD]);
        INVARIANT(slot->entry.mismatch_only ||
                  state_may_move(slot->stored_state, slot->entry.state));
        if (!op_add(pipeline, op, slot))
            slot_move(pipeline, slot, STAGE_RECORD);
    }
    op_start(pipeline, op);
}

static void note_written(struct pipeline *pipeline, const struct slot *slot)
{
    const struct entry *entry = &slot->entry;
    if (entry->state == slot->stored_state)
        return;
    pipeline->status.written[entry->state]++;
    if (entry->state == STATE_UNKNOWN)
        pipeline_notify(pipeline, NOTICE_WARN, "payment_unknown",
                        "payment %s may or may not be paid (%s); the resolver goes on asking",
                        entry->command->id, entry->reason ? entry->reason : "no answer");
    if (entry->state == STATE_SUCCEEDED)
        heartbeat_extend_streak(&pipeline->rejections, NULL);
    const char *code = entry->reason ? entry->reason : "rejected";
    if (entry->state == STATE_REJECTED && heartbeat_extend_streak(&pipeline->rejections, code))
        heartbeat_ask_pause(pipeline, "rejections", "payments were rejected", code);
}

void recording_done(struct pipeline *pipeline, const struct ledger_op *op)
{
    pipeline->record_limit = min_i64(pipeline->record_limit * 2, pipeline->config.batch_size);
    for (size_t i = 0; i < op->count; i++) {
        struct slot *slot = op_slot(op, i);
        struct entry *entry = &slot->entry;
        if (entry->mismatch_id) {
            pipeline->status.mismatches++;
            pipeline_notify(pipeline, NOTICE_ERROR, "mismatch",
                            "Stripe has %s for payment %s, against what the ledger says; see "
                            "`chargeonce show`",
                            entry->mismatch_id, entry->command->id);
            slot_set(&entry->mismatch_id, NULL);
        }
        bool written = op_row(pipeline, entry->command->id) != NULL;
        if (written)
            note_written(pipeline, slot);
        /* Whoever changed the row answers for it now, but may lack what Stripe told us. */
        if (!written && slot->has_word && !entry->mismatch_only)
            slot_move(pipeline, slot, STAGE_LOOKUP);
        else
            slot_finish(pipeline, slot);
    }
}

static bool awaits_word(const struct ledger_row *row, const struct entry *entry)
{
    bool was_sent = row->state == STATE_SENDING || row->state == STATE_UNKNOWN ||
                    row->state == STATE_PROCESSING;
    return was_sent && row->attempt == entry->attempt && row->state != entry->state &&
           state_may_move(row->state, entry->state) &&
           (!row->stripe_id || text_equal(row->stripe_id, entry->stripe_id));
}

static bool contradicts(const struct ledger_row *row, const struct entry *entry)
{
    bool same_object = row && text_equal(row->stripe_id, entry->stripe_id);
    if (entry->state == STATE_SUCCEEDED)
        return !same_object || row->state != STATE_SUCCEEDED;
    /* A later attempt may follow a debit that has failed since we saw it. */
    return entry->state == STATE_PROCESSING && !same_object &&
           (!row || row->attempt <= entry->attempt);
}

void recording_reconsider(struct pipeline *pipeline, struct slot *slot,
                          const struct ledger_row *row)
{
    struct entry *entry = &slot->entry;
    if (row && awaits_word(row, entry)) {
        entry->version = row->version;
        slot->stored_state = row->state;
    } else if (entry->stripe_id && contradicts(row, entry)) {
        slot_set(&entry->mismatch_id, entry->stripe_id);
        entry->mismatch_only = true;
    } else {
        slot_finish(pipeline, slot);
        return;
    }
    slot_move(pipeline, slot, STAGE_RECORD);
}
