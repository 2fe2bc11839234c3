/* The worker's regular word with the ledger: its lease, its rate, its checkpoints and the pauses.
 */
#include <stdlib.h>
#include <string.h>

#include "batching/parts.h"

/* The least time between two heartbeats when one is wanted early. */
enum {
    BEAT_HURRY_MS = 50
};

bool heartbeat_extend_streak(struct streak *streak, const char *code)
{
    if (!code || strcmp(code, streak->code) != 0) {
        text_copy(streak->code, sizeof streak->code, code);
        streak->length = 0;
    }
    return code && ++streak->length % STREAK_LIMIT == 0;
}

void heartbeat_ask_pause(struct pipeline *pipeline, const char *cause, const char *what,
                         const char *code)
{
    if (pipeline->pause_cause)
        return;
    pipeline->pause_cause = cause;
    error_format(&pipeline->pause_detail,
                 "%d %s in a row (%s); fix the cause, then run `chargeonce resume`", STREAK_LIMIT,
                 what, code);
}

const struct run_pause *heartbeat_run_pause(const struct pipeline *pipeline,
                                            const struct slot *slot)
{
    for (size_t i = 0; i < pipeline->run_pause_count; i++) {
        const struct run_pause *pause = &pipeline->run_pauses[i];
        if (text_equal(pause->run_id, slot->entry.command->run_id))
            return pause->paused_unix_ms > slot->released_unix_ms ? pause : NULL;
    }
    return NULL;
}

void heartbeat_forget_run_pauses(struct pipeline *pipeline)
{
    for (size_t i = 0; i < pipeline->run_pause_count; i++)
        free((char *)pipeline->run_pauses[i].run_id);
    free(pipeline->run_pauses);
    pipeline->run_pauses = NULL;
    pipeline->run_pause_count = 0;
}

static void keep_run_pauses(struct pipeline *pipeline, const struct op_result *result)
{
    heartbeat_forget_run_pauses(pipeline);
    pipeline->run_pauses = must_alloc(result->run_pause_count, sizeof *pipeline->run_pauses);
    pipeline->run_pause_count = result->run_pause_count;
    for (size_t i = 0; i < result->run_pause_count; i++) {
        pipeline->run_pauses[i] = result->run_pauses[i];
        pipeline->run_pauses[i].run_id = must_copy(result->run_pauses[i].run_id);
    }
}

static void list_open_claims(const struct pipeline *pipeline, struct beat *beat)
{
    beat->claims_below = pipeline->claims + 1;
    for (int i = 0; i < LANE_COUNT; i++) {
        if (pipeline->lanes[i].busy && pipeline->lanes[i].op.claim > 0)
            beat->claims_below = min_i64(beat->claims_below, pipeline->lanes[i].op.claim);
    }
    beat->open_claims = must_alloc((size_t)pipeline->status.in_hand, sizeof *beat->open_claims);
    int64_t last = 0;
    const struct slot *slot;
    TAILQ_FOREACH (slot, &pipeline->all, all_link) {
        if (slot->owned && slot->claim != last)
            last = beat->open_claims[beat->open_claim_count++] = slot->claim;
    }
}

static bool is_idle(const struct pipeline *pipeline)
{
    return pipeline->status.in_hand == pipeline->counts[STAGE_SHELVED] &&
           !pipeline->lanes[LANE_READ].busy;
}

static bool may_be_drained(const struct pipeline *pipeline)
{
    return pipeline->config.drain && !pipeline->stopping && is_idle(pipeline) &&
           partitions_all_read(pipeline);
}

static bool has_news(const struct pipeline *pipeline)
{
    return !partitions_all_stored(pipeline) ||
           pipeline->status.duplicates != pipeline->at_beat.duplicates ||
           pipeline->status.tombstones != pipeline->at_beat.tombstones;
}

static void start_beat(struct pipeline *pipeline)
{
    struct ledger_op *op = op_open(pipeline, LANE_BEAT, OP_BEAT);
    struct pipeline_status *status = &pipeline->status;
    int64_t elapsed_ms = max_i64(pipeline->now_ms - pipeline->beat_started_ms, BEAT_HURRY_MS);
    op->beat = (struct beat){
        .hungry = pipeline->hungry,
        .rate_used = (double)(status->calls - pipeline->at_beat.calls) * 1000 / (double)elapsed_ms,
        .duplicates = status->duplicates - pipeline->at_beat.duplicates,
        .tombstones = status->tombstones - pipeline->at_beat.tombstones,
        .pause_cause = pipeline->pause_cause,
        .pause_detail = pipeline->pause_detail.message,
        .ask_drained = may_be_drained(pipeline),
    };
    partitions_list_checkpoints(pipeline, &op->beat);
    list_open_claims(pipeline, &op->beat);

    pipeline->pace = (int64_t)op->beat.rate_used;
    status->rate_bound = pipeline->hungry;
    pipeline->hungry = false;
    pipeline->at_beat = *status;
    pipeline->beat_started_ms = pipeline->now_ms;
    pipeline->beat_at_ms = pipeline->now_ms + BEAT_INTERVAL_MS;
    op_start(pipeline, op);
}

void heartbeat_step(struct pipeline *pipeline)
{
    bool beating = pipeline->lanes[LANE_BEAT].busy;
    pipeline->status.settled =
        pipeline->stopping && is_idle(pipeline) &&
        (!pipeline->connected || (!beating && !has_news(pipeline) && !pipeline->pause_cause));
    if (!pipeline->connected || beating || pipeline->status.renew)
        return;
    bool is_ending = may_be_drained(pipeline) || (pipeline->stopping && is_idle(pipeline));
    int64_t at_ms = pipeline->beat_at_ms;
    if (pipeline->pause_cause || (is_ending && has_news(pipeline)))
        at_ms = min_i64(at_ms, pipeline->beat_started_ms + BEAT_HURRY_MS);
    if (pipeline->now_ms >= at_ms)
        start_beat(pipeline);
    else
        pipeline_wake_by(pipeline, at_ms);
}

static void follow_pause(struct pipeline *pipeline, const char *pause)
{
    struct pipeline_status *status = &pipeline->status;
    if (pause && !status->paused) {
        status->paused = true;
        partitions_revoke_all(pipeline);
        pipeline_notify(pipeline, NOTICE_WARN, "paused", "all workers are paused: %s", pause);
    } else if (!pause && status->paused) {
        status->renew = true;
        pipeline_notify(pipeline, NOTICE_INFO, "resumed", "the pause is over");
    }
}

void heartbeat_done(struct pipeline *pipeline, const struct ledger_op *op,
                    const struct op_result *result)
{
    if (!result->alive) {
        pipeline->status.renew = true;
        pipeline->status.drained = false;
        pipeline_notify(pipeline, NOTICE_WARN, "given_up",
                        "this worker was silent for too long, and others have taken its payments; "
                        "it starts afresh");
        return;
    }
    pipeline->heard = true;
    pipeline->lease_until_ms = pipeline->beat_started_ms + LEASE_MS;
    pipeline->ledger_clock_ms = result->now_unix_ms - pipeline->now_ms;
    pipeline->has_imports = result->has_imports;
    pipeline->has_due = pipeline->has_due || result->has_due;
    if (pipeline->config.rate_limited)
        pipeline->rate.share = result->rate_share;
    if (op->beat.pause_cause)
        pipeline->pause_cause = NULL;
    keep_run_pauses(pipeline, result);
    partitions_store_checkpoints(pipeline, &op->beat);
    /* Work done while the heartbeat was away may have left rows that it did not see. */
    bool undisturbed = pipeline->status.records == pipeline->at_beat.records &&
                       op->beat.claims_below == pipeline->claims + 1;
    pipeline->status.drained = op->beat.ask_drained && result->drained && undisturbed &&
                               may_be_drained(pipeline) && !has_news(pipeline);
    follow_pause(pipeline, result->pause);
}
