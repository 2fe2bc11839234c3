#include "perf/stub/waits.h"

struct timer {
    int64_t due_us;
    struct wait wait;
};

void waits_init(struct waits *waits)
{
    *waits = (struct waits){.by_time = g_sequence_new(g_free)};
}

static int compare_timers(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct timer *a = left;
    const struct timer *b = right;
    return (a->due_us > b->due_us) - (a->due_us < b->due_us);
}

void waits_add(struct waits *waits, int64_t delay_ms, struct wait wait)
{
    if (delay_ms == 0) {
        wait.resume(wait.context);
        return;
    }
    struct timer *timer = g_new(struct timer, 1);
    timer->due_us = delay_ms > INT_MAX ? WAIT_FOREVER : g_get_monotonic_time() + delay_ms * 1000;
    timer->wait = wait;
    waits->held += wait.reason != WAIT_LATENCY;
    g_sequence_insert_sorted(waits->by_time, timer, compare_timers, NULL);
}

static void fire(struct waits *waits, GSequenceIter *position)
{
    const struct timer *timer = g_sequence_get(position);
    struct wait wait = timer->wait;
    waits->held -= wait.reason != WAIT_LATENCY;
    g_sequence_remove(position);
    wait.resume(wait.context);
}

int waits_run_due(struct waits *waits)
{
    int64_t now_us = g_get_monotonic_time();
    while (!g_sequence_is_empty(waits->by_time)) {
        GSequenceIter *first = g_sequence_get_begin_iter(waits->by_time);
        const struct timer *timer = g_sequence_get(first);
        if (timer->due_us == WAIT_FOREVER)
            break;
        if (timer->due_us > now_us)
            return (int)((timer->due_us - now_us + 999) / 1000);
        fire(waits, first);
    }
    return -1;
}

int64_t waits_release(struct waits *waits, enum wait_reason reason, const char *payment_id)
{
    /* Resumed work may wait again, and that wait is for the next release. */
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (GSequenceIter *position = g_sequence_get_begin_iter(waits->by_time);
         !g_sequence_iter_is_end(position); position = g_sequence_iter_next(position)) {
        const struct timer *timer = g_sequence_get(position);
        if (timer->wait.reason == reason &&
            (!payment_id || g_strcmp0(payment_id, timer->wait.payment_id) == 0))
            g_ptr_array_add(chosen, position);
    }
    for (unsigned i = 0; i < chosen->len; i++)
        fire(waits, chosen->pdata[i]);
    return chosen->len;
}
