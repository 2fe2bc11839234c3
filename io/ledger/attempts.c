#include "io/ledger/attempts.h"

#include "core/stripe/cancel.h"
#include "core/stripe/match.h"
#include "generated/sql.h"

struct attempt *attempts_entry(struct attempts *attempts, const char *stripe_id)
{
    for (size_t i = 0; stripe_id[0] && i < attempts->count; i++) {
        if (text_equal(attempts->items[i].stripe_id, stripe_id))
            return &attempts->items[i];
    }
    attempts->items = must_resize(attempts->items, ++attempts->count, sizeof *attempts->items);
    struct attempt *attempt = &attempts->items[attempts->count - 1];
    *attempt = (struct attempt){.state = STATE_DECLINED};
    text_copy(attempt->stripe_id, sizeof attempt->stripe_id, stripe_id);
    return attempt;
}

static bool add_failed(void *attempts, const PGresult *row, struct error *error)
{
    (void)error;
    const char *stripe_id = db_text(row, 0, 0);
    struct attempt *attempt = attempts_entry(attempts, stripe_id ? stripe_id : "");
    attempt->is_recorded = true;
    attempt->is_payable = stripe_is_intent(attempt->stripe_id);
    attempt_note_answer(attempt, db_text(row, 0, 1), db_text(row, 0, 2), db_text(row, 0, 3));
    return true;
}

bool attempts_read_failed(PGconn *db, const char *id, struct attempts *attempts,
                          struct error *error)
{
    return db_stream(db, sql_attempts_failed, DB_PARAMS(id), add_failed, attempts, error);
}

bool attempts_visit_listings(PGconn *db, const char *id,
                             bool (*visit)(void *context, struct stripe_listing listing,
                                           struct error *error),
                             void *context, struct error *error)
{
    PGresult *used = db_query(db, sql_attempts_listings, DB_PARAMS(id), error);
    bool ok = used != NULL;
    for (int row = 0; ok && row < PQntuples(used); row++) {
        struct stripe_listing listing = {
            .customer_id = db_text(used, row, 1),
            .created_from_s = max_i64(db_integer(used, row, 2) - STRIPE_MATCH_MARGIN_S, 0),
        };
        ok = stripe_api_parse(db_text(used, row, 0), &listing.api)
                 ? visit(context, listing, error)
                 : error_set(error, "it was sent to %s; upgrade chargeonce", db_text(used, row, 0));
    }
    PQclear(used);
    return ok;
}

static bool read_text(PGconn *db, const char *sql, struct db_params params, char **text,
                      struct error *error)
{
    PGresult *row = db_query(db, sql, params, error);
    if (!row)
        return false;
    *text = PQntuples(row) > 0 ? must_copy(db_text(row, 0, 0)) : NULL;
    PQclear(row);
    return true;
}

bool attempts_find_unexplained(PGconn *db, const struct buffer *ids, const struct buffer *intents,
                               char **unexplained, struct error *error)
{
    return read_text(db, sql_attempts_unexplained, DB_PARAMS(ids->data, intents->data), unexplained,
                     error);
}

bool attempts_begin_claim(PGconn *db, const char *id, const char *stripe_id,
                          const char *other_stripe_id, bool repairs, char **other_payment,
                          struct error *error)
{
    return db_begin(db, error) &&
           db_run(db, sql_attempts_lock, DB_PARAMS(db_flag(repairs)), error) &&
           read_text(db, sql_attempts_other_payment, DB_PARAMS(id, stripe_id, other_stripe_id),
                     other_payment, error);
}

bool mismatch_open(PGconn *db, const char *id, enum state state, const char *stripe_id,
                   struct error *error)
{
    return db_run(db, sql_mismatch_open, DB_PARAMS(id, stripe_id, state_name(state)), error);
}

bool mismatch_is_open(PGconn *db, const char *id, const char *stripe_id, bool *is_open,
                      struct error *error)
{
    return db_read_exists(db, sql_mismatch_is_open, DB_PARAMS(id, stripe_id), is_open, error);
}

bool mismatch_close(PGconn *db, const char *id, const char *stripe_id, struct error *error)
{
    return db_run(db, sql_mismatch_close, DB_PARAMS(id, stripe_id), error);
}
