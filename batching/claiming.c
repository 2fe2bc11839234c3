/* Making payments ours and `sending`, durably, before any of their bytes leave. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "batching/parts.h"

enum {
    BEGIN_LINGER_MS = 2
};

/* Payments that are ours, or about to be, and wait for a call. */
static int64_t count_waiting(const struct pipeline *pipeline)
{
    const struct lane *claiming = &pipeline->lanes[LANE_CLAIM];
    const struct lane *reading = &pipeline->lanes[LANE_READ];
    return pipeline->counts[STAGE_BEGIN] + pipeline->counts[STAGE_READY] +
           pipeline->counts[STAGE_BACKOFF] + pipeline->counts[STAGE_BEHIND] +
           (claiming->busy ? (int64_t)claiming->op.count : 0) +
           (reading->busy ? reading->op.limit : 0);
}

/* About what can be sent in a second or so, which is all that a crash can leave in doubt unsent. */
static int64_t window(const struct pipeline *pipeline)
{
    const struct breaker *breaker = &pipeline->breaker;
    if (breaker->allowed == 0 || breaker->on_trial)
        return breaker->allowed;
    int64_t by_pace = breaker->allowed + min_i64(pipeline->pace, 2 * pipeline->config.batch_size);
    return (int64_t)fmin((double)by_pace, 2 + rate_current(&pipeline->rate) * 1.5);
}

int64_t claiming_room(const struct pipeline *pipeline)
{
    if (!pipeline_is_working(pipeline))
        return 0;
    int64_t size = window(pipeline);
    int64_t room = size - count_waiting(pipeline);
    /* Waiting for half of the window keeps the statements large. */
    if (room * 2 < size && room < pipeline->config.batch_size)
        return 0;
    return min_i64(room, pipeline->config.batch_size);
}

void claiming_fix_request(struct pipeline *pipeline, struct slot *slot, const char *method)
{
    struct entry *entry = &slot->entry;
    entry->api = pipeline->config.api;
    slot_set(&entry->api_version, STRIPE_API_VERSION);
    free(entry->request);
    entry->request = stripe_charge_body(entry->api, entry->command, method, entry->attempt,
                                        pipeline->config.ledger_name);
}

/* A payment goes straight to `sending` unless its customer must be read or a cap asked first. */
static void choose_state(struct pipeline *pipeline, struct slot *slot)
{
    struct entry *entry = &slot->entry;
    const struct run_pause *pause = heartbeat_run_pause(pipeline, slot);
    INVARIANT(entry->command);
    entry->attempt = 1;
    if (pause) {
        entry->state = pause->canceled ? STATE_CANCELED : STATE_HELD;
        slot_set(&entry->reason, pause->canceled ? "run_canceled" : "run_paused");
    } else if (slot->stage == STAGE_CLAIM && entry->command->payment_method &&
               !pipeline->config.has_caps) {
        entry->state = STATE_SENDING;
        claiming_fix_request(pipeline, slot, entry->command->payment_method);
    }
}

static bool is_to_send(const struct entry *entry)
{
    return !entry->refusal && !entry->is_fill &&
           (entry->state == STATE_QUEUED || entry->state == STATE_SENDING);
}

/* Adds from a queue until `room` of them are to be sent. A second record of one payment goes back
 * to the lookup, to be compared with the row that the first is about to make. */
static void add_claims(struct pipeline *pipeline, struct ledger_op *op, enum stage stage,
                       int64_t room)
{
    for (struct slot *slot; room > 0 && (int64_t)op->count < pipeline->config.batch_size &&
                            (slot = TAILQ_FIRST(&pipeline->queues[stage]));) {
        struct entry *entry = &slot->entry;
        slot_set(&entry->request, NULL);
        /* A hold for age or a reread outranks the run's pause, but not its cancellation. */
        const struct run_pause *pause = entry->command ? heartbeat_run_pause(pipeline, slot) : NULL;
        if (stage == STAGE_CLAIM || (entry->state == STATE_HELD && pause && pause->canceled))
            choose_state(pipeline, slot);
        if (op_add(pipeline, op, slot))
            room -= is_to_send(entry);
        else
            slot_move(pipeline, slot, STAGE_LOOKUP);
    }
}

static void start_claim(struct pipeline *pipeline)
{
    int64_t room = pipeline->counts[STAGE_CLAIM] > 0 ? claiming_room(pipeline) : 0;
    if (room <= 0 && pipeline->counts[STAGE_STORE] == 0)
        return;
    struct ledger_op *op = op_open(pipeline, LANE_CLAIM, OP_CLAIM);
    add_claims(pipeline, op, STAGE_STORE, 1);
    add_claims(pipeline, op, STAGE_CLAIM, room);
    op_start(pipeline, op);
}

static void start_begin(struct pipeline *pipeline)
{
    struct ledger_op *op = op_open(pipeline, LANE_CLAIM, OP_BEGIN);
    for (int64_t n = min_i64(pipeline->counts[STAGE_BEGIN], pipeline->config.batch_size); n > 0;
         n--) {
        struct slot *slot = TAILQ_FIRST(&pipeline->queues[STAGE_BEGIN]);
        if (slot->epoch != pipeline->epoch || !op_add(pipeline, op, slot))
            recording_park(pipeline, slot, false);
    }
    op_start(pipeline, op);
}

void claiming_step(struct pipeline *pipeline)
{
    const struct lane *lane = &pipeline->lanes[LANE_CLAIM];
    if (!pipeline_is_working(pipeline)) {
        for (struct slot *slot; (slot = TAILQ_FIRST(&pipeline->queues[STAGE_BEGIN]));)
            recording_park(pipeline, slot, false);
        return;
    }
    if (!lane->busy && op_is_ripe(pipeline, STAGE_BEGIN, BEGIN_LINGER_MS))
        start_begin(pipeline);
    if (!lane->busy)
        start_claim(pipeline);
}

/* Deadlines count from the op's start, which is before the ledger read its clock. */
static void start_sending(struct pipeline *pipeline, struct slot *slot)
{
    int64_t stamped_at_ms = pipeline->lanes[LANE_CLAIM].started_at_ms;
    slot->send_by_ms = stamped_at_ms + SEND_WITHIN_MS;
    if (!slot->doubt) {
        slot->stored_state = STATE_SENDING;
        slot->resend_by_ms = stamped_at_ms + pipeline->config.key_window_ms;
    }
    if (slot->first_sent_unix_ms == 0)
        slot->first_sent_unix_ms = stamped_at_ms + pipeline->ledger_clock_ms;
    calls_enqueue(pipeline, slot, ERRAND_CHARGE);
}

static void letter_stored(struct pipeline *pipeline, struct slot *slot)
{
    const struct entry *entry = &slot->entry;
    if (entry->is_new_letter) {
        pipeline->status.dead_letters++;
        pipeline_notify(pipeline, NOTICE_WARN, "dead_letter",
                        "%s [%" PRId32 "] at offset %" PRId64 ": %s", entry->topic,
                        entry->partition, entry->offset, entry->refusal->reason);
        if (slot->ends_streak)
            heartbeat_ask_pause(pipeline, "dead_letters", "records became dead letters",
                                entry->refusal->code);
    }
    slot_finish(pipeline, slot);
}

static void row_inserted(struct pipeline *pipeline, struct slot *slot, int64_t claim)
{
    struct entry *entry = &slot->entry;
    if (!is_to_send(entry)) {
        pipeline->status.written[entry->state] += !entry->is_fill;
        pipeline->status.duplicates += entry->is_fill;
        slot_finish(pipeline, slot);
        return;
    }
    free(entry->value);
    entry->value = NULL;
    entry->version = 1;
    slot->owned = true;
    slot->claim = claim;
    slot->epoch = pipeline->epoch;
    slot->stored_state = entry->state;
    if (entry->state == STATE_SENDING)
        start_sending(pipeline, slot);
    else
        resolver_plan(pipeline, slot);
}

void claiming_claim_done(struct pipeline *pipeline, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        struct slot *slot = op_slot(op, i);
        if (slot->entry.refusal)
            letter_stored(pipeline, slot);
        else if (op_row(pipeline, slot->entry.command->id))
            row_inserted(pipeline, slot, op->claim);
        else
            slot_move(pipeline, slot, STAGE_LOOKUP);
    }
}

void claiming_begin_done(struct pipeline *pipeline, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        struct slot *slot = op_slot(op, i);
        if (op_row(pipeline, slot->entry.command->id)) {
            slot->entry.version++;
            start_sending(pipeline, slot);
        } else {
            /* A cap or an operator changed the row, and so took it from us. */
            slot_finish(pipeline, slot);
        }
    }
}
