#include "batching/dispatch.h"

#include <math.h>
#include <stdlib.h>

#include "batching/breaker.h"
#include "batching/exchange.h"
#include "batching/rate.h"
#include "core/base/backoff.h"

enum {
    RETRY_FIRST_MS = 250,
    RETRY_MAX_MS = 5000,
    /* Time for a probe, and for a heartbeat to find the rows that are due. */
    TRIAL_HEAD_START_MS = 3 * BEAT_INTERVAL_MS,
};

struct dispatch {
    const struct pipeline_config *config;
    uint64_t random;
    struct slot_queue ready;
    struct slot_queue resting; /* between two tries */
    int64_t rest_ends_at_ms;   /* the earliest */
    struct text_table locks;   /* the charge that is ready or in flight for each customer */
    int64_t waiting;           /* in either queue, or behind a lock */
    int64_t in_flight;
    int64_t wake_at_ms;

    struct rate rate;
    bool waited_for_rate;
    struct breaker breaker;
    struct call probe;
    bool is_probing;
};

struct dispatch *dispatch_create(const struct pipeline_config *config)
{
    struct dispatch *dispatch = must_alloc(1, sizeof *dispatch);
    dispatch->config = config;
    dispatch->random = config->seed;
    dispatch->rest_ends_at_ms = dispatch->wake_at_ms = INT64_MAX;
    slot_queue_init(&dispatch->ready);
    slot_queue_init(&dispatch->resting);
    rate_init(&dispatch->rate, config->rate_limited);
    breaker_init(&dispatch->breaker, config->concurrency);
    return dispatch;
}

void dispatch_destroy(struct dispatch *dispatch)
{
    text_table_free(&dispatch->locks);
    free(dispatch);
}

static bool needs_lock(const struct slot *slot)
{
    return slot->entry.payment.call == CALL_CHARGE;
}

static void line_up(struct dispatch *dispatch, struct slot *slot, int64_t now_ms)
{
    struct slot *holder =
        needs_lock(slot) ? text_table_add_hashed(&dispatch->locks, slot->lock, slot) : NULL;
    if (holder && !holder->behind) {
        holder->behind = must_alloc(1, sizeof *holder->behind);
        slot_queue_init(holder->behind);
    }
    slot_queue_push(holder ? holder->behind : &dispatch->ready, slot, now_ms);
}

/* The first slot behind this one gets the lock and goes next, with the others behind it. */
static void unlock(struct dispatch *dispatch, struct slot *slot)
{
    if (!needs_lock(slot))
        return;
    text_table_remove(&dispatch->locks, slot->lock);
    struct slot *next = slot->behind ? slot_queue_pop(slot->behind) : NULL;
    if (next) {
        next->behind = slot->behind;
        text_table_add_hashed(&dispatch->locks, next->lock, next);
        slot_queue_push_front(&dispatch->ready, next);
    } else {
        free(slot->behind);
    }
    slot->behind = NULL;
}

void dispatch_add(struct dispatch *dispatch, struct slot *slot, int64_t now_ms)
{
    dispatch->waiting++;
    if (slot->entry.step == STEP_CALL) {
        line_up(dispatch, slot, now_ms);
        return;
    }
    int64_t wait_ms = backoff_ms(RETRY_FIRST_MS, slot->entry.payment.tries - 1, RETRY_MAX_MS);
    slot->wake_at_ms = now_ms + backoff_jitter_ms(&dispatch->random, wait_ms);
    dispatch->rest_ends_at_ms = min_i64(dispatch->rest_ends_at_ms, slot->wake_at_ms);
    slot_queue_push(&dispatch->resting, slot, now_ms);
}

void dispatch_withdraw(struct dispatch *dispatch, struct slot *next)
{
    slot_unlink(next);
    unlock(dispatch, next);
    dispatch->waiting--;
}

void dispatch_withdraw_all(struct dispatch *dispatch, struct slot_queue *to, int64_t now_ms)
{
    for (struct slot *slot; (slot = TAILQ_FIRST(&dispatch->ready.slots));) {
        dispatch_withdraw(dispatch, slot);
        slot_queue_push(to, slot, now_ms);
    }
    dispatch->waiting -= dispatch->resting.count;
    slot_queue_move(&dispatch->resting, to, now_ms);
    /* What is left waits behind calls in flight. */
    size_t place = 0;
    for (struct slot *holder;
         dispatch->waiting > 0 && (holder = text_table_next(&dispatch->locks, &place));) {
        if (!holder->behind)
            continue;
        dispatch->waiting -= holder->behind->count;
        slot_queue_move(holder->behind, to, now_ms);
        free(holder->behind);
        holder->behind = NULL;
    }
}

static void end_rests(struct dispatch *dispatch, int64_t now_ms)
{
    dispatch->rest_ends_at_ms = INT64_MAX;
    struct slot *next = TAILQ_FIRST(&dispatch->resting.slots);
    for (struct slot *slot; (slot = next);) {
        next = TAILQ_NEXT(slot, link);
        if (slot->wake_at_ms <= now_ms) {
            slot_unlink(slot);
            line_up(dispatch, slot, now_ms);
        } else {
            dispatch->rest_ends_at_ms = min_i64(dispatch->rest_ends_at_ms, slot->wake_at_ms);
        }
    }
}

struct slot *dispatch_next(struct dispatch *dispatch, int64_t now_ms)
{
    if (now_ms >= dispatch->rest_ends_at_ms)
        end_rests(dispatch, now_ms);
    return TAILQ_FIRST(&dispatch->ready.slots);
}

static bool spend_rate(struct dispatch *dispatch, int64_t now_ms)
{
    int64_t ready_at_ms = rate_ready_at(&dispatch->rate, now_ms);
    if (ready_at_ms > now_ms) {
        dispatch->waited_for_rate = true;
        dispatch->wake_at_ms = ready_at_ms;
        return false;
    }
    rate_spend(&dispatch->rate);
    dispatch->in_flight++;
    return true;
}

struct call *dispatch_start(struct dispatch *dispatch, struct slot *next, int64_t now_ms)
{
    if (dispatch->in_flight >= dispatch->breaker.allowed || !spend_rate(dispatch, now_ms))
        return NULL;
    slot_unlink(next);
    dispatch->waiting--;
    next->is_calling = true;
    next->was_stopped = false;
    exchange_request(next, dispatch->config);
    return &next->call;
}

struct call *dispatch_probe(struct dispatch *dispatch, int64_t now_ms)
{
    if (!dispatch_is_down(dispatch) || dispatch->is_probing)
        return NULL;
    if (now_ms < dispatch->breaker.probe_at_ms) {
        dispatch->wake_at_ms = dispatch->breaker.probe_at_ms;
        return NULL;
    }
    dispatch->is_probing = spend_rate(dispatch, now_ms);
    dispatch->probe = (struct call){.path = "/v1/account", .api_version = STRIPE_API_VERSION};
    return dispatch->is_probing ? &dispatch->probe : NULL;
}

int64_t dispatch_wake_at(struct dispatch *dispatch)
{
    int64_t at_ms = dispatch->wake_at_ms;
    dispatch->wake_at_ms = INT64_MAX;
    return dispatch->resting.count > 0 ? min_i64(at_ms, dispatch->rest_ends_at_ms) : at_ms;
}

struct slot *dispatch_slot_of(const struct dispatch *dispatch, struct call *call)
{
    return call == &dispatch->probe ? NULL : CONTAINER_OF(call, struct slot, call);
}

void dispatch_probe_done(struct dispatch *dispatch, const struct stripe_reply *reply,
                         int64_t now_ms)
{
    dispatch->in_flight--;
    dispatch->is_probing = false;
    /* A restricted key may lack the right to this read, and 403 shows that Stripe knows it. */
    bool is_there =
        reply->delivery == DELIVERY_ANSWERED && (reply->status == 200 || reply->status == 403);
    breaker_note_probe(&dispatch->breaker, is_there, now_ms);
}

/* Whether a failure is Stripe's or the key's. A payment that was in doubt before, or a customer who
 * could not be read before, may fail for a cause of its own, again and again. Polls and look-ups
 * are held back by their schedule, and need not stop the charges. */
static bool speaks_of_outage(const struct slot *slot, enum reply_kind kind)
{
    const struct payment *payment = &slot->entry.payment;
    if (slot->was_stopped || payment->call == CALL_POLL || payment->call == CALL_LOOK_UP)
        return false;
    bool is_first_failure = payment->call == CALL_CHARGE
                                ? !payment->in_doubt
                                : payment->tries == 0 && payment->checks == 0;
    return kind == REPLY_FORBIDDEN || kind == REPLY_UNSENT ||
           (kind == REPLY_UNCLEAR && is_first_failure);
}

static bool note_failure(struct dispatch *dispatch, struct slot *slot,
                         const struct stripe_reply *reply, int64_t now_ms)
{
    bool was_down = dispatch_is_down(dispatch);
    bool begins = breaker_note_failure(&dispatch->breaker, stripe_refuses_key(reply), now_ms);
    /* The fault may be this payment's alone, so the next trial goes to another if one waits. */
    if (!was_down && dispatch_is_down(dispatch))
        slot->not_due_before_ms = dispatch->breaker.probe_at_ms + TRIAL_HEAD_START_MS;
    return begins;
}

void dispatch_done(struct dispatch *dispatch, struct slot *slot, const struct stripe_reply *reply,
                   int64_t now_ms, struct call_result *result)
{
    dispatch->in_flight--;
    slot->is_calling = false;
    unlock(dispatch, slot);
    exchange_answer(slot, dispatch->config, reply, &result->answer, &result->failure);
    enum reply_kind kind = result->answer.kind;
    rate_note_answer(&dispatch->rate, kind == REPLY_THROTTLED, now_ms);
    result->begins_outage =
        speaks_of_outage(slot, kind) && note_failure(dispatch, slot, reply, now_ms);
    bool has_run = kind == REPLY_OK || kind == REPLY_MISSING || kind == REPLY_INVALID ||
                   kind == REPLY_KEY_TAKEN;
    result->ends_outage = has_run && needs_lock(slot) && breaker_note_charge(&dispatch->breaker);
    if (has_run && !needs_lock(slot))
        breaker_note_read(&dispatch->breaker);
}

/* About what can be sent in a second or so, which is all that a crash can leave in doubt unsent. */
static int64_t window(const struct dispatch *dispatch, int64_t calls_per_s)
{
    const struct breaker *breaker = &dispatch->breaker;
    if (breaker->allowed == 0 || breaker->on_trial)
        return breaker->allowed;
    int64_t by_pace = breaker->allowed + min_i64(calls_per_s, 2 * dispatch->config->batch_size);
    return (int64_t)fmin((double)by_pace, 2 + rate_current(&dispatch->rate) * 1.5);
}

int64_t dispatch_room(const struct dispatch *dispatch, int64_t coming, int64_t calls_per_s)
{
    int64_t batch_size = dispatch->config->batch_size;
    int64_t size = window(dispatch, calls_per_s);
    int64_t room = size - dispatch->waiting - coming;
    /* Waiting for half of the window keeps the statements large. */
    return room * 2 < size && room < batch_size ? 0 : min_i64(room, batch_size);
}

bool dispatch_is_down(const struct dispatch *dispatch)
{
    return dispatch->breaker.allowed == 0;
}

void dispatch_set_share(struct dispatch *dispatch, double calls_per_s)
{
    if (dispatch->config->rate_limited)
        dispatch->rate.share = calls_per_s;
}

bool dispatch_waited_for_rate(struct dispatch *dispatch)
{
    bool waited = dispatch->waited_for_rate;
    dispatch->waited_for_rate = false;
    return waited;
}
