#include "io/app/reconcile/reconcile.h"

#include "io/app/reconcile/adopt.h"
#include "io/app/reconcile/findings.h"
#include "io/app/recovery/account.h"
#include "io/ledger/facts.h"
#include "io/ledger/ledger.h"
#include "io/sys/log.h"

static bool report(PGconn *db, struct reconciliation *reconciliation,
                   const struct adoption *adoption, struct error *error)
{
    json_t *summary = findings_compute(db, error);
    if (!summary)
        return false;
    if (reconciliation->adopts)
        json_object_set_new(summary, "adopted",
                            json_pack("{sIsIsIsI}", "added", (json_int_t)adoption->added,
                                      "corrected", (json_int_t)adoption->corrected, "held",
                                      (json_int_t)adoption->held, "unknown",
                                      (json_int_t)adoption->unknown));
    bool ok = reconciliation->report(db, summary, error);
    bool has_mismatches = json_integer_value(json_object_get(summary, "mismatches")) > 0;
    reconciliation->needs_person = has_mismatches || adoption->held + adoption->unknown > 0;
    json_decref(summary);
    return ok && db_commit(db, error) && (!has_mismatches || facts_await_workers(db, error));
}

/* The adoption is committed before any report claims it. The comparison then starts afresh. */
static bool adopt(PGconn *db, struct sides *sides, const struct settings *settings,
                  const char *reason, struct adoption *adoption, struct error *error)
{
    if (!sides_load(sides, db, error) || !adopt_apply(db, settings, reason, adoption, error))
        return false;
    log_line(LEVEL_WARN, "decisions_may_be_lost",
             "Stripe knows nothing of cancellations, pauses of runs or other decisions made after "
             "the backup; repeat them before you resume");
    return sides_add_adopted(sides, db, error);
}

static bool compare(PGconn *db, struct stripe_client *stripe, const struct settings *settings,
                    struct reconciliation *reconciliation, struct error *error)
{
    bool adopts = reconciliation->adopts;
    if (adopts && !adopt_prepare(db, reconciliation->scope.since_s, error))
        return false;
    struct sides *sides = sides_read(db, stripe, settings, reconciliation->scope, error);
    struct adoption adoption = {0};
    bool ok = sides &&
              (!adopts || adopt(db, sides, settings, reconciliation->reason, &adoption, error)) &&
              sides_load(sides, db, error);
    sides_destroy(sides);
    return ok && report(db, reconciliation, &adoption, error);
}

bool reconcile_run(struct reconciliation *reconciliation, struct settings *settings,
                   struct error *error)
{
    bool adopts = reconciliation->adopts;
    PGconn *db = adopts ? ledger_open(settings, error) : ledger_join(settings, error);
    if (!db)
        return false;
    struct stripe_client *stripe =
        (adopts ? account_connect : account_connect_to_look)(db, settings, error);
    bool ok = stripe && compare(db, stripe, settings, reconciliation, error);
    PQfinish(db);
    stripe_client_destroy(stripe);
    return ok;
}
