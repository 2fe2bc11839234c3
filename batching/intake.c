/* From a record to the verdict of the ledger's lookup: duplicate, dead letter or new. */
#include <string.h>

#include "batching/parts.h"

enum {
    BATCHES_IN_HAND = 4,
    RECORD_BYTES_MAX = 16 * 1024 * 1024,
    LOOKUP_LINGER_MS = 2,
};

size_t pipeline_room(const struct pipeline *pipeline)
{
    const struct pipeline_config *config = &pipeline->config;
    int64_t room =
        BATCHES_IN_HAND * config->batch_size + 2 * config->concurrency - pipeline->record_slots;
    if (!pipeline_is_working(pipeline) || pipeline->record_bytes >= RECORD_BYTES_MAX ||
        room < config->batch_size)
        return 0;
    return (size_t)config->batch_size;
}

static void keep_refusal(struct slot *slot, const struct refusal *refusal)
{
    slot->entry.refusal = must_alloc(1, sizeof *refusal);
    *slot->entry.refusal = *refusal;
}

static void add_slot(struct pipeline *pipeline, struct partition *partition,
                     const struct record *record)
{
    struct slot *slot = slot_create(pipeline, STAGE_LOOKUP);
    slot->partition = partition;
    offset_tracker_add(&partition->tracker, &slot->tracked, record->offset);
    if (record->offset < partition->hold_below)
        slot->hold_reason = "reread";
    else if (pipeline->config.max_age_ms > 0 && record->age_ms > pipeline->config.max_age_ms)
        slot->hold_reason = "too_old";

    struct entry *entry = &slot->entry;
    entry->topic = partition->topic;
    entry->partition = record->partition;
    entry->offset = record->offset;
    /* Even a usable command may turn out a conflict, whose dead letter keeps the bytes. */
    entry->value = must_resize(NULL, record->value_length, 1);
    memcpy(entry->value, record->value, record->value_length);
    entry->value_length = record->value_length;
    pipeline->record_slots++;
    pipeline->record_bytes += record->value_length;

    struct refusal refusal;
    entry->command =
        command_parse(&pipeline->config.rules, record->value, record->value_length, &refusal);
    if (!entry->command)
        keep_refusal(slot, &refusal);
}

bool pipeline_add_record(struct pipeline *pipeline, const struct record *record, int64_t now_ms)
{
    pipeline->now_ms = now_ms;
    struct partition *partition = partitions_find(pipeline, record->topic, record->partition);
    if (!partition)
        return true;
    partition->at_end = false;
    pipeline->status.records++;
    if (record->value) {
        add_slot(pipeline, partition, record);
    } else {
        pipeline->status.tombstones++;
        offset_tracker_reach(&partition->tracker, record->offset + 1);
    }
    return pipeline->record_bytes < RECORD_BYTES_MAX;
}

/* Unreadable records pass through here too, so that a streak of them is counted in their order. */
void intake_step(struct pipeline *pipeline)
{
    if (!pipeline->heard || pipeline->lanes[LANE_READ].busy ||
        !op_is_ripe(pipeline, STAGE_LOOKUP, LOOKUP_LINGER_MS))
        return;
    struct ledger_op *op = op_open(pipeline, LANE_READ, OP_LOOKUP);
    op->with_event_ids = pipeline->has_imports;
    for (int64_t n = min_i64(pipeline->counts[STAGE_LOOKUP], pipeline->config.batch_size); n > 0;
         n--)
        op_add(pipeline, op, TAILQ_FIRST(&pipeline->queues[STAGE_LOOKUP]));
    op_start(pipeline, op);
}

static void derive_key(struct pipeline *pipeline, struct slot *slot)
{
    char key[KEY_SIZE];
    key_derive(pipeline->hasher, slot->entry.command, key);
    slot_set(&slot->entry.key, key);
}

static void sort_new(struct pipeline *pipeline, struct slot *slot)
{
    struct entry *entry = &slot->entry;
    INVARIANT(entry->command);
    const char *event_id = entry->command->event_id;
    const struct ledger_row *event = event_id ? op_row(pipeline, event_id) : NULL;
    derive_key(pipeline, slot);
    if (event && event->state == STATE_IMPORTED) {
        /* A row under the order's id also stops the same order with a fresh event id. */
        entry->state = STATE_IMPORTED;
        slot_set(&entry->reason, "event_imported");
        slot_move(pipeline, slot, STAGE_STORE);
    } else {
        entry->state = slot->hold_reason ? STATE_HELD : STATE_QUEUED;
        slot_set(&entry->reason, slot->hold_reason);
        slot_move(pipeline, slot, slot->hold_reason ? STAGE_STORE : STAGE_CLAIM);
    }
}

static void sort(struct pipeline *pipeline, struct slot *slot, const struct ledger_row *row)
{
    struct entry *entry = &slot->entry;
    struct refusal conflict;
    if (row &&
        command_conflicts(entry->command,
                          &(struct terms){row->command.customer_id, row->command.amount,
                                          row->command.currency[0] ? row->command.currency : NULL},
                          &conflict))
        keep_refusal(slot, &conflict);
    if (!slot->counted || entry->refusal)
        slot->ends_streak = heartbeat_extend_streak(&pipeline->letters,
                                                    entry->refusal ? entry->refusal->code : NULL);
    slot->counted = true;

    entry->is_fill = row && row->needs_fill && !entry->refusal;
    if (entry->is_fill)
        derive_key(pipeline, slot);
    if (entry->refusal || entry->is_fill) {
        slot_move(pipeline, slot, STAGE_STORE);
    } else if (row) {
        pipeline->status.duplicates++;
        slot_finish(pipeline, slot);
    } else {
        sort_new(pipeline, slot);
    }
}

void intake_lookup_done(struct pipeline *pipeline, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        struct slot *slot = op_slot(op, i);
        const struct command *command = slot->entry.command;
        const struct ledger_row *row = command ? op_row(pipeline, command->id) : NULL;
        if (slot->owned)
            recording_reconsider(pipeline, slot, row);
        else
            sort(pipeline, slot, row);
    }
}
