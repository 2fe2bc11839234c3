/* Rebuilding a ledger that went backwards from what Stripe lists. */
#pragma once

#include "io/ledger/db.h"

struct adoption {
    int64_t added;     /* rows that were missing */
    int64_t corrected; /* rows that took Stripe's outcome */
    int64_t held;      /* queued rows, now held */
    int64_t unknown;   /* rows in doubt that Stripe does not show, and that are not resent */
};

/* Before the listing: stops the workers. Refuses a `since_s` that is not 0 and could miss a lost
 * payment. */
MUST_USE bool adopt_prepare(PGconn *db, int64_t since_s, struct error *error);

/* In the transaction of survey_load. `note` may be NULL. The pause stays. */
MUST_USE bool adopt_apply(PGconn *db, const struct settings *settings, const char *note,
                          struct adoption *adoption, struct error *error);
