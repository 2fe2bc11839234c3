/* When a call to Stripe may start: the breaker, the rate, the lease, the deadlines, and one charge
 * at a time for each customer. */
#include <stdlib.h>

#include "batching/parts.h"
#include "core/base/backoff.h"

enum {
    TRIES_MAX = 4,
    RETRY_FIRST_MS = 250,
    RETRY_MAX_MS = 5000,
    /* Time for a probe, and for a heartbeat to find the rows that are due. */
    TRIAL_HEAD_START_MS = 3 * BEAT_INTERVAL_MS,
};

void calls_enqueue(struct pipeline *pipeline, struct slot *slot, enum errand errand)
{
    slot->errand = errand;
    slot->tries = 0;
    slot_move(pipeline, slot, STAGE_READY);
}

bool calls_retry(struct pipeline *pipeline, struct slot *slot)
{
    if (++slot->tries >= TRIES_MAX)
        return false;
    int64_t wait_ms = backoff_ms(RETRY_FIRST_MS, slot->tries - 1, RETRY_MAX_MS);
    slot->wake_at_ms = pipeline->now_ms + backoff_jitter_ms(&pipeline->random, wait_ms);
    pipeline->backoff_wake_at_ms = min_i64(pipeline->backoff_wake_at_ms, slot->wake_at_ms);
    slot_move(pipeline, slot, STAGE_BACKOFF);
    return true;
}

void calls_note_failure(struct pipeline *pipeline, struct slot *slot,
                        const struct stripe_reply *reply)
{
    struct breaker *breaker = &pipeline->breaker;
    bool refused =
        reply->delivery == DELIVERY_ANSWERED && (reply->status == 401 || reply->status == 403);
    bool was_open = breaker->allowed == 0;
    bool is_new_outage = breaker_note_failure(breaker, refused, pipeline->now_ms);
    /* The fault may be this payment's alone, so the next trial goes to another if one waits. */
    if (!was_open && breaker->allowed == 0)
        slot->not_due_before_ms = breaker->probe_at_ms + TRIAL_HEAD_START_MS;
    if (!is_new_outage)
        return;
    if (refused)
        pipeline_notify(pipeline, NOTICE_ERROR, "stripe_key_refused",
                        "Stripe refuses the key (HTTP %d), so charging stops and no payment fails; "
                        "restore its permissions, or restart with a good key",
                        reply->status);
    else if (reply->delivery == DELIVERY_ANSWERED)
        pipeline_notify(pipeline, NOTICE_ERROR, "stripe_down",
                        "Stripe keeps failing (HTTP %d); charging stops, and goes on by itself "
                        "when Stripe is back",
                        reply->status);
    else
        pipeline_notify(pipeline, NOTICE_ERROR, "stripe_down",
                        "Stripe does not answer (%s); charging stops, and goes on by itself when "
                        "Stripe is back",
                        reply->failure ? reply->failure : "no reply");
}

static bool is_line_stopped(const struct pipeline *pipeline)
{
    return !pipeline_is_working(pipeline) || pipeline->breaker.allowed == 0;
}

/* Whether the slot's turn is over, whatever happens next. */
static bool is_void(const struct pipeline *pipeline, const struct slot *slot)
{
    if (!pipeline_is_working(pipeline) || slot->epoch != pipeline->epoch)
        return true;
    if (slot->errand != ERRAND_CHARGE)
        return false;
    return pipeline->now_ms >= slot->send_by_ms || heartbeat_run_pause(pipeline, slot) ||
           (slot->doubt && pipeline->now_ms >= slot->resend_by_ms);
}

bool pipeline_call_may_leave(struct pipeline *pipeline, struct call *call, int64_t now_ms)
{
    pipeline->now_ms = now_ms;
    if (!call->body)
        return true;
    struct slot *slot = CONTAINER_OF(call, struct slot, call);
    slot->stopped = is_void(pipeline, slot) || now_ms >= pipeline->lease_until_ms;
    return !slot->stopped;
}

static void wait_behind(struct pipeline *pipeline, struct slot *slot, struct slot *holder)
{
    slot_move(pipeline, slot, STAGE_BEHIND);
    TAILQ_INSERT_TAIL(&holder->behind, slot, link);
    TAILQ_CONCAT(&holder->behind, &slot->behind, link);
}

/* The first slot behind this one goes to the front of the line, with the others behind it. */
static void make_way(struct pipeline *pipeline, struct slot *slot)
{
    struct slot *next = TAILQ_FIRST(&slot->behind);
    if (!next)
        return;
    TAILQ_REMOVE(&slot->behind, next, link);
    TAILQ_CONCAT(&next->behind, &slot->behind, link);
    slot_move(pipeline, next, STAGE_READY);
    TAILQ_REMOVE(&pipeline->queues[STAGE_READY], next, link);
    TAILQ_INSERT_HEAD(&pipeline->queues[STAGE_READY], next, link);
}

static void launch(struct pipeline *pipeline, struct call *call)
{
    rate_spend(&pipeline->rate);
    pipeline->status.calls++;
    pipeline->status.in_flight++;
    pipeline->effects.start_call(pipeline->effects.context, call);
}

static void start(struct pipeline *pipeline, struct slot *slot)
{
    const struct entry *entry = &slot->entry;
    free(slot->call_text);
    if (slot->errand == ERRAND_CHARGE) {
        char key[KEY_SIZE];
        key_for_attempt(entry->key, entry->attempt, key);
        slot->call_text = must_copy(key);
        slot->call =
            (struct call){entry->api == STRIPE_CHARGES ? "/v1/charges" : "/v1/payment_intents",
                          entry->request, slot->call_text, entry->api_version};
        text_table_add(&pipeline->customers, entry->command->customer_id, slot);
    } else {
        slot->call_text = resolver_read_path(slot);
        slot->call = (struct call){.path = slot->call_text, .api_version = STRIPE_API_VERSION};
    }
    slot->stopped = false;
    slot_move(pipeline, slot, STAGE_CALL);
    launch(pipeline, &slot->call);
}

static bool has_token(struct pipeline *pipeline)
{
    int64_t ready_at_ms = rate_ready_at(&pipeline->rate, pipeline->now_ms);
    if (ready_at_ms <= pipeline->now_ms)
        return true;
    pipeline->hungry = true;
    pipeline_wake_by(pipeline, ready_at_ms);
    return false;
}

/* False when the slot, and so the line behind it, must wait. */
static bool serve(struct pipeline *pipeline, struct slot *slot)
{
    if (is_line_stopped(pipeline) || is_void(pipeline, slot)) {
        make_way(pipeline, slot);
        recording_park(pipeline, slot, false);
        return true;
    }
    if (pipeline->status.in_flight >= pipeline->breaker.allowed ||
        pipeline->now_ms >= pipeline->lease_until_ms)
        return false;
    struct slot *holder =
        slot->errand == ERRAND_CHARGE
            ? text_table_get(&pipeline->customers, slot->entry.command->customer_id)
            : NULL;
    if (holder)
        wait_behind(pipeline, slot, holder);
    else if (has_token(pipeline))
        start(pipeline, slot);
    else
        return false;
    return true;
}

static void end_backoffs(struct pipeline *pipeline)
{
    bool all = is_line_stopped(pipeline);
    if (all || pipeline->now_ms >= pipeline->backoff_wake_at_ms) {
        pipeline->backoff_wake_at_ms = INT64_MAX;
        struct slot *next = TAILQ_FIRST(&pipeline->queues[STAGE_BACKOFF]);
        for (struct slot *slot; (slot = next);) {
            next = TAILQ_NEXT(slot, link);
            if (all || slot->wake_at_ms <= pipeline->now_ms)
                slot_move(pipeline, slot, STAGE_READY);
            else
                pipeline->backoff_wake_at_ms =
                    min_i64(pipeline->backoff_wake_at_ms, slot->wake_at_ms);
        }
    }
    pipeline_wake_by(pipeline, pipeline->backoff_wake_at_ms);
}

static void probe(struct pipeline *pipeline)
{
    if (pipeline->breaker.allowed > 0 || pipeline->probing || !pipeline_is_working(pipeline))
        return;
    if (pipeline->now_ms < pipeline->breaker.probe_at_ms) {
        pipeline_wake_by(pipeline, pipeline->breaker.probe_at_ms);
    } else if (has_token(pipeline)) {
        pipeline->probing = true;
        pipeline->probe = (struct call){.path = "/v1/account", .api_version = STRIPE_API_VERSION};
        launch(pipeline, &pipeline->probe);
    }
}

void calls_step(struct pipeline *pipeline)
{
    end_backoffs(pipeline);
    probe(pipeline);
    struct slot *slot;
    do
        slot = TAILQ_FIRST(&pipeline->queues[STAGE_READY]);
    while (slot && serve(pipeline, slot));
}

void pipeline_call_done(struct pipeline *pipeline, struct call *call,
                        const struct stripe_reply *reply, int64_t now_ms)
{
    pipeline->now_ms = now_ms;
    pipeline->status.in_flight--;
    bool answered = reply->delivery == DELIVERY_ANSWERED;
    if (call == &pipeline->probe) {
        /* A restricted key may lack the right to this read, and 403 shows that Stripe knows it. */
        pipeline->probing = false;
        breaker_note_probe(&pipeline->breaker,
                           answered && (reply->status == 200 || reply->status == 403), now_ms);
        return;
    }
    struct slot *slot = CONTAINER_OF(call, struct slot, call);
    if (slot->errand == ERRAND_CHARGE) {
        text_table_remove(&pipeline->customers, slot->entry.command->customer_id);
        make_way(pipeline, slot);
        answers_charge_done(pipeline, slot, reply);
    } else {
        resolver_read_done(pipeline, slot, reply);
    }
}

void calls_note_answer(struct pipeline *pipeline, bool throttled)
{
    pipeline->status.throttled += throttled;
    rate_note_answer(&pipeline->rate, throttled, pipeline->now_ms);
}
