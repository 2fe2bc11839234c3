/* One topic and one group. Harsher than Kafka in one way: a partition's new reader never waits for
 * the old one to let go. */
#include <inttypes.h>
#include <string.h>

#include "tests/sim/world.h"

enum {
    COMMIT_INTERVAL_MS = 700
};

void kafka_publish(struct world *world, int number, int64_t gap, struct message message)
{
    struct topic_partition *partition = &world->partitions[number];
    message.offset = partition->end + gap;
    partition->end = message.offset + 1;
    INVARIANT(partition->count < partition->capacity);
    partition->messages[partition->count++] = message;
    world_trace(world, "kafka: %d@%" PRId64 " is %s", number, message.offset,
                message.kind == MESSAGE_TOMBSTONE ? "a tombstone"
                : message.kind == MESSAGE_MARKER  ? "a marker"
                                                  : message.value);
    if (partition->holder)
        partition->holder->wake_at_ms = world->now_ms;
}

static void commit(struct worker *worker, int number)
{
    struct topic_partition *partition = &worker->world->partitions[number];
    const struct reader *reader = &worker->readers[number];
    if (!reader->assigned || partition->holder != worker || reader->stored <= partition->committed)
        return;
    partition->committed = reader->stored;
    world_trace(worker->world, "w%d commits %d@%" PRId64, worker->number, number, reader->stored);
}

static void auto_commit(struct world *world, void *subject)
{
    struct worker *worker = subject;
    if (world_chance(world, world->weather.lost_commit)) {
        world_post(world, worker, COMMIT_INTERVAL_MS, auto_commit, worker);
        return;
    }
    for (int i = 0; i < world->partition_count; i++)
        commit(worker, i);
}

void kafka_store(struct worker *worker, const struct checkpoint *checkpoint)
{
    struct world *world = worker->world;
    struct reader *reader = &worker->readers[checkpoint->partition];
    promise_check_position(world, checkpoint->partition, checkpoint->position);
    if (!reader->assigned)
        world_fail(world, "P3", "w%d stores an offset of a partition it lost", worker->number);
    reader->stored = checkpoint->position;
    world_post(world, worker, world_between(world, 0, COMMIT_INTERVAL_MS), auto_commit, worker);
}

static void revoke(struct worker *worker, int number, bool in_order)
{
    if (!worker->readers[number].assigned)
        return;
    if (in_order && !world_chance(worker->world, worker->world->weather.lost_commit))
        commit(worker, number);
    worker->readers[number].assigned = false;
    pipeline_revoke(worker->pipeline, TOPIC, number);
}

static void assign(struct worker *worker, int number)
{
    struct topic_partition *partition = &worker->world->partitions[number];
    struct reader *reader = &worker->readers[number];
    *reader = (struct reader){.assigned = true};
    while (reader->next < partition->count &&
           partition->messages[reader->next].offset < partition->committed)
        reader->next++;
    partition->holder = worker;
    world_trace(worker->world, "w%d reads %d from %" PRId64, worker->number, number,
                partition->committed);
    pipeline_assign(worker->pipeline, TOPIC, number, partition->hold_below);
}

static void end_rebalance(struct world *world, void *subject)
{
    struct worker *worker = subject;
    if (!worker->subscribed)
        return;
    for (int i = 0; i < world->partition_count; i++) {
        const struct topic_partition *partition = &world->partitions[i];
        if (partition->wanted == worker &&
            !(worker->readers[i].assigned && partition->holder == worker)) {
            revoke(worker, i, false);
            assign(worker, i);
        }
    }
    pipeline_set_assigned(worker->pipeline, true);
}

static void begin_rebalance(struct world *world, void *subject)
{
    struct worker *worker = subject;
    if (!worker->subscribed)
        return;
    pipeline_set_assigned(worker->pipeline, false);
    for (int i = 0; i < world->partition_count; i++) {
        if (!world->cooperative || world->partitions[i].wanted != worker)
            revoke(worker, i, true);
    }
    world_post(world, worker, world_between(world, 0, 200), end_rebalance, worker);
}

void kafka_rebalance(struct world *world)
{
    struct worker *members[WORKERS_MAX];
    int count = 0;
    for (int i = 0; i < world->worker_count; i++) {
        if (world->workers[i].subscribed && !world->workers[i].evicted)
            members[count++] = &world->workers[i];
    }
    world_trace(world, "kafka: %s rebalance", world->cooperative ? "cooperative" : "eager");
    for (int i = 0; i < world->partition_count; i++)
        world->partitions[i].wanted = count ? members[world_between(world, 0, count - 1)] : NULL;
    for (int i = 0; i < count; i++)
        world_post(world, members[i], world_between(world, 0, 100), begin_rebalance, members[i]);
}

void kafka_join(struct worker *worker)
{
    worker->subscribed = true;
    worker->evicted = false;
    kafka_rebalance(worker->world);
}

void kafka_leave(struct worker *worker, bool in_order)
{
    if (!worker->subscribed)
        return;
    for (int i = 0; i < worker->world->partition_count; i++)
        revoke(worker, i, in_order);
    pipeline_set_assigned(worker->pipeline, false);
    worker->subscribed = false;
    kafka_rebalance(worker->world);
}

static void learn_of_eviction(struct world *world, void *subject)
{
    struct worker *worker = subject;
    world_trace(world, "w%d has lost its assignment", worker->number);
    kafka_leave(worker, false);
}

/* The worker reads on for a moment before it hears of this. */
void kafka_evict(struct worker *worker)
{
    struct world *world = worker->world;
    worker->evicted = true;
    kafka_rebalance(world);
    world_post(world, worker,
               max_i64(worker->frozen_until_ms - world->now_ms, 0) + world_between(world, 0, 300),
               learn_of_eviction, worker);
}

/* False when the pipeline wants no more. */
static bool deliver(struct worker *worker, int number, const struct message *message)
{
    struct record record = {
        .topic = TOPIC,
        .partition = number,
        .offset = message->offset,
        .age_ms = message->age_ms,
        .value = message->kind == MESSAGE_TOMBSTONE ? NULL : message->value,
        .value_length = strlen(message->value),
    };
    return message->kind == MESSAGE_MARKER ||
           pipeline_add_record(worker->pipeline, &record, worker_now(worker));
}

static bool poll_partition(struct worker *worker, int number)
{
    struct world *world = worker->world;
    const struct topic_partition *partition = &world->partitions[number];
    struct reader *reader = &worker->readers[number];
    size_t room = pipeline_room(worker->pipeline);
    if (!reader->assigned || room == 0 || (reader->at_end && reader->next == partition->count))
        return false;
    if (world_chance(world, world->weather.repeat)) {
        reader->next = (int)max_i64(reader->next - world_between(world, 1, 4), 0);
        world_trace(world, "w%d is given records of %d again", worker->number, number);
    }
    for (; room > 0 && reader->next < partition->count; room--) {
        if (!deliver(worker, number, &partition->messages[reader->next++]))
            break;
    }
    reader->at_end = reader->next == partition->count;
    if (reader->at_end)
        pipeline_partition_end(worker->pipeline, TOPIC, number, partition->end);
    return true;
}

bool kafka_poll(struct worker *worker)
{
    int count = worker->world->partition_count;
    int first = (int)world_between(worker->world, 0, count - 1);
    for (int i = 0; i < count; i++) {
        if (poll_partition(worker, (first + i) % count))
            return true;
    }
    return false;
}
