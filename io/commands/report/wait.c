#include "io/commands/report/wait.h"

#include <stdlib.h>

#include "io/sys/clock.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"

enum {
    POLL_MS = 200,
    /* A slow look rests so many times as long as it took, which leaves the database to the workers.
     */
    REST_FACTOR = 4,
    /* Without --brokers the lag is that of the workers' heartbeats, so it may be this old. */
    LAG_AGE_MS = 1500,
};

struct watch {
    int64_t left;
    int64_t most_left;
    /* What shows that something moves. */
    int64_t payments;
    int64_t at_hand; /* all that is left, but for the records that a run may have in Kafka */
    int64_t least_lag;
    int64_t moved_ms;
};

static int64_t count_unknown(const json_t *status)
{
    return status_count(status, STATE_UNKNOWN) + status_count_refunds(status, STATE_UNKNOWN);
}

static void note(struct watch *watch, const json_t *status)
{
    watch->left = document_integer(status_internal(status), "waiting") + count_unknown(status);
    watch->most_left = max_i64(watch->most_left, watch->left);
    int64_t payments = document_integer(status, "payments");
    int64_t at_hand = watch->left - document_integer(status, "not_yet_read");
    int64_t lag = document_integer(status, "lag");
    if (payments != watch->payments || at_hand != watch->at_hand || lag < watch->least_lag)
        watch->moved_ms = clock_steady_ms();
    watch->payments = payments;
    watch->at_hand = at_hand;
    watch->least_lag = min_i64(watch->least_lag, lag);
}

/* Whether Kafka may hold work that nothing tells of. */
static bool is_blind(const json_t *status)
{
    return !document_has(status, "lag") &&
           !(document_has(status, "books") && status_books_clear(status, "never_received"));
}

static bool is_over(const struct watch *watch, const json_t *status,
                    const struct settings *settings, int64_t patience_ms)
{
    int64_t still_ms = clock_steady_ms() - watch->moved_ms;
    if (document_length(status, "pauses") > 0)
        return true;
    if (watch->left == 0 && !is_blind(status))
        return (settings->brokers && !document_has(status, "lag_error")) || still_ms >= LAG_AGE_MS;
    return still_ms >= patience_ms && (watch->at_hand == count_unknown(status) ||
                                       document_flag(json_object_get(status, "charging"), "stuck"));
}

static void show(const struct watch *watch, const json_t *status)
{
    const json_t *charging = json_object_get(status, "charging");
    int64_t ended = document_text(status, "run")
                        ? document_integer(status, "payments") - document_integer(status, "open")
                        : watch->most_left - watch->left;
    struct buffer text = {0};
    buffer_format(&text, "%s to go", output_count(watch->left).text);
    if (document_integer(status, "seconds_left") > 0)
        buffer_format(&text, ", about %s",
                      output_duration(1000 * document_integer(status, "seconds_left")).text);
    /* A canary is charged while its run is paused. */
    const char *state = document_text(charging, "state");
    if (document_flag(charging, "stuck") && !text_equal(state, "paused"))
        buffer_format(&text, "; stuck: %s",
                      text_equal(state, "no_worker") ? "start `chargeonce run`" : state);
    progress_part((double)ended / (double)max_i64(ended + watch->left, 1), text.data);
    buffer_free(&text);
}

json_t *wait_for_workers(PGconn *db, const struct settings *settings, const char *run,
                         int64_t patience_ms, struct error *error)
{
    struct watch watch = {.least_lag = INT64_MAX};
    for (;;) {
        int64_t asked_ms = clock_steady_ms();
        json_t *status = status_read(db, settings, run, false, error);
        if (!status)
            return NULL;
        note(&watch, status);
        if (is_over(&watch, status, settings, patience_ms)) {
            if (watch.left > 0 || is_blind(status))
                json_object_set_new(status, "attention", json_true());
            return status;
        }
        show(&watch, status);
        json_decref(status);
        clock_sleep_ms(max_i64(POLL_MS, REST_FACTOR * (clock_steady_ms() - asked_ms)));
    }
}
