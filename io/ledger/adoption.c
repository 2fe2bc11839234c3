#include "io/ledger/adoption.h"

#include "generated/sql.h"
#include "io/ledger/decision.h"

static bool rebuild(PGconn *db, const char *sql, const char *note, struct adoption *adoption,
                    struct error *error)
{
    if (!db_run(db, sql_adopt_begin, DB_PARAMS(decision_actor(), note, STRIPE_API_VERSION),
                error) ||
        !db_script(db, sql, error))
        return false;
    PGresult *row = db_query(db, sql_adopt_counts, DB_NO_PARAMS, error);
    if (!row)
        return false;
    adoption->added += db_integer(row, 0, 0);
    adoption->corrected += db_integer(row, 0, 1);
    adoption->held += db_integer(row, 0, 2);
    adoption->unknown += db_integer(row, 0, 3);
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
           db_run(db, sql_adopt_pause,
                  DB_PARAMS("the ledger was rebuilt from Stripe; run `chargeonce resume --reread`, "
                            "or `chargeonce resume --accept-offsets` to skip the records it lost"),
                  error);
}

bool adoption_write(PGconn *db, const char *note, struct adoption *adoption, struct error *error)
{
    return rebuild(db, sql_adopt_rows, note, adoption, error) && record(db, note, adoption, error);
}

bool adoption_write_refunds(PGconn *db, const char *note, struct adoption *adoption,
                            struct error *error)
{
    return rebuild(db, sql_adopt_refunds, note, adoption, error);
}
