#include "io/commands/reconcile/reconcile.h"

#include "io/account/account.h"
#include "io/commands/reconcile/findings.h"
#include "io/commands/reconcile/reconcile.sql.h"
#include "io/ledger/adoption.h"
#include "io/ledger/facts.h"
#include "io/ledger/health.h"
#include "io/ledger/ledger.h"
#include "io/ledger/pauses.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/worker/jobs/events.h"
#include "io/worker/jobs/indexes.h"

/* A refund or dispute that the ledger lacks needs a person only if the workers cannot book it from
 * Stripe's events. */
static bool is_left_unbooked(PGconn *db, const json_t *summary, bool *is_left, struct error *error)
{
    struct events_trouble trouble = {0};
    bool ok = events_read_trouble(db, &trouble, error);
    *is_left =
        (trouble.has_gap || trouble.key_is_refused) &&
        json_integer_value(json_object_get(json_object_get(summary, "counts"), "not_booked")) > 0;
    return ok;
}

static json_t *booked_json(const struct booked *booked)
{
    return json_pack("{sI sI sI sI}", "succeeded", (json_int_t)booked->succeeded, "declined",
                     (json_int_t)booked->declined, "refunds", (json_int_t)booked->refunds,
                     "disputes", (json_int_t)booked->disputes);
}

static bool report(PGconn *db, struct reconciliation *reconciliation,
                   const struct adoption *adoption, const struct booked *booked,
                   struct error *error)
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
    if (reconciliation->records)
        json_object_set_new(summary, "recorded", booked_json(booked));
    bool is_left = false;
    bool ok = is_left_unbooked(db, summary, &is_left, error) &&
              reconciliation->report(db, summary, error);
    bool has_mismatches = json_integer_value(json_object_get(summary, "mismatches")) > 0;
    reconciliation->needs_person =
        has_mismatches || is_left || adoption->held + adoption->unknown > 0;
    json_decref(summary);
    return ok && db_commit(db, error) && (!has_mismatches || facts_await_workers(db, error));
}

/* A restore loses the newest writes. So if the ledger has kept a send from after --since, all that
 * it lost is after --since too. */
static bool check_since(PGconn *db, int64_t since_s, struct error *error)
{
    bool sent_later = false;
    return db_read_exists(db, SQL(reconcile_sent_since, .since_s = db_number(since_s).text),
                          &sent_later, error) &&
           (sent_later ||
            error_set(error, "the ledger records no send after --since, so it may have "
                             "lost earlier ones; give an earlier time, or none"));
}

/* Stops the workers before the listing. The pause outlasts the command. */
static bool prepare_adoption(PGconn *db, int64_t since_s, struct error *error)
{
    return (since_s == 0 || check_since(db, since_s, error)) &&
           pauses_set_behind(db,
                             "the ledger is being rebuilt from Stripe; if `chargeonce reconcile "
                             "--adopt` has failed, run it again",
                             error) &&
           facts_await_workers(db, error);
}

/* A ledger made anew with the other --id-scope would match none of the adopted ids. */
static bool check_id_scope(PGconn *db, const struct settings *settings, struct error *error)
{
    PGresult *row = db_query(db, SQL(reconcile_ids_are_scoped), error);
    if (!row)
        return false;
    bool scoped = settings->id_scope == ID_SCOPE_CUSTOMER;
    bool differs = db_text(row, 0, 0) && db_boolean(row, 0, 0) != scoped;
    PQclear(row);
    if (differs && scoped)
        return error_set(error, "the ids at Stripe are those of a ledger with --id-scope ledger; "
                                "adopt them into an empty database with that setting");
    /* A producer may itself start its ids with the customer, so such ids only earn a warning. */
    if (differs)
        log_line(LEVEL_WARN, "id_scope_doubtful",
                 "every id at Stripe starts with its customer; if the lost ledger had --id-scope "
                 "customer, adopt into an empty database with that setting instead");
    return true;
}

/* The adoption is committed before any report claims it, so the comparison loads its inputs again.
 */
static bool adopt(PGconn *db, struct inputs *inputs, const struct settings *settings,
                  const char *reason, struct adoption *adoption, struct booking_gap *gap,
                  struct error *error)
{
    char when[64];
    if (!inputs_load(inputs, db, error) || !check_id_scope(db, settings, error) ||
        !adoption_write(db, reason, adoption, error) ||
        !booking_open_gap(db, adoption->added + adoption->corrected > 0, gap, error) ||
        !db_commit(db, error) || !facts_await_workers(db, error) ||
        !health_date_loss(db, when, sizeof when, error))
        return false;
    log_line(LEVEL_WARN, "decisions_may_be_lost",
             "Stripe knows nothing of cancellations, pauses of runs or other "
             "decisions made after the backup, %s; repeat them before you resume",
             when);
    return inputs_add_adopted(inputs, db, error);
}

static bool adopt_refunds(PGconn *db, struct inputs *inputs, const char *reason,
                          struct adoption *adoption, struct error *error)
{
    return !inputs_have_own_refunds(inputs) ||
           (inputs_load(inputs, db, error) && adoption_write_refunds(db, reason, adoption, error) &&
            db_commit(db, error));
}

static bool read_reversals(PGconn *db, struct inputs *inputs, struct booked *booked,
                           struct error *error)
{
    return (!booked || stripe_ids_sort_all(db, error)) &&
           inputs_read_reversals(inputs, booked, error);
}

/* A gap that was open before may be of payments from before --since. */
static bool close_adopted_gap(PGconn *db, const struct inputs *inputs, struct reconcile_scope scope,
                              const struct booking_gap *gap, struct error *error)
{
    return inputs_lack_reversals(inputs) || (gap->was_open && scope.since_s > 0) ||
           booking_close_gap(db, gap, error);
}

static bool compare(PGconn *db, struct stripe_client *stripe, const struct settings *settings,
                    struct reconciliation *reconciliation, struct error *error)
{
    bool adopts = reconciliation->adopts;
    if (adopts && !prepare_adoption(db, reconciliation->scope.since_s, error))
        return false;
    bool records = reconciliation->records;
    int64_t began_ms = clock_steady_ms();
    struct booked booked = {0};
    struct inputs *inputs =
        inputs_read(db, stripe, settings, reconciliation->scope, records ? &booked : NULL, error);
    struct adoption adoption = {0};
    struct booking_gap gap = {0};
    bool ok =
        inputs &&
        (!adopts || adopt(db, inputs, settings, reconciliation->reason, &adoption, &gap, error)) &&
        read_reversals(db, inputs, records || adopts ? &booked : NULL, error) &&
        (!adopts || adopt_refunds(db, inputs, reconciliation->reason, &adoption, error)) &&
        (!adopts || close_adopted_gap(db, inputs, reconciliation->scope, &gap, error)) &&
        (!records || reconciliation->scope.since_s > 0 || events_close_gap(db, began_ms, error)) &&
        inputs_load(inputs, db, error);
    inputs_destroy(inputs);
    return ok && report(db, reconciliation, &adoption, &booked, error);
}

bool reconcile_run(struct reconciliation *reconciliation, struct settings *settings,
                   struct error *error)
{
    bool adopts = reconciliation->adopts;
    PGconn *db = adopts ? ledger_open(settings, error) : ledger_join(settings, error);
    if (!db)
        return false;
    struct stripe_client *stripe =
        (adopts || reconciliation->records ? account_connect
                                           : account_connect_to_look)(db, settings, error);
    bool ok = stripe && compare(db, stripe, settings, reconciliation, error);
    PQfinish(db);
    stripe_client_destroy(stripe);
    return ok;
}
