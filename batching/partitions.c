/* The assigned partitions, and how far each may be committed. */
#include <stdlib.h>
#include <string.h>

#include "batching/parts.h"

struct partition *partitions_find(const struct pipeline *pipeline, const char *topic,
                                  int32_t number)
{
    struct partition *partition;
    TAILQ_FOREACH (partition, &pipeline->partitions, link) {
        if (partition->number == number && strcmp(partition->topic, topic) == 0)
            return partition;
    }
    return NULL;
}

static const char *keep_topic(struct pipeline *pipeline, const char *topic)
{
    for (size_t i = 0; i < pipeline->topic_count; i++) {
        if (strcmp(pipeline->topics[i], topic) == 0)
            return pipeline->topics[i];
    }
    pipeline->topics = must_resize(pipeline->topics, pipeline->topic_count + 1, sizeof(char *));
    return pipeline->topics[pipeline->topic_count++] = must_copy(topic);
}

/* Payments that are ours go on to their end, and no longer speak for any offset. */
static void revoke(struct pipeline *pipeline, struct partition *partition)
{
    for (struct tracked_offset *tracked; (tracked = TAILQ_FIRST(&partition->tracker.unfinished));) {
        struct slot *slot = CONTAINER_OF(tracked, struct slot, tracked);
        offset_tracker_finish(&partition->tracker, tracked);
        slot->partition = NULL;
        if (!slot->owned && slot->stage != STAGE_OP)
            slot_drop(pipeline, slot);
    }
    TAILQ_REMOVE(&pipeline->partitions, partition, link);
    free(partition);
}

void pipeline_revoke(struct pipeline *pipeline, const char *topic, int32_t number)
{
    struct partition *partition = partitions_find(pipeline, topic, number);
    if (partition)
        revoke(pipeline, partition);
}

void partitions_revoke_all(struct pipeline *pipeline)
{
    struct partition *next = TAILQ_FIRST(&pipeline->partitions);
    for (struct partition *partition; (partition = next);) {
        next = TAILQ_NEXT(partition, link);
        revoke(pipeline, partition);
    }
    pipeline->assigned = false;
}

void pipeline_assign(struct pipeline *pipeline, const char *topic, int32_t number,
                     int64_t hold_below)
{
    pipeline_revoke(pipeline, topic, number);
    struct partition *partition = must_alloc(1, sizeof *partition);
    partition->topic = keep_topic(pipeline, topic);
    partition->number = number;
    partition->assignment = ++pipeline->assignments;
    partition->stored = OFFSET_NONE;
    partition->hold_below = hold_below;
    offset_tracker_init(&partition->tracker);
    TAILQ_INSERT_TAIL(&pipeline->partitions, partition, link);
}

void pipeline_set_assigned(struct pipeline *pipeline, bool assigned)
{
    pipeline->assigned = assigned;
}

void pipeline_partition_end(struct pipeline *pipeline, const char *topic, int32_t number,
                            int64_t offset)
{
    struct partition *partition = partitions_find(pipeline, topic, number);
    if (!partition)
        return;
    partition->at_end = true;
    offset_tracker_reach(&partition->tracker, offset);
}

int64_t pipeline_position(const struct pipeline *pipeline, const char *topic, int32_t number)
{
    const struct partition *partition = partitions_find(pipeline, topic, number);
    return partition ? offset_tracker_position(&partition->tracker) : OFFSET_NONE;
}

static bool has_advanced(const struct partition *partition)
{
    return offset_tracker_position(&partition->tracker) > partition->stored;
}

bool partitions_all_read(const struct pipeline *pipeline)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &pipeline->partitions, link) {
        if (!partition->at_end)
            return false;
    }
    return pipeline->assigned;
}

bool partitions_all_stored(const struct pipeline *pipeline)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &pipeline->partitions, link) {
        if (has_advanced(partition))
            return false;
    }
    return true;
}

void partitions_list_checkpoints(const struct pipeline *pipeline, struct beat *beat)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &pipeline->partitions, link) {
        if (!has_advanced(partition))
            continue;
        beat->checkpoints =
            must_resize(beat->checkpoints, beat->checkpoint_count + 1, sizeof *beat->checkpoints);
        beat->checkpoints[beat->checkpoint_count++] = (struct checkpoint){
            partition->topic, partition->number, offset_tracker_position(&partition->tracker),
            partition->assignment};
    }
}

void partitions_store_checkpoints(struct pipeline *pipeline, const struct beat *beat)
{
    for (size_t i = 0; i < beat->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &beat->checkpoints[i];
        struct partition *partition =
            partitions_find(pipeline, checkpoint->topic, checkpoint->partition);
        if (!partition || partition->assignment != checkpoint->assignment)
            continue;
        partition->stored = checkpoint->position;
        pipeline->effects.store_offset(pipeline->effects.context, checkpoint);
    }
}
