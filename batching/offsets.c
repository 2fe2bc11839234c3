#include "batching/offsets.h"

#include <stdlib.h>
#include <string.h>

struct partition {
    TAILQ_ENTRY(partition) link;
    const char *topic;
    int32_t number;
    uint64_t assignment;
    struct offset_tracker tracker;
    struct mark mark;
    int64_t stored;
    int64_t hold_below;
    bool at_end;
};

struct offsets {
    TAILQ_HEAD(, partition) partitions;
    char **topics; /* every name seen, so that slots can borrow them */
    size_t topic_count;
    uint64_t assignments;
    bool is_whole; /* the group is between rebalances */
};

struct offsets *offsets_create(void)
{
    struct offsets *offsets = must_alloc(1, sizeof *offsets);
    TAILQ_INIT(&offsets->partitions);
    return offsets;
}

void offsets_destroy(struct offsets *offsets)
{
    offsets_revoke_all(offsets);
    for (size_t i = 0; i < offsets->topic_count; i++)
        free(offsets->topics[i]);
    free(offsets->topics);
    free(offsets);
}

static const char *keep_topic(struct offsets *offsets, const char *topic)
{
    for (size_t i = 0; i < offsets->topic_count; i++) {
        if (strcmp(offsets->topics[i], topic) == 0)
            return offsets->topics[i];
    }
    offsets->topics = must_resize(offsets->topics, offsets->topic_count + 1, sizeof(char *));
    return offsets->topics[offsets->topic_count++] = must_copy(topic);
}

void offsets_assign(struct offsets *offsets, const char *topic, int32_t number, int64_t hold_below)
{
    struct partition *partition = must_alloc(1, sizeof *partition);
    partition->topic = keep_topic(offsets, topic);
    partition->number = number;
    partition->assignment = ++offsets->assignments;
    partition->stored = OFFSET_NONE;
    partition->hold_below = hold_below;
    offset_tracker_init(&partition->tracker);
    TAILQ_INSERT_TAIL(&offsets->partitions, partition, link);
}

void offsets_revoke(struct offsets *offsets, struct partition *partition)
{
    for (struct tracked_offset *tracked; (tracked = TAILQ_FIRST(&partition->tracker.unfinished));)
        offsets_finish(CONTAINER_OF(tracked, struct slot, tracked));
    TAILQ_REMOVE(&offsets->partitions, partition, link);
    free(partition);
}

void offsets_revoke_all(struct offsets *offsets)
{
    struct partition *next = TAILQ_FIRST(&offsets->partitions);
    for (struct partition *partition; (partition = next);) {
        next = TAILQ_NEXT(partition, link);
        offsets_revoke(offsets, partition);
    }
    offsets->is_whole = false;
}

void offsets_set_whole(struct offsets *offsets, bool is_whole)
{
    offsets->is_whole = is_whole;
}

struct partition *offsets_find(const struct offsets *offsets, const char *topic, int32_t number)
{
    struct partition *partition;
    TAILQ_FOREACH (partition, &offsets->partitions, link) {
        if (partition->number == number && strcmp(partition->topic, topic) == 0)
            return partition;
    }
    return NULL;
}

void offsets_add(struct partition *partition, const struct record *record, struct slot *slot)
{
    partition->at_end = false;
    if (!slot) {
        offset_tracker_reach(&partition->tracker, record->offset + 1);
        return;
    }
    slot->partition = partition;
    slot->arrival.is_reread = record->offset < partition->hold_below;
    slot->entry.topic = partition->topic;
    slot->entry.partition = partition->number;
    slot->entry.offset = record->offset;
    offset_tracker_add(&partition->tracker, &slot->tracked, record->offset);
}

void offsets_finish(struct slot *slot)
{
    if (slot->partition)
        offset_tracker_finish(&slot->partition->tracker, &slot->tracked);
    slot->partition = NULL;
}

void offsets_reach_end(struct partition *partition, int64_t offset)
{
    partition->at_end = true;
    offset_tracker_reach(&partition->tracker, offset);
}

bool offsets_set_mark(struct partition *partition, struct mark mark)
{
    if (mark_equal(partition->mark, mark))
        return false;
    partition->mark = mark;
    partition->stored = OFFSET_NONE;
    return true;
}

int64_t offsets_position(const struct partition *partition)
{
    return offset_tracker_position(&partition->tracker);
}

bool offsets_all_read(const struct offsets *offsets)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &offsets->partitions, link) {
        if (!partition->at_end)
            return false;
    }
    return offsets->is_whole;
}

static bool has_advanced(const struct partition *partition)
{
    return offsets_position(partition) > partition->stored;
}

bool offsets_all_stored(const struct offsets *offsets)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &offsets->partitions, link) {
        if (has_advanced(partition))
            return false;
    }
    return true;
}

void offsets_list_checkpoints(const struct offsets *offsets, struct beat *beat)
{
    const struct partition *partition;
    TAILQ_FOREACH (partition, &offsets->partitions, link) {
        if (!has_advanced(partition))
            continue;
        beat->checkpoints =
            must_resize(beat->checkpoints, beat->checkpoint_count + 1, sizeof *beat->checkpoints);
        beat->checkpoints[beat->checkpoint_count++] =
            (struct checkpoint){partition->topic, partition->number, offsets_position(partition),
                                partition->assignment, partition->mark};
    }
}

bool offsets_note_stored(struct offsets *offsets, const struct checkpoint *checkpoint)
{
    struct partition *partition = offsets_find(offsets, checkpoint->topic, checkpoint->partition);
    if (!partition || partition->assignment != checkpoint->assignment)
        return false;
    if (mark_equal(partition->mark, checkpoint->mark))
        partition->stored = checkpoint->position;
    return true;
}
