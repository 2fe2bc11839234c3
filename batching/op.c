/* Ledger ops on their lanes: filling them, and what becomes of their slots. */
#include <stdlib.h>

#include "batching/parts.h"

struct ledger_op *op_open(struct pipeline *pipeline, enum op_lane lane, enum op_kind kind)
{
    struct ledger_op *op = &pipeline->lanes[lane].op;
    INVARIANT(pipeline->connected && !pipeline->lanes[lane].busy);
    free(op->beat.checkpoints);
    free(op->beat.open_claims);
    *op = (struct ledger_op){.kind = kind, .lane = lane, .entries = op->entries};
    if (kind == OP_CLAIM || kind == OP_TAKE)
        op->claim = ++pipeline->claims;
    return op;
}

bool op_add(struct pipeline *pipeline, struct ledger_op *op, struct slot *slot)
{
    INVARIANT((int64_t)op->count < pipeline->config.batch_size);
    bool writes_row = op->kind != OP_LOOKUP && !slot->entry.refusal;
    if (writes_row && text_table_add(&pipeline->ids, slot->entry.command->id, slot))
        return false;
    slot_move(pipeline, slot, STAGE_OP);
    op->entries[op->count++] = &slot->entry;
    return true;
}

void op_start(struct pipeline *pipeline, struct ledger_op *op)
{
    text_table_clear(&pipeline->ids);
    if (op->count == 0 && op->kind != OP_TAKE && op->kind != OP_BEAT)
        return;
    pipeline->lanes[op->lane].busy = true;
    pipeline->lanes[op->lane].started_at_ms = pipeline->now_ms;
    pipeline->effects.start_op(pipeline->effects.context, op);
}

struct slot *op_slot(const struct ledger_op *op, size_t index)
{
    return CONTAINER_OF(op->entries[index], struct slot, entry);
}

bool op_is_ripe(struct pipeline *pipeline, enum stage stage, int64_t linger_ms)
{
    if (pipeline->counts[stage] == 0)
        return false;
    int64_t ripe_at_ms = pipeline->queued_at_ms[stage] + linger_ms;
    if (pipeline->counts[stage] >= pipeline->config.batch_size || pipeline->now_ms >= ripe_at_ms)
        return true;
    pipeline_wake_by(pipeline, ripe_at_ms);
    return false;
}

const struct ledger_row *op_row(const struct pipeline *pipeline, const char *id)
{
    return text_table_get(&pipeline->ids, id);
}

void pipeline_op_done(struct pipeline *pipeline, struct ledger_op *op,
                      const struct op_result *result, int64_t now_ms)
{
    INVARIANT(pipeline->lanes[op->lane].busy);
    pipeline->now_ms = now_ms;
    pipeline->lanes[op->lane].busy = false;
    for (size_t i = 0; i < result->row_count; i++)
        text_table_add(&pipeline->ids, result->rows[i].command.id, (void *)&result->rows[i]);
    switch (op->kind) {
    case OP_LOOKUP:
        intake_lookup_done(pipeline, op);
        break;
    case OP_CLAIM:
        claiming_claim_done(pipeline, op);
        break;
    case OP_TAKE:
        resolver_take_done(pipeline, op, result);
        break;
    case OP_BEGIN:
        claiming_begin_done(pipeline, op);
        break;
    case OP_RECORD:
        recording_done(pipeline, op);
        break;
    case OP_BEAT:
        heartbeat_done(pipeline, op, result);
        break;
    }
    text_table_clear(&pipeline->ids);
}

void pipeline_ledger_up(struct pipeline *pipeline)
{
    INVARIANT(!pipeline->connected);
    pipeline->connected = true;
    pipeline->recovering = true;
    pipeline->beat_at_ms = 0;
    pipeline->status.paused = false;
}

/* The op may have committed. Rows that it took belong to an identity that is now dead, and come to
 * the resolver; a write that is repeated loses against its own version. */
static void abandon(struct pipeline *pipeline, const struct ledger_op *op)
{
    /* If one row is what the ledger refuses, smaller batches get the others past it. */
    if (op->kind == OP_RECORD)
        pipeline->record_limit = max_i64((int64_t)op->count / 2, 1);
    for (size_t i = 0; i < op->count; i++) {
        struct slot *slot = op_slot(op, i);
        if (op->kind == OP_BEGIN)
            recording_park(pipeline, slot, false);
        else
            slot_move(pipeline, slot, op->kind == OP_RECORD ? STAGE_RECORD : STAGE_LOOKUP);
    }
}

void pipeline_ledger_down(struct pipeline *pipeline)
{
    partitions_revoke_all(pipeline);
    for (int i = 0; i < LANE_COUNT; i++) {
        if (pipeline->lanes[i].busy)
            abandon(pipeline, &pipeline->lanes[i].op);
        pipeline->lanes[i].busy = false;
    }
    pipeline->connected = false;
    pipeline->heard = false;
    pipeline->epoch++;
    pipeline->lease_until_ms = 0;
    pipeline->status.ready = false;
    pipeline->status.renew = false;
    pipeline->status.drained = false;
}
