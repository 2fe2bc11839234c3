/* What the rules know beside the payment itself: the decisions that stand, the policy and the time.
 */
#pragma once

#include "core/payment/policy.h"

struct run_pause {
    const char *run_id;
    int64_t paused_unix_ms;
    bool canceled;
    bool spares_refunds; /* the run is canceled, and not paused as well */
    bool is_reversed;
};

/* Starts as {0}, and owns its run pauses. */
struct facts {
    /* Rises in the ledger with every pause, mismatch, import, migration and change of the policy.
     * What was decided under an older one is decided again. */
    int64_t version;
    bool is_paused; /* everything is */
    bool has_imports;
    struct run_pause *run_pauses; /* in the order of their ids */
    size_t run_pause_count;

    /* In force: the policy's together with the worker's own. */
    int64_t stripe_rate; /* of the fleet, a second; 0: no limit */
    int64_t endpoint_rate;
    int64_t max_age_ms; /* 0: none */
    bool needs_approval;

    /* Of one worker, on its steady clock. */
    int64_t key_window_ms;
    int64_t now_ms;
    int64_t lease_until_ms;
    int64_t ledger_clock_ms; /* add it for the ledger's Unix time */
    bool is_stopped;         /* it is ending, or has no ledger that it trusts */
};

/* Copies them, in place of those that it had. */
void facts_set_run_pauses(struct facts *facts, const struct run_pause *pauses, size_t count);
void facts_free(struct facts *facts);

void facts_set_policy(struct facts *facts, const struct policy *in_force);

/* The pause that binds a refund, with the arguments below. No cancellation binds one. */
const struct run_pause *facts_refund_pause(const struct facts *facts, const char *run_id,
                                           int64_t released_unix_ms);

/* The pause that binds a payment of the run, or NULL. A release outranks an earlier pause, and
 * never a cancellation. `run_id` may be NULL, and `released_unix_ms` 0 for never. */
const struct run_pause *facts_run_pause(const struct facts *facts, const char *run_id,
                                        int64_t released_unix_ms);
