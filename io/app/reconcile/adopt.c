#include "io/app/reconcile/adopt.h"

#include "generated/sql.h"
#include "io/app/recovery/witness.h"
#include "io/ledger/decision.h"
#include "io/sys/log.h"

/* What was lost is newer than everything that was kept. */
static bool check_since(PGconn *db, int64_t since_s, struct error *error)
{
    bool sent_later = false;
    return db_read_exists(db,
                          "SELECT FROM chargeonce.payments WHERE last_sent_at >= "
                          "to_timestamp($1) AND api_version IS NOT NULL LIMIT 1",
                          DB_PARAMS(db_number(since_s).text), &sent_later, error) &&
           (sent_later ||
            error_set(error, "the ledger records no send after --since, so it may have "
                             "lost earlier ones; give an earlier time, or none"));
}

bool adopt_prepare(PGconn *db, int64_t since_s, struct error *error)
{
    return (since_s == 0 || check_since(db, since_s, error)) &&
           witness_pause(db,
                         "the ledger is being rebuilt from Stripe; if `chargeonce reconcile "
                         "--adopt` has failed, run it again",
                         error);
}

/* A ledger made anew with the other --id-scope would match none of the adopted ids. */
static bool check_id_scope(PGconn *db, const struct settings *settings, struct error *error)
{
    PGresult *row = db_query(db,
                             "SELECT bool_and(starts_with(payment_id, customer_id || '|'))"
                             " FROM listed WHERE payment_id IS NOT NULL AND NOT EXISTS ("
                             "   SELECT FROM chargeonce.payments WHERE api_version IS NOT NULL)",
                             DB_NO_PARAMS, error);
    if (!row)
        return false;
    bool scoped = settings->id_scope == ID_SCOPE_CUSTOMER;
    bool differs = db_text(row, 0, 0) && db_boolean(row, 0, 0) != scoped;
    PQclear(row);
    if (differs && scoped)
        return error_set(error, "the ids at Stripe are those of a ledger with --id-scope ledger; "
                                "adopt them into an empty database with that setting");
    /* A producer may write such ids itself, so this way round is no proof. */
    if (differs)
        log_line(LEVEL_WARN, "id_scope_doubtful",
                 "every id at Stripe starts with its customer; if the lost ledger had --id-scope "
                 "customer, adopt into an empty database with that setting instead");
    return true;
}

static bool rebuild(PGconn *db, const char *note, struct adoption *adoption, struct error *error)
{
    if (!db_script(db,
                   "CREATE TEMPORARY TABLE adoption (actor text, note text, api_version text,"
                   " detail text DEFAULT 'adopted from Stripe', added bigint, corrected bigint,"
                   " held bigint, unknown bigint) ON COMMIT DROP",
                   error) ||
        !db_run(db, "INSERT INTO adoption VALUES ($1, $2, $3)",
                DB_PARAMS(decision_actor(), note, STRIPE_API_VERSION), error) ||
        !db_script(db, "ANALYZE adoption", error) || !db_script(db, sql_adopt_rows, error))
        return false;
    PGresult *row =
        db_query(db, "SELECT added, corrected, held, unknown FROM adoption", DB_NO_PARAMS, error);
    if (!row)
        return false;
    *adoption = (struct adoption){db_integer(row, 0, 0), db_integer(row, 0, 1),
                                  db_integer(row, 0, 2), db_integer(row, 0, 3)};
    PQclear(row);
    return true;
}

static bool record(PGconn *db, const char *note, const struct adoption *adoption,
                   struct error *error)
{
    struct decision decision = {.action = "adopt",
                                .note = note,
                                .payments = adoption->added + adoption->corrected + adoption->held +
                                            adoption->unknown};
    return decision_log(db, &decision, error) &&
           db_run(db,
                  "INSERT INTO chargeonce.pauses (cause, detail) VALUES ('ledger_behind', $1)"
                  " ON CONFLICT (cause) DO UPDATE SET detail = excluded.detail",
                  DB_PARAMS("the ledger was rebuilt from Stripe; run `chargeonce resume --reread`, "
                            "or `chargeonce resume --accept-offsets` to skip the records it lost"),
                  error);
}

bool adopt_apply(PGconn *db, const struct settings *settings, const char *note,
                 struct adoption *adoption, struct error *error)
{
    return check_id_scope(db, settings, error) && rebuild(db, note, adoption, error) &&
           record(db, note, adoption, error);
}
