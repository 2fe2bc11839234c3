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
    int64_t left; /* -1 before the first look */
    int64_t lag;
    int64_t most_left;
    int64_t moved_ms;
};

static int64_t count_unknown(const json_t *status)
{
    return status_count(status, STATE_UNKNOWN) + status_count_refunds(status, STATE_UNKNOWN);
}

static void note(struct watch *watch, const json_t *status)
{
    int64_t left = document_integer(status_internal(status), "waiting") + count_unknown(status);
    int64_t lag = document_integer(status, "lag");
    if (left != watch->left || lag < watch->lag)
        watch->moved_ms = clock_steady_ms();
    watch->left = left;
    watch->lag = lag;
    watch->most_left = max_i64(watch->most_left, left);
}

static bool is_over(const struct watch *watch, const json_t *status,
                    const struct settings *settings, int64_t patience_ms)
{
    int64_t still_ms = clock_steady_ms() - watch->moved_ms;
    if (!status_is_whole(status))
        return still_ms >= patience_ms;
    if (document_length(status, "pauses") > 0)
        return true;
    if (watch->left == 0)
        return settings->brokers || still_ms >= LAG_AGE_MS;
    return still_ms >= patience_ms && (watch->left == count_unknown(status) ||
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
    if (document_flag(charging, "stuck") && !text_equal(document_text(charging, "state"), "paused"))
        buffer_format(&text, "; stuck: %s", document_text(charging, "state"));
    progress_part((double)ended / (double)max_i64(ended + watch->left, 1), text.data);
    buffer_free(&text);
}

json_t *wait_for_workers(PGconn *db, const struct settings *settings, const char *run,
                         int64_t patience_ms, struct error *error)
{
    struct watch watch = {.left = -1};
    for (;;) {
        int64_t asked_ms = clock_steady_ms();
        json_t *status = status_read(db, settings, run, false, error);
        if (!status)
            return NULL;
        note(&watch, status);
        if (is_over(&watch, status, settings, patience_ms))
            return status;
        show(&watch, status);
        json_decref(status);
        clock_sleep_ms(max_i64(POLL_MS, REST_FACTOR * (clock_steady_ms() - asked_ms)));
    }
}
