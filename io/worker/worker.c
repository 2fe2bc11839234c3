#include "io/worker/worker.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/payment/pace.h"
#include "core/settings/policy_text.h"
#include "io/stripe/fanout.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/program.h"
#include "io/sys/progress.h"
#include "io/worker/connections.h"
#include "io/worker/jobs/runner.h"
#include "io/worker/metrics.h"
#include "io/worker/schemas.h"

enum {
    SPARE_FILES = 128,
    /* How long a worker with nothing in hand waits for its tasks before it exits. */
    TASK_PATIENCE_MS = 3000,
    PROGRESS_SAMPLE_MS = 1000,
    PROGRESS_LOG_MS = 10000,
};

/* How a run is going: a line that is redrawn on a terminal, and elsewhere logged now and then. */
struct progress {
    int64_t sampled_at_ms;
    int64_t finished; /* records, at that time */
    double records_per_s;
    int64_t logged_at_ms;
    int64_t logged_finished;
};

struct worker {
    const struct settings *settings;
    bool drain;
    int64_t started_at_ms;
    struct event_base *base;
    struct pipeline *pipeline;
    struct connections connections;
    struct stripe_access access;
    struct fanout *fanout;
    struct schemas schemas;
    struct runner *runner; /* NULL until the first session is open */
    struct metrics *metrics;
    struct progress progress;

    bool stopping;
    int64_t stop_by_ms;
    enum worker_end end;
    struct error error;
};

static void start_op(void *context, struct ledger_op *op)
{
    struct worker *worker = context;
    if (op->kind == OP_BEAT)
        worker->connections.user.lag =
            worker->connections.consumer ? consumer_lag(worker->connections.consumer) : -1;
    if (op->kind == OP_BEAT && !trouble_stops_charges(op->beat.trouble) && worker->schemas.is_down)
        op->beat.trouble = TROUBLE_REGISTRY_DOWN;
    /* Writing a statement takes milliseconds, for which the step's calls should not wait. */
    fanout_flush(worker->fanout);
    lanes_start(worker->connections.lanes, op);
}

static void start_call(void *context, struct call *call)
{
    fanout_start(((struct worker *)context)->fanout, call);
}

static void store_offset(void *context, const struct checkpoint *checkpoint)
{
    struct worker *worker = context;
    consumer_store(worker->connections.consumer, checkpoint);
    metrics_note_commit(worker->metrics, clock_steady_ms());
}

static void notify(void *context, enum notice level, const char *event, const char *message)
{
    (void)context;
    log_line((enum log_level)level, event, "%s", message);
}

static void call_done(void *context, struct call *call, const struct stripe_reply *reply,
                      int64_t took_ms)
{
    struct worker *worker = context;
    metrics_note_call(worker->metrics, took_ms);
    pipeline_call_done(worker->pipeline, call, reply, clock_steady_ms());
}

/* Begins the orderly stop. The first reason stands, unless a later one is a failure. */
static void begin_stop(struct worker *worker, enum worker_end end, const char *failure)
{
    if (!worker->stopping || (end == WORKER_FAILED && worker->end != WORKER_FAILED)) {
        worker->end = end;
        error_format(&worker->error, "%s", failure ? failure : "");
    }
    if (!worker->stopping)
        worker->stop_by_ms = clock_steady_ms() + worker->settings->shutdown_timeout_ms;
    worker->stopping = worker->connections.stopping = true;
    pipeline_stop(worker->pipeline);
    runner_stop(worker->runner);
    schemas_stop(&worker->schemas);
}

static void on_signal(evutil_socket_t number, short events, void *context)
{
    (void)events;
    struct worker *worker = context;
    if (worker->stopping) {
        /* One closed terminal sends several hang-ups. */
        if (number != SIGHUP)
            worker->stop_by_ms = 0;
        return;
    }
    log_line(LEVEL_INFO, "stopping", "finishing %s in flight; a second signal stops at once",
             output_count_of(pipeline_status(worker->pipeline)->in_flight, "call").text);
    begin_stop(worker, WORKER_STOPPED, NULL);
}

static void on_timer(evutil_socket_t socket, short events, void *context)
{
    (void)socket, (void)events, (void)context;
}

/* True when there may be more to read at once. */
static bool read_records(struct worker *worker)
{
    if (!worker->connections.consumer || worker->connections.starting)
        return false;
    struct error error;
    schema_cache_expire(&worker->schemas.cache, clock_steady_ms());
    enum poll_result result = consumer_poll(worker->connections.consumer, &error);
    if (result == POLL_FENCED)
        connections_note_fenced(&worker->connections);
    if (result == POLL_ID_TAKEN)
        connections_note_id_taken(&worker->connections);
    if (result == POLL_FATAL)
        begin_stop(worker, WORKER_FAILED, error.message);
    return result == POLL_MORE;
}

static const struct schema_need *awaited_schema(const struct worker *worker)
{
    return worker->connections.consumer && !worker->stopping
               ? consumer_awaited_schema(worker->connections.consumer)
               : NULL;
}

static bool is_over(struct worker *worker, int64_t now_ms)
{
    const struct pipeline_status *status = pipeline_status(worker->pipeline);
    if (!worker->stopping)
        return false;
    if (status->settled) {
        worker->stop_by_ms = min_i64(worker->stop_by_ms, now_ms + TASK_PATIENCE_MS);
        return !(worker->connections.task.running || worker->schemas.task.running) ||
               now_ms >= worker->stop_by_ms;
    }
    if (now_ms < worker->stop_by_ms)
        return false;
    if (status->in_hand > 0)
        begin_stop(worker, WORKER_FAILED,
                   "stopped before every outcome was recorded; the next worker asks Stripe about "
                   "those payments, and none is lost");
    return true;
}

static int64_t count_finished(const struct pipeline_status *status)
{
    int64_t count =
        status->duplicates + status->tombstones + status->left_out + status->dead_letters;
    for (int state = 0; state < STATE_COUNT; state++)
        count += state == STATE_QUEUED ? 0 : status->written[state];
    return count;
}

static char *describe_progress(const struct progress *progress,
                               const struct pipeline_status *status, int64_t lag)
{
    struct buffer line = {0};
    buffer_format(&line, "%s paid, %s declined, %s | %s/s",
                  output_count(status->written[STATE_SUCCEEDED]).text,
                  output_count(status->written[STATE_DECLINED]).text,
                  output_count_of(status->duplicates, "duplicate").text,
                  output_count((int64_t)(progress->records_per_s + 0.5)).text);
    if (lag >= 0)
        buffer_format(&line, " | lag %s", output_count(lag).text);
    if (status->paused || status->stripe_down)
        buffer_add_text(&line, status->paused ? " | paused" : " | waiting for Stripe");
    else if (lag > 0 && progress->records_per_s > 0.1)
        buffer_format(
            &line, " | %s left",
            output_duration((int64_t)((double)lag / progress->records_per_s + 1) * 1000).text);
    return buffer_take(&line);
}

/* Does its work about once a second, however often it is called. A negative lag is not known. */
static void update_progress(struct progress *progress, const struct pipeline_status *status,
                            int64_t lag, int64_t now_ms)
{
    if (progress->sampled_at_ms == 0)
        progress->sampled_at_ms = progress->logged_at_ms = now_ms;
    if (now_ms - progress->sampled_at_ms < PROGRESS_SAMPLE_MS)
        return;
    int64_t finished = count_finished(status);
    double rate =
        (double)(finished - progress->finished) * 1000 / (double)(now_ms - progress->sampled_at_ms);
    progress->records_per_s = progress->finished ? (progress->records_per_s * 2 + rate) / 3 : rate;
    progress->finished = finished;
    progress->sampled_at_ms = now_ms;

    char *line = describe_progress(progress, status, lag);
    if (progress_is_shown()) {
        progress_show(line);
    } else if (now_ms - progress->logged_at_ms >= PROGRESS_LOG_MS &&
               finished != progress->logged_finished) {
        log_line(LEVEL_INFO, "progress", "%s", line);
        progress->logged_at_ms = now_ms;
        progress->logged_finished = finished;
    }
    free(line);
}

static void update_metrics(struct worker *worker, int64_t now_ms)
{
    const struct pipeline_status *status = pipeline_status(worker->pipeline);
    const struct connections *connections = &worker->connections;
    /* The pipeline learns its trouble from heartbeats, which cannot tell that they are stalled. */
    enum trouble trouble = connections->relapse.message[0] ? TROUBLE_CANNOT_CONNECT
                           : !connections->lanes           ? connections->trouble
                           : status->ledger_stalled        ? TROUBLE_DATABASE_STALLED
                           : worker->schemas.is_down       ? TROUBLE_REGISTRY_DOWN
                                                           : status->trouble;
    metrics_update(worker->metrics,
                   &(struct vitals){*status, connections->lanes != NULL, connections->user.lag,
                                    worker->schemas.is_down, trouble},
                   now_ms);
}

/* The jobs wait for the first session, which has migrated the ledger and checked the key. */
static void start_jobs_once(struct worker *worker)
{
    if (worker->runner || !worker->connections.has_run)
        return;
    log_line(LEVEL_INFO, "started", "worker %s of ledger %s charges through %s",
             worker->connections.user.identity.id, worker->settings->ledger_name,
             worker->access.url);
    worker->runner = runner_start(worker->settings, worker->drain);
    if (worker->stopping)
        runner_stop(worker->runner);
}

static void stop_if_due(struct worker *worker)
{
    const struct pipeline_status *status = pipeline_status(worker->pipeline);
    struct connections *connections = &worker->connections;
    if (connections->fatal.message[0])
        begin_stop(worker, WORKER_FAILED, connections->fatal.message);
    bool is_drained = status->drained && connections->consumer && !awaited_schema(worker) &&
                      consumer_is_confirmed(connections->consumer) &&
                      runner_lets_drain_end(worker->runner);
    if (worker->drain && (is_drained || status->paused) && !worker->stopping)
        begin_stop(worker, status->paused ? WORKER_PAUSED : WORKER_DRAINED, NULL);
    if (status->outdated)
        begin_stop(worker, WORKER_FAILED,
                   "a newer program has migrated the ledger; upgrade chargeonce");
}

/* Does all that is possible now, and returns when to come again unless an event comes first. */
static int64_t step(struct worker *worker)
{
    start_jobs_once(worker);
    stop_if_due(worker);
    bool has_more = read_records(worker);
    int64_t now_ms = clock_steady_ms();
    /* The step may tell the ledger that this worker obeys new facts. */
    fanout_set_permit(worker->fanout, pipeline_permit(worker->pipeline, now_ms));
    int64_t wake_at_ms = pipeline_step(worker->pipeline, now_ms);
    wake_at_ms = min_i64(wake_at_ms, connections_tend(&worker->connections, now_ms));
    fanout_set_permit(worker->fanout, pipeline_permit(worker->pipeline, now_ms));
    fanout_flush(worker->fanout);
    wake_at_ms = min_i64(
        wake_at_ms, schemas_tend(&worker->schemas, worker->base, awaited_schema(worker), now_ms));
    update_progress(&worker->progress, pipeline_status(worker->pipeline),
                    worker->connections.user.lag, now_ms);
    update_metrics(worker, now_ms);
    runner_note_pace(worker->runner, pipeline_status(worker->pipeline)->flat_out);
    return has_more ? now_ms : wake_at_ms;
}

static void loop(struct worker *worker)
{
    struct event *events[] = {
        evtimer_new(worker->base, on_timer, NULL),
        evsignal_new(worker->base, SIGTERM, on_signal, worker),
        evsignal_new(worker->base, SIGINT, on_signal, worker),
        evsignal_new(worker->base, SIGHUP, on_signal, worker),
    };
    INVARIANT(events[0] && events[1] && events[2] && events[3]);
    event_add(events[1], NULL);
    event_add(events[2], NULL);
    if (program_heeds_hangup())
        event_add(events[3], NULL);
    for (;;) {
        int64_t wake_at_ms = step(worker);
        int64_t now_ms = clock_steady_ms();
        if (is_over(worker, now_ms))
            break;
        int64_t wait_ms = max_i64(wake_at_ms - now_ms, 0);
        event_add(events[0], &(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000});
        event_base_loop(worker->base, EVLOOP_ONCE);
    }
    for (size_t i = 0; i < COUNT_OF(events); i++)
        event_free(events[i]);
    progress_show(NULL);
}

/* Raises the limit on open files, and says how many calls fit. Each multi handle has a socket pair
 * of its own. */
static int64_t count_connections(void)
{
    struct rlimit files;
    INVARIANT(getrlimit(RLIMIT_NOFILE, &files) == 0);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    int64_t most = files.rlim_cur < INT32_MAX ? (int64_t)files.rlim_cur : INT32_MAX;
    return (most - SPARE_FILES) * 8 / 9;
}

static bool allow_connections(int64_t concurrency, struct error *error)
{
    return concurrency <= count_connections() ||
           error_set(error,
                     "--concurrency %" PRId64 " needs %" PRId64 " open files; raise `ulimit -n`",
                     concurrency, (concurrency * 9 + 7) / 8 + SPARE_FILES);
}

static struct pipeline *create_pipeline(struct worker *worker)
{
    const struct settings *settings = worker->settings;
    struct pipeline_config config = {
        .rules = settings_record_rules(settings),
        .ledger_name = settings->ledger_name,
        .api = (enum stripe_api)settings->stripe_api,
        .is_for_account = worker->access.account && !worker->access.is_of_organisation,
        .batch_size = settings->batch_size,
        .concurrency = settings->concurrency,
        .concurrency_max =
            settings->has_concurrency ? 0 : min_i64(CONCURRENCY_MAX, count_connections()),
        .key_window_ms = settings->key_window_ms,
        .drain = worker->drain,
        .seed = (uint64_t)clock_unix_ms() * (uint64_t)getpid(),
    };
    config.rules.schemas = &worker->schemas.cache;
    return pipeline_create(
        &config, &(struct pipeline_effects){worker, start_op, start_call, store_offset, notify});
}

static void work(struct worker *worker, struct worker_report *report)
{
    worker->pipeline = worker->connections.pipeline = create_pipeline(worker);
    worker->fanout = fanout_create(worker->base, &worker->access, call_done, worker);
    loop(worker);
    report->status = *pipeline_status(worker->pipeline);
    report->elapsed_ms = clock_steady_ms() - worker->started_at_ms;
    fanout_destroy(worker->fanout);
    if (!connections_close(&worker->connections))
        report->left_threads = true;
    if (!runner_end(worker->runner))
        report->left_threads = true;
    pipeline_destroy(worker->pipeline);
}

static void log_loop_message(int severity, const char *message)
{
    (void)severity;
    log_line(LEVEL_DEBUG, "libevent", "%s", message);
}

static bool set_up(struct worker *worker, struct error *error)
{
    const struct settings *settings = worker->settings;
    event_set_log_callback(log_loop_message);
    worker->base = worker->connections.base = event_base_new();
    INVARIANT(worker->base);
    if (!allow_connections(settings->concurrency, error) ||
        !schemas_open(&worker->schemas, settings, error) ||
        !stripe_access_load(&worker->access, settings, error))
        return false;
    worker->connections.stripe = stripe_client_create(settings, error);
    if (!worker->connections.stripe || !settings->metrics_listen)
        return worker->connections.stripe != NULL;
    worker->metrics =
        metrics_create(worker->base, settings, &worker->connections.user.in_force.caps, error);
    return worker->metrics != NULL;
}

enum worker_end worker_run(const struct settings *settings, bool drain,
                           struct worker_report *report, struct error *error)
{
    struct worker *worker = must_alloc(1, sizeof *worker);
    worker->settings = settings;
    worker->drain = drain;
    worker->started_at_ms = clock_steady_ms();
    worker->end = WORKER_FAILED;
    worker->connections = (struct connections){
        .settings = settings,
        .user = {.group = settings->group, .own = policy_of_settings(settings), .lag = -1},
        .started_at_ms = worker->started_at_ms,
        .drain = drain,
    };
    *report = (struct worker_report){0};
    if (set_up(worker, &worker->error))
        work(worker, report);
    enum worker_end end = worker->end;
    *error = worker->error;
    stripe_access_free(&worker->access);
    if (!metrics_destroy(worker->metrics))
        report->left_threads = true;
    if (!schemas_close(&worker->schemas))
        report->left_threads = true;
    /* A thread that still blocks keeps what it uses. */
    if (!report->left_threads) {
        if (worker->connections.stripe)
            stripe_client_destroy(worker->connections.stripe);
        event_base_free(worker->base);
        free(worker);
    }
    return end;
}
