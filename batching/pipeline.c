/* The pipeline's life, and the step that runs its stages in turn. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "batching/parts.h"

struct pipeline *pipeline_create(const struct pipeline_config *config,
                                 const struct pipeline_effects *effects)
{
    INVARIANT(config->batch_size > 0 && config->concurrency > 0);
    struct pipeline *pipeline = must_alloc(1, sizeof *pipeline);
    pipeline->config = *config;
    pipeline->effects = *effects;
    pipeline->random = config->seed;
    pipeline->hasher = key_hasher_create();
    pipeline->record_limit = config->batch_size;
    pipeline->backoff_wake_at_ms = INT64_MAX;
    TAILQ_INIT(&pipeline->all);
    TAILQ_INIT(&pipeline->partitions);
    for (int i = 0; i < QUEUE_COUNT; i++)
        TAILQ_INIT(&pipeline->queues[i]);
    for (int i = 0; i < LANE_COUNT; i++)
        pipeline->lanes[i].op.entries = must_alloc((size_t)config->batch_size, sizeof(void *));
    rate_init(&pipeline->rate, config->rate_limited);
    breaker_init(&pipeline->breaker, config->concurrency);
    return pipeline;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    partitions_revoke_all(pipeline);
    for (struct slot *slot; (slot = TAILQ_FIRST(&pipeline->all));)
        slot_drop(pipeline, slot);
    for (int i = 0; i < LANE_COUNT; i++) {
        free(pipeline->lanes[i].op.entries);
        free(pipeline->lanes[i].op.beat.checkpoints);
        free(pipeline->lanes[i].op.beat.open_claims);
    }
    for (size_t i = 0; i < pipeline->topic_count; i++)
        free(pipeline->topics[i]);
    free(pipeline->topics);
    heartbeat_forget_run_pauses(pipeline);
    text_table_free(&pipeline->ids);
    text_table_free(&pipeline->customers);
    key_hasher_destroy(pipeline->hasher);
    free(pipeline);
}

const struct pipeline_status *pipeline_status(const struct pipeline *pipeline)
{
    return &pipeline->status;
}

void pipeline_wake_by(struct pipeline *pipeline, int64_t at_ms)
{
    pipeline->wake_at_ms = min_i64(pipeline->wake_at_ms, at_ms);
}

void pipeline_notify(struct pipeline *pipeline, enum notice level, const char *event,
                     const char *format, ...)
{
    char message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pipeline->effects.notify(pipeline->effects.context, level, event, message);
}

bool pipeline_is_working(const struct pipeline *pipeline)
{
    return pipeline->heard && !pipeline->recovering && !pipeline->stopping &&
           !pipeline->pause_cause && !pipeline->status.paused && !pipeline->status.renew;
}

void pipeline_stop(struct pipeline *pipeline)
{
    pipeline->stopping = true;
}

/* Records that are not claimed stay unfinished, and so hold their partitions' positions. */
static void shelve_unclaimed(struct pipeline *pipeline)
{
    for (int stage = STAGE_LOOKUP; stage <= STAGE_STORE; stage++) {
        struct slot *next = TAILQ_FIRST(&pipeline->queues[stage]);
        for (struct slot *slot; (slot = next);) {
            next = TAILQ_NEXT(slot, link);
            if (!slot->owned)
                slot_move(pipeline, slot, STAGE_SHELVED);
        }
    }
}

int64_t pipeline_step(struct pipeline *pipeline, int64_t now_ms)
{
    pipeline->now_ms = now_ms;
    pipeline->wake_at_ms = now_ms + BEAT_INTERVAL_MS;
    if (pipeline->stopping)
        shelve_unclaimed(pipeline);
    /* The later stages go first, as they make room for the earlier ones. */
    recording_step(pipeline);
    calls_step(pipeline);
    resolver_step(pipeline);
    claiming_step(pipeline);
    intake_step(pipeline);
    recording_step(pipeline);
    heartbeat_step(pipeline);
    pipeline->status.ready = pipeline_is_working(pipeline);
    pipeline->status.stripe_down = pipeline->breaker.allowed == 0;
    return pipeline->wake_at_ms;
}
