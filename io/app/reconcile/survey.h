/* Both sides of a reconciliation: what the ledger calls paid, and after that what Stripe lists.
 * In this order, a payment that completes meanwhile cannot seem to be unpaid. */
#pragma once

#include "io/app/reconcile/spool.h"
#include "io/stripe/client.h"

/* With neither a run nor a time, it is the whole ledger and the whole account. */
struct survey_scope {
    const char *run_id; /* may be NULL */
    int64_t since_s;    /* Unix time; 0: no bound */
    int64_t close_within_ms;
};

struct survey;

/* NULL unless every page was read. Call outside a transaction. Borrows the scope's run. */
struct survey *survey_take(PGconn *db, struct stripe_client *stripe,
                           const struct settings *settings, struct survey_scope scope,
                           struct error *error);
void survey_destroy(struct survey *survey);

/* Adds to the ledger's side the rows that the latest adoption made paid. */
MUST_USE bool survey_add_adopted(struct survey *survey, PGconn *db, struct error *error);

/* Begins a transaction, and fills the tables of survey_tables.sql, which last to its end. */
MUST_USE bool survey_load(struct survey *survey, PGconn *db, struct error *error);
