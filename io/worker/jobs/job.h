/* A background job: work that goes on beside charging. Every worker tries every job, and a lease in
 * the ledger lets one process at a time run each. A holder that stalls loses its lease without
 * noticing, so a job must do no harm when it runs twice. Every call here blocks, within a timeout.
 */
#pragma once

#include "core/stripe/reply.h"
#include "io/account/rate_share.h"
#include "io/ledger/booking.h"

/* What jobs work with. The runner keeps one, and hands it to one job after another. */
struct job_env {
    const struct settings *settings;
    PGconn *db;
    int stop_fd;             /* becomes readable when the worker stops; -1 for a command */
    bool is_sync;            /* a job puts nothing off, and may take an even share of the rate */
    bool is_worker_flat_out; /* turns are then short */
    int64_t started_at_ms;
    int64_t connected_at_ms;
    struct stripe_client *stripe; /* NULL until job_stripe is asked; a command may set its own */

    /* What the jobs have done so far. */
    bool has_queued; /* payments wait for the workers to send them */
    struct booked booked;
    int64_t pages;           /* of Stripe's lists */
    int64_t retries_at_once; /* by the pace of the last ones; may be 0 */

    /* Of the job that is running. */
    bool has_more;       /* it wants to run again at once */
    bool is_behind;      /* the ledger may have lost writes, so no lease was given */
    bool is_cut_short;   /* job_renew_lease has failed */
    bool key_is_refused; /* Stripe has refused one of its reads */
    struct rate_share share;
    struct job_lease {
        const char *job;
        char holder[40];
        char mark[256]; /* see struct job_listing */
        int64_t taken_at_ms;
        int64_t renewed_at_ms;
    } lease;
};

enum job_in_drain {
    DRAIN_SKIPS,
    DRAIN_RUNS,   /* while the drain lasts */
    DRAIN_AWAITS, /* to its end, once, whether it is due or not */
};

struct job {
    const char *name; /* in the log and in chargeonce.jobs */
    /* Does a few seconds' work at most, since the other jobs wait meanwhile. */
    bool (*run)(struct job_env *env, struct error *error);
    int64_t every_ms;
    enum job_in_drain in_drain;
};

/* Each is defined in the file of its name. */
extern const struct job job_events, job_fees, job_forgetting, job_polls, job_retries, job_indexes,
    job_superseded;

/* Takes the job's lease if it is free, and the job is due or wanted `now`. */
MUST_USE bool job_take_lease(struct job_env *env, const struct job *job, bool now, bool *is_taken,
                             struct error *error);

/* Call it between steps. False when the worker stops or another process has taken the lease, and
 * the job must then end. */
MUST_USE bool job_renew_lease(struct job_env *env, struct error *error);

/* Also gives back the share of the rate. `failure` is NULL after a run that succeeded. */
void job_release_lease(struct job_env *env, int64_t due_in_ms, const char *failure);

/* Whether a worker's job has had its few seconds. If so, it is run again soon. */
bool job_must_yield(struct job_env *env);

/* False when the worker stops. */
bool job_sleep(const struct job_env *env, int64_t duration_ms);

/* The client for the next request, outside a transaction. It renews the lease and the share of the
 * rate, and is NULL when either fails. */
struct stripe_client *job_stripe(struct job_env *env, struct error *error);

/* Reads and visits the next page of a listing with that client. */
MUST_USE bool job_read_page(struct job_env *env, struct stripe_pager *pager,
                            struct stripe_page *page, struct error *error);

/* Pages are saved together, since planning and committing cost more than a page's rows. A process
 * that dies leaves at most so many to be listed again. */
enum {
    JOB_PAGES_AT_ONCE = 10
};

/* The listing that a job follows. Stripe may list an item late, so each pass goes back in time. But
 * a `sync` soon after one that had very much to read may end at the mark, which is that one's
 * newest item. Its job then leaves the time before to the next pass. Starts with the pager set. */
struct job_listing {
    struct stripe_pager pager;
    bool has_met_mark;
    int64_t pages;
    char newest_id[256]; /* "" for a listing that was taken up midway */
};

MUST_USE bool job_follow_listing(struct job_env *env, struct job_listing *listing,
                                 struct stripe_page *page, struct error *error);

/* Call it once the ledger has all that was read. */
MUST_USE bool job_mark_listing(struct job_env *env, const struct job_listing *listing,
                               struct error *error);
