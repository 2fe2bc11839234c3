/* A slot's life, and the queue of each stage. */
#include <stdlib.h>

#include "batching/parts.h"

static void enter(struct pipeline *pipeline, struct slot *slot, enum stage stage)
{
    slot->stage = stage;
    pipeline->counts[stage]++;
    if ((int)stage >= QUEUE_COUNT)
        return;
    if (TAILQ_EMPTY(&pipeline->queues[stage]))
        pipeline->queued_at_ms[stage] = pipeline->now_ms;
    TAILQ_INSERT_TAIL(&pipeline->queues[stage], slot, link);
}

static void leave(struct pipeline *pipeline, struct slot *slot)
{
    pipeline->counts[slot->stage]--;
    if ((int)slot->stage < QUEUE_COUNT)
        TAILQ_REMOVE(&pipeline->queues[slot->stage], slot, link);
}

struct slot *slot_create(struct pipeline *pipeline, enum stage stage)
{
    struct slot *slot = must_alloc(1, sizeof *slot);
    TAILQ_INIT(&slot->behind);
    TAILQ_INSERT_TAIL(&pipeline->all, slot, all_link);
    pipeline->status.in_hand++;
    enter(pipeline, slot, stage);
    return slot;
}

void slot_move(struct pipeline *pipeline, struct slot *slot, enum stage stage)
{
    if (stage <= STAGE_STORE && !slot->owned && !slot->partition) {
        slot_drop(pipeline, slot);
        return;
    }
    leave(pipeline, slot);
    enter(pipeline, slot, stage);
}

void slot_finish(struct pipeline *pipeline, struct slot *slot)
{
    if (slot->partition)
        offset_tracker_finish(&slot->partition->tracker, &slot->tracked);
    slot_drop(pipeline, slot);
}

void slot_drop(struct pipeline *pipeline, struct slot *slot)
{
    struct entry *entry = &slot->entry;
    leave(pipeline, slot);
    TAILQ_REMOVE(&pipeline->all, slot, all_link);
    pipeline->status.in_hand--;
    pipeline->record_slots -= entry->topic != NULL;
    pipeline->record_bytes -= entry->value_length;
    void *owned[] = {entry->command,     entry->key,        entry->api_version, entry->request,
                     entry->stripe_id,   entry->request_id, entry->reason,      entry->detail,
                     entry->mismatch_id, entry->refusal,    entry->value,       slot->call_text,
                     slot->search};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    free(slot);
}

void slot_set(char **field, const char *text)
{
    char *copy = text && text[0] ? must_copy(text) : NULL;
    free(*field);
    *field = copy;
}
