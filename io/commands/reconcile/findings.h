/* What a comparison found, read from the transaction of inputs_load. */
#pragma once

#include <jansson.h>

#include "io/ledger/db.h"

struct finding_kind {
    const char *name;
    bool is_mismatch; /* else a warning */
    const char *title;
};

/* Mismatches first. Ends with a NULL name. */
extern const struct finding_kind finding_kinds[];

/* Compares the ledger with Stripe, adds to chargeonce.mismatches and gives the counts and totals of
 * docs/recovery.md. NULL on failure; else the caller releases it. */
json_t *findings_compute(PGconn *db, struct error *error);

/* Lends each finding of a kind to `visit`, in the order of ids and in constant memory.
 * A NULL `limit` is none. */
MUST_USE bool findings_visit(PGconn *db, const struct finding_kind *kind, const char *limit,
                             void (*visit)(void *context, const json_t *finding), void *context,
                             struct error *error);
