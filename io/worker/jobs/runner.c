#include "io/worker/jobs/runner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/payment/timing.h"
#include "io/account/account.h"
#include "io/ledger/facts.h"
#include "io/ledger/ledger.h"
#include "io/ledger/recent_successes.h"
#include "io/ledger/wire.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/thread.h"
#include "io/worker/jobs/fees.h"
#include "io/worker/jobs/job.h"
#include "io/worker/jobs/results.h"

enum {
    TICK_MS = 1000,
    /* Even a busy job leaves its lease free for this long, so that `sync` can take it. */
    BUSY_TICK_MS = 200,
    LEASE_POLL_MS = 100,
    /* How often a drain tries a job that it awaits, when the connection fails under it. */
    DRAIN_TRIES = 3,
    LOG_AGAIN_AFTER_MS = 15 * 60 * 1000,
    /* How long a worker that exits waits for each thread. */
    JOBS_END_MS = 250,
    RESULTS_END_MS = 5000,
};

/* In the order that they run in. */
static const struct job *const jobs[] = {
    &job_indexes, &job_events, &job_polls,      &job_superseded,
    &job_retries, &job_fees,   &job_forgetting,
};

struct thread {
    pthread_t id;
    int stop_fd; /* readable once the thread is asked to stop */
};

struct runner {
    const struct settings *settings;
    bool drain;
    _Atomic int64_t drain_may_end_ms;
    _Atomic bool is_worker_flat_out;
    struct thread jobs_thread;
    struct thread results_thread; /* only with --results-topic */

    /* These belong to the jobs' thread. */
    struct job_env env;
    int64_t outage_is_long_at_ms;
    struct logged_failure {
        struct error error;
        int64_t at_ms;
    } logged[COUNT_OF(jobs)];
};

/* Running one job */

/* libpq still calls a connection good after it has timed out. */
static bool is_connected(const struct job_env *env)
{
    return PQstatus(env->db) == CONNECTION_OK && !wire_has_timed_out(env->db);
}

static bool connect_if_needed(struct job_env *env, struct error *error)
{
    if (is_connected(env))
        return true;
    PQfinish(env->db);
    env->db =
        db_connect_with_timeout(env->settings->database, env->settings->database_timeout_ms, error);
    if (!env->db)
        return false;
    env->connected_at_ms = clock_steady_ms();
    recent_successes_forget();
    return true;
}

/* A server that refuses even a lease, as a standby does, is given up like one that is gone, so that
 * the next connection can find the primary. */
static bool take_lease(struct job_env *env, const struct job *job, bool now, bool *is_taken,
                       struct error *error)
{
    if (connect_if_needed(env, error) && job_take_lease(env, job, now, is_taken, error))
        return true;
    if (is_connected(env)) {
        PQfinish(env->db);
        env->db = NULL;
    }
    return false;
}

static bool run_once(struct job_env *env, const struct job *job, struct error *error)
{
    env->has_more = false;
    bool ok = job->run(env, error);
    env->has_more &= ok;
    return ok;
}

/* A timeout fails the job even where it met a statement whose error is ignored. */
static bool end_job(struct job_env *env, bool ok, int64_t due_in_ms, struct error *error)
{
    if (is_connected(env))
        job_release_lease(env, due_in_ms, ok ? NULL : error->message);
    return wire_has_timed_out(env->db) ? wire_explain_timeout(env->db, error) : ok;
}

/* Runs the job once, if it is due and no other process has it. */
static bool run_if_due(struct job_env *env, const struct job *job, struct error *error)
{
    bool is_taken = false;
    env->has_more = false;
    if (!take_lease(env, job, false, &is_taken, error))
        return false;
    if (!is_taken)
        return true;
    bool ok = run_once(env, job, error);
    return end_job(env, ok, env->has_more ? 0 : job->every_ms, error);
}

/* Waits until the job is free, and runs it until it has nothing left. The wait lasts only while the
 * holder makes progress, since one that stalls no longer renews its lease. */
static bool run_to_end(struct job_env *env, const struct job *job, struct error *error)
{
    for (bool is_taken = false; !is_taken;) {
        if (!take_lease(env, job, true, &is_taken, error))
            return false;
        if (env->is_behind)
            return job != &job_events ||
                   error_set(error, "the ledger may have lost writes, and events wait until it is "
                                    "restored; see `chargeonce status`");
        if (!is_taken && !job_sleep(env, LEASE_POLL_MS))
            return error_set(error, "the worker is stopping");
    }
    bool ok = true;
    do
        ok = job_renew_lease(env, error) && run_once(env, job, error);
    while (ok && env->has_more);
    return end_job(env, ok, job->every_ms, error);
}

static void close_env(struct job_env *env)
{
    PQfinish(env->db);
    stripe_client_destroy(env->stripe);
}

/* A worker's timetable */

/* A failure that repeats is logged now and then, and one that the worker's stop causes never.
 * A lost connection is no job's fault, and the worker reports an outage itself. It is a warning
 * only when it lasts, since PostgreSQL may be refusing this connection alone. */
static void log_failure(struct runner *runner, size_t job, const struct error *error)
{
    struct logged_failure *logged = &runner->logged[job];
    int64_t now_ms = clock_steady_ms();
    bool is_repeat = text_equal(error->message, logged->error.message) &&
                     now_ms - logged->at_ms < LOG_AGAIN_AFTER_MS;
    if (is_repeat || !job_sleep(&runner->env, 0))
        return;
    if (is_connected(&runner->env) || wire_has_timed_out(runner->env.db)) {
        log_line(LEVEL_WARN, "job_failed", "%s: %s. Charging does not wait for this job",
                 jobs[job]->name, error->message);
    } else {
        bool is_long = now_ms >= runner->outage_is_long_at_ms;
        log_line(is_long ? LEVEL_WARN : LEVEL_DEBUG, is_long ? "job_failed" : "jobs",
                 "the background jobs wait for the ledger: %s", error->message);
        if (!is_long)
            return;
    }
    *logged = (struct logged_failure){*error, now_ms};
}

static void run_awaited_job(struct runner *runner, size_t job)
{
    struct job_env *env = &runner->env;
    struct error error;
    for (int tries = 1; !run_to_end(env, jobs[job], &error); tries++) {
        log_failure(runner, job, &error);
        if (is_connected(env) || tries == DRAIN_TRIES || !job_sleep(env, TICK_MS))
            return;
    }
}

static void run_awaited_jobs(struct runner *runner)
{
    for (size_t job = 0; job < COUNT_OF(jobs); job++) {
        if (jobs[job]->in_drain == DRAIN_AWAITS)
            run_awaited_job(runner, job);
    }
    runner->drain_may_end_ms = runner->env.has_queued ? clock_steady_ms() + LEASE_MS : 0;
}

/* True when a job has more to do. */
static bool run_due_jobs(struct runner *runner)
{
    struct job_env *env = &runner->env;
    struct error error;
    bool has_more = false;
    for (size_t job = 0; job < COUNT_OF(jobs) && job_sleep(env, 0); job++) {
        if (runner->drain && jobs[job]->in_drain != DRAIN_RUNS)
            continue;
        if (!run_if_due(env, jobs[job], &error))
            log_failure(runner, job, &error);
        /* While the ledger is out of reach, one try and one line of the log stand for all jobs. */
        if (!env->db)
            return false;
        if (is_connected(env))
            runner->outage_is_long_at_ms = clock_steady_ms() + env->settings->database_timeout_ms;
        has_more |= env->has_more;
    }
    return has_more;
}

static void *run_jobs(void *context)
{
    struct runner *runner = context;
    runner->env = (struct job_env){.settings = runner->settings,
                                   .stop_fd = runner->jobs_thread.stop_fd,
                                   .started_at_ms = clock_steady_ms()};
    if (runner->drain)
        run_awaited_jobs(runner);
    for (bool go_on = true; go_on;) {
        runner->env.is_worker_flat_out = runner->is_worker_flat_out;
        bool hurries = run_due_jobs(runner) && !runner->env.is_worker_flat_out;
        go_on = job_sleep(&runner->env, hurries ? BUSY_TICK_MS : TICK_MS);
    }
    close_env(&runner->env);
    return NULL;
}

static void *run_results(void *context)
{
    const struct runner *runner = context;
    results_publish(runner->settings, runner->results_thread.stop_fd);
    return NULL;
}

/* A worker's threads */

static void start_thread(struct thread *thread, void *(*run)(void *context), struct runner *runner)
{
    thread->stop_fd = eventfd(0, EFD_CLOEXEC);
    INVARIANT(thread->stop_fd >= 0);
    INVARIANT(pthread_create(&thread->id, NULL, run, runner) == 0);
}

static void stop_thread(const struct thread *thread)
{
    INVARIANT(eventfd_write(thread->stop_fd, 1) == 0);
}

/* False when the thread has not ended in time, and is left behind. */
static bool end_thread(const struct thread *thread, int64_t timeout_ms)
{
    stop_thread(thread);
    if (!thread_join_within(thread->id, timeout_ms)) {
        pthread_detach(thread->id);
        return false;
    }
    close(thread->stop_fd);
    return true;
}

struct runner *runner_start(const struct settings *settings, bool drain)
{
    struct runner *runner = must_alloc(1, sizeof *runner);
    runner->settings = settings;
    runner->drain = drain;
    runner->drain_may_end_ms = INT64_MAX;
    start_thread(&runner->jobs_thread, run_jobs, runner);
    if (settings->results_topic)
        start_thread(&runner->results_thread, run_results, runner);
    return runner;
}

bool runner_lets_drain_end(const struct runner *runner)
{
    return !runner || clock_steady_ms() >= runner->drain_may_end_ms;
}

void runner_note_pace(struct runner *runner, bool is_worker_flat_out)
{
    if (runner && runner->is_worker_flat_out != is_worker_flat_out)
        runner->is_worker_flat_out = is_worker_flat_out;
}

void runner_stop(struct runner *runner)
{
    if (runner)
        stop_thread(&runner->jobs_thread);
}

bool runner_end(struct runner *runner)
{
    if (!runner)
        return true;
    bool results_ended =
        !runner->settings->results_topic || end_thread(&runner->results_thread, RESULTS_END_MS);
    if (!results_ended)
        results_log_left("Kafka or PostgreSQL is not answering");
    if (!end_thread(&runner->jobs_thread, JOBS_END_MS) || !results_ended)
        return false;
    free(runner);
    return true;
}

/* `sync` */

/* The error is that of the first job to fail. */
static bool run_all_to_end(struct job_env *env, struct error *error)
{
    bool ok = true;
    struct error later;
    for (size_t job = 0; job < COUNT_OF(jobs); job++)
        ok &= run_to_end(env, jobs[job], ok ? error : &later);
    return ok;
}

bool sync_run(struct settings *settings, struct sync_report *report, struct error *error)
{
    struct job_env env = {settings, ledger_join(settings, error), .stop_fd = -1, .is_sync = true};
    if (!env.db)
        return false;
    wire_set_timeout(env.db, settings->database_timeout_ms);
    env.started_at_ms = env.connected_at_ms = clock_steady_ms();
    env.stripe = account_connect(env.db, settings, error);
    bool ok = env.stripe && run_all_to_end(&env, error);
    *report = (struct sync_report){.booked = env.booked, .has_queued = env.has_queued};
    ok = ok && events_read_trouble(env.db, &report->trouble, error) &&
         fees_read_refusal(env.db, &report->fees_refusal, error) &&
         (env.booked.mismatches == 0 || facts_await_workers(env.db, error));
    close_env(&env);
    return ok;
}
