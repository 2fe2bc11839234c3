/* The fleet's policy in the ledger, and how the workers' own settings stand to it. */
#pragma once

#include "core/settings/policy_text.h"
#include "io/ledger/decision_log.h"

/* From a result of the statement policy_read. */
MUST_USE bool policy_from_result(const PGresult *result, struct policy *fleet, struct error *error);

/* The policy together with the settings' own limits. `db` is NULL when there is no ledger. */
MUST_USE bool policy_read_in_force(PGconn *db, const struct settings *settings,
                                   struct policy *in_force, struct error *error);

/* The lowest limit on charges a second that a live worker keeps to, or else the policy's; 0 or less
 * for none. */
MUST_USE bool policy_read_pace(PGconn *db, int64_t *pace, struct error *error);

/* The strings last until the visitor returns. */
struct policy_item {
    const char *key;
    const char *value;
    int64_t set_unix_ms;
    const char *set_by;
};
MUST_USE bool policy_list(PGconn *db, void (*visit)(void *context, const struct policy_item *item),
                          void *context, struct error *error);

/* Call before any worker checks the caps, outside a transaction. The first call with a cap makes
 * the ledger count their usage, which reads every payment once while writers wait. */
MUST_USE bool policy_prepare_caps(PGconn *db, const struct caps *caps, struct error *error);

/* Each commits together with the decision's entry, and binds workers once facts_await_workers has
 * returned. What `change` does not set stays as it is. */
MUST_USE bool policy_set(PGconn *db, const struct policy *change, struct decision *decision,
                         struct error *error);
MUST_USE bool policy_unset(PGconn *db, const json_t *items, struct decision *decision,
                           struct error *error);

/* A key on which running workers differ from each other or from the policy. The strings last until
 * the visitor returns. */
struct policy_difference {
    const char *key;     /* "stripe-rate", "cap-run=usd" */
    const char *policy;  /* its value there; may be NULL */
    const char *workers; /* their own: "10 on host:71; 100 on host:85 and 2 more" */
    /* The workers keep to different limits, or to a lower one than the policy's. If not, the policy
     * overrides them all and nothing is amiss. */
    bool has_effect;
    const char *text; /* all this in a sentence, with what to do */
};
typedef void policy_difference_visitor(void *context, const struct policy_difference *difference);
MUST_USE bool policy_find_differences(PGconn *db, policy_difference_visitor *visit, void *context,
                                      struct error *error);
