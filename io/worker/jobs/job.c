#include "io/worker/jobs/job.h"

#include <poll.h>
#include <stdlib.h>

#include "core/payment/timing.h"
#include "io/ledger/policy.h"
#include "io/sys/clock.h"
#include "io/sys/progress.h"
#include "io/worker/jobs/job.sql.h"

enum {
    JOB_LEASE_MS = WORKER_DEAD_MS,
    YIELD_AFTER_MS = 3000,
    FLAT_OUT_YIELD_AFTER_MS = 50,
    MARK_FROM_PAGES = 50,
};

/* The part of Stripe's rate that a job takes while workers wait for it. */
static const double background_share = 0.03;

bool job_sleep(const struct job_env *env, int64_t duration_ms)
{
    return poll(&(struct pollfd){env->stop_fd, POLLIN, 0}, 1, (int)duration_ms) <= 0;
}

bool job_take_lease(struct job_env *env, const struct job *job, bool now, bool *is_taken,
                    struct error *error)
{
    int64_t now_ms = clock_steady_ms();
    env->is_cut_short = env->key_is_refused = false;
    env->share = (struct rate_share){0};
    env->lease = (struct job_lease){job->name, .taken_at_ms = now_ms, .renewed_at_ms = now_ms};
    PGresult *row = db_query(env->db,
                             SQL(job_take_lease, .job = job->name, .now = db_flag(now),
                                 .lease_ms = db_number(JOB_LEASE_MS).text),
                             error);
    if (!row)
        return false;
    text_copy(env->lease.holder, sizeof env->lease.holder, db_text(row, 0, 0));
    *is_taken = env->lease.holder[0] != '\0';
    env->is_behind = db_boolean(row, 0, 1);
    text_copy(env->lease.mark, sizeof env->lease.mark, db_text(row, 0, 2));
    PQclear(row);
    return true;
}

static bool renew(struct job_env *env, struct error *error)
{
    struct job_lease *lease = &env->lease;
    if (!job_sleep(env, 0))
        return error_set(error, "the worker is stopping");
    if (clock_steady_ms() - lease->renewed_at_ms < BEAT_INTERVAL_MS)
        return true;
    lease->renewed_at_ms = clock_steady_ms();
    bool is_ours = false;
    return db_read_exists(env->db,
                          SQL(job_renew_lease, .job = lease->job, .holder = lease->holder,
                              .lease_ms = db_number(JOB_LEASE_MS).text),
                          &is_ours, error) &&
           (is_ours || error_set(error, "another process has taken over, after a long wait here"));
}

bool job_renew_lease(struct job_env *env, struct error *error)
{
    env->is_cut_short = !renew(env, error);
    return !env->is_cut_short;
}

void job_release_lease(struct job_env *env, int64_t due_in_ms, const char *failure)
{
    struct error ignored; /* a lease that stays behind runs out */
    if (PQtransactionStatus(env->db) != PQTRANS_IDLE)
        db_rollback(env->db);
    rate_share_leave(&env->share);
    PQclear(db_query(env->db,
                     SQL(job_release_lease, .job = env->lease.job, .holder = env->lease.holder,
                         .due_in_ms = db_number(due_in_ms).text, .failure = failure,
                         .is_cut_short = db_flag(env->is_cut_short)),
                     &ignored));
}

bool job_must_yield(struct job_env *env)
{
    int64_t turn_ms = env->is_worker_flat_out ? FLAT_OUT_YIELD_AFTER_MS : YIELD_AFTER_MS;
    bool must_yield = !env->is_sync && clock_steady_ms() - env->lease.taken_at_ms >= turn_ms;
    env->has_more |= must_yield;
    return must_yield;
}

static bool prepare_share(struct job_env *env, struct error *error)
{
    struct policy in_force;
    if (!env->stripe)
        env->stripe = stripe_client_create(env->settings, error);
    if (!env->stripe || !policy_read_in_force(env->db, env->settings, &in_force, error))
        return false;
    stripe_client_set_rate(env->stripe, 0);
    env->share = (struct rate_share){.db = env->db,
                                     .stripe = env->stripe,
                                     .rate = in_force.stripe_rate,
                                     .endpoint_rate = in_force.endpoint_rate,
                                     .most = env->is_sync ? 0 : background_share,
                                     .timeout_ms = env->settings->stripe_timeout_ms};
    return true;
}

struct stripe_client *job_stripe(struct job_env *env, struct error *error)
{
    bool ok = (env->share.stripe || prepare_share(env, error)) &&
              rate_share_renew(&env->share, error) && job_renew_lease(env, error);
    return ok ? env->stripe : NULL;
}

bool job_read_page(struct job_env *env, struct stripe_pager *pager, struct stripe_page *page,
                   struct error *error)
{
    if (!job_stripe(env, error))
        return false;
    char *path = stripe_pager_path(pager);
    struct stripe_reply reply = stripe_client_get(env->stripe, path);
    free(path);
    bool ok = stripe_pager_read(pager, &reply, page, error) == REPLY_OK;
    env->key_is_refused |= page->is_forbidden;
    if (env->is_sync)
        progress_count("Pages read from Stripe:", ++env->pages);
    return ok;
}

bool job_follow_listing(struct job_env *env, struct job_listing *listing, struct stripe_page *page,
                        struct error *error)
{
    bool is_first = !listing->pager.after[0];
    page->sought_id = env->is_sync && (is_first || listing->newest_id[0]) ? env->lease.mark : NULL;
    if (!job_read_page(env, &listing->pager, page, error))
        return false;
    if (is_first)
        text_copy(listing->newest_id, sizeof listing->newest_id, page->first_id);
    listing->pages++;
    listing->has_met_mark |= page->has_sought && page->has_more;
    return true;
}

bool job_mark_listing(struct job_env *env, const struct job_listing *listing, struct error *error)
{
    if (!env->is_sync || !listing->pager.is_done || !listing->newest_id[0] ||
        (!listing->has_met_mark && listing->pages < MARK_FROM_PAGES))
        return true;
    return db_run(env->db,
                  SQL(job_set_mark, .job = env->lease.job, .holder = env->lease.holder,
                      .mark = listing->newest_id, .is_whole = db_flag(!listing->has_met_mark)),
                  error);
}
