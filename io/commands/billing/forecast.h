/* What workers would do with the commands of a preview, counted in bounded memory. */
#pragma once

#include <jansson.h>

#include "core/base/totals.h"
#include "core/payment/caps.h"
#include "core/payment/digest.h"
#include "core/payment/facts.h"
#include "core/payment/pace.h"
#include "io/commands/billing/preview.h"
#include "io/sys/scratch.h"

/* The reasons for which a new payment is not sent, in the order in which they are shown. */
enum {
    FORECAST_HOLD_COUNT = 5 + CAP_COUNT
};
const char *forecast_hold_name(size_t hold);
const char *forecast_hold_words(size_t hold); /* to follow "held for" */

/* Starts with `top` set and the rest zero, then goes through forecast_begin. */
struct forecast {
    struct facts facts;
    struct caps caps;
    size_t top; /* the length of each list */

    /* Every command is in exactly one of these. */
    struct totals to_charge;
    struct totals held[FORECAST_HOLD_COUNT];
    struct totals known[STATE_COUNT];
    struct totals repeats;
    struct totals conflicts;
    int64_t invalid;

    struct totals payments; /* new or known, each once: what --expect is about */
    struct digest digest;   /* of those */
    int64_t commands;
    struct pace pace; /* of the payments to charge */
    int64_t lookalike_count;
    int64_t likely_held; /* of those held for their method: they name none, and it is a guess */

    json_t *problems;   /* [{place, code, reason}] */
    json_t *largest;    /* {currency: [{id, customer, amount, currency, place}]}, of new payments */
    json_t *lookalikes; /* the same objects, with same_as: the earlier id */

    struct scratch_map ids_by_terms;
    struct scratch_map cap_usage; /* of the ledger, and of the payments to charge so far */
    struct scratch_map cautions;  /* see method_key and terms_key */
    struct buffer key;
    struct buffer value;
};

/* `db` is NULL when there is no ledger. What it holds of `run_id`, unless that is NULL, counts as
 * earlier payments that a command may look like. */
MUST_USE bool forecast_begin(struct forecast *forecast, PGconn *db, const struct policy *in_force,
                             const char *run_id, struct error *error);

/* The visitor for a preview, with the forecast as its context. */
preview_visitor forecast_add;

void forecast_free(struct forecast *forecast);
