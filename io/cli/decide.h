/* What the operator's decisions share: choose payments, show them, ask, change them and log it. */
#pragma once

#include "io/cli/cli.h"
#include "io/ledger/selection.h"
#include "io/sys/output.h"

/* The options of a decision, or the first member of them. */
struct decide_options {
    const char *run;
    bool all;
    const char *only;
    int64_t limit;
    const char *reason;
    bool yes;
};

/* clang-format off */
#define DECIDE_AT(field) offsetof(struct decide_options, field)
#define DECIDE_OPTION_RUN \
    {"run", SETTING_TEXT, DECIDE_AT(run), "ID", .help = "The billing run to decide on."}
#define DECIDE_OPTION_REASON \
    {"reason", SETTING_TEXT, DECIDE_AT(reason), "TEXT", .help = "Why; kept with the decision."}
#define DECIDE_OPTION_YES \
    {"yes", SETTING_SWITCH, DECIDE_AT(yes), .help = "Do not ask."}
#define DECIDE_OPTIONS_OF_MANY \
    DECIDE_OPTION_RUN, \
    {"all", SETTING_SWITCH, DECIDE_AT(all), .help = "Decide on the whole ledger."}, \
    {"only", SETTING_TEXT, DECIDE_AT(only), "CODE", \
     .help = "With --run or --all: only the payments that have this reason."}, \
    {"limit", SETTING_NUMBER, DECIDE_AT(limit), "N", NULL, 1, 0, \
     "With --run or --all: only the oldest N payments."}, \
    DECIDE_OPTION_REASON, \
    DECIDE_OPTION_YES
/* clang-format on */

struct decider {
    const struct cli_call *call;
    const struct decide_options *options;
    PGconn *db;
    struct decision decision;
    struct selection selection;
    bool needs_person;  /* makes the exit status 3 */
    struct error error; /* of whichever step was false */
};

/* For every verb that leads to a send. */
#define OBJECT_TO_MISMATCHES                                                                       \
    "SELECT payment_id, 'it has an open mismatch with ' || stripe_id"                              \
    " || '; settle that with `resolve` first' FROM chargeonce.mismatches WHERE closed_at IS NULL"

#define OBJECT_TO_CANCELED_RUNS                                                                    \
    "SELECT id, 'its run is canceled' FROM chargeonce.run_pauses"                                  \
    " JOIN chargeonce.payments USING (run_id) WHERE canceled AND state IN ('held', 'unknown')"

struct verb {
    const char *name;  /* "release" */
    const char *done;  /* "Released" */
    const char *rule;  /* ends the refusal of a payment in another state */
    const char *only;  /* the reason that a payment must have; may be NULL */
    bool takes_unseen; /* ids without a row stay in the selection */
    unsigned reached;  /* STATE_BITs in which a named payment needs no change */
    struct change change;
    const char *objections; /* SQL for the ids to refuse, each with its cause; may be NULL */
    /* Rules on each payment just before its change, after the question; may be NULL. */
    enum check (*guard)(void *context, const struct selected *payment, struct error *error);
    void *context;
};

/* True when the call names ids, --run or --all. */
bool decide_has_target(const struct cli_call *call);

/* Checks the usage, opens the ledger, takes the steps and returns the exit status. `action` names
 * the decision in the log. Unless `needs_target`, the call may name no payments. */
enum exit_status decide_run(const struct cli_call *call, const char *action, bool needs_target,
                            bool (*steps)(struct decider *decider));

/* Releases what the decider holds, prints its error unless `ok`, and gives the exit status. */
enum exit_status decide_end(struct decider *decider, bool ok);

/* The usual steps: select, show, ask unless it is about one named payment, and apply. */
MUST_USE bool decide_on_payments(struct decider *decider, const struct verb *verb);

/* Reads what the call names into decider->selection, and refuses ids that the verb does not fit
 * or objects to. */
MUST_USE bool decide_select(struct decider *decider, const struct verb *verb);

/* Prints the selection's count and money, by state, reason and currency. */
void decide_show(const struct decider *decider, const struct verb *verb);

/* Shows the selection and asks, unless it is empty or about one named payment. */
MUST_USE bool decide_ask(struct decider *decider, const struct verb *verb);

/* Changes the selection, no more, and prints how many changed. */
MUST_USE bool decide_apply(struct decider *decider, const struct verb *verb);

/* After a change to a run's pause: waits until workers have seen it, and takes the usual steps
 * again if they held or queued more of the run meanwhile. */
MUST_USE bool decide_on_latecomers(struct decider *decider, const struct verb *verb);

/* Logs the decision, unless it is logged already. */
MUST_USE bool decide_log(struct decider *decider);

/* Runs a statement and logs the decision, in one transaction. */
MUST_USE bool decide_execute(struct decider *decider, const char *sql, struct db_params params);

/* The first cell of a query that gives one number, or 0 when it gives no row. */
MUST_USE bool decide_count(struct decider *decider, const char *sql, struct db_params params,
                           int64_t *count);

/* Says on standard error why a payment stays as it is, and makes the exit status 3. */
void decide_refuse(struct decider *decider, const char *id, const char *why);
