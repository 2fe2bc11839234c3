#include "batching/slot.h"

#include <stdlib.h>

struct slot *slot_of(struct entry *entry)
{
    return CONTAINER_OF(entry, struct slot, entry);
}

void slot_free(struct slot *slot)
{
    slot_unlink(slot);
    payment_free(&slot->entry.payment);
    free(slot->entry.refusal);
    free(slot->entry.value);
    free(slot->call_text);
    free(slot->look_up);
    free(slot);
}

void slot_queue_init(struct slot_queue *queue)
{
    *queue = (struct slot_queue){0};
    TAILQ_INIT(&queue->slots);
}

void slot_queue_push(struct slot_queue *queue, struct slot *slot, int64_t now_ms)
{
    INVARIANT(!slot->queue);
    if (queue->count++ == 0)
        queue->since_ms = now_ms;
    slot->queue = queue;
    TAILQ_INSERT_TAIL(&queue->slots, slot, link);
}

struct slot *slot_queue_pop(struct slot_queue *queue)
{
    struct slot *slot = TAILQ_FIRST(&queue->slots);
    if (slot)
        slot_unlink(slot);
    return slot;
}

void slot_queue_move(struct slot_queue *from, struct slot_queue *to, int64_t now_ms)
{
    for (struct slot *slot; (slot = slot_queue_pop(from));)
        slot_queue_push(to, slot, now_ms);
}

void slot_unlink(struct slot *slot)
{
    if (!slot->queue)
        return;
    TAILQ_REMOVE(&slot->queue->slots, slot, link);
    slot->queue->count--;
    slot->queue = NULL;
}

int64_t slot_queue_due_at(const struct slot_queue *queue, int64_t batch_size, int64_t linger_ms)
{
    if (queue->count == 0)
        return INT64_MAX;
    return queue->since_ms + (queue->count >= batch_size ? 0 : linger_ms);
}

void slot_queue_fill_op(struct slot_queue *queue, struct ledger_op *op, int64_t most,
                        struct text_table *ids)
{
    for (int64_t n = min_i64(queue->count, most); n > 0; n--) {
        struct slot *slot = slot_queue_pop(queue);
        if (text_table_add_hashed(ids, slot->id, slot))
            slot_queue_push(queue, slot, op->started_at_ms);
        else
            op->entries[op->count++] = &slot->entry;
    }
    text_table_clear(ids);
}
