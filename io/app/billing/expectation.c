#include "io/app/billing/expectation.h"

#include <jansson.h>

enum {
    BATCH_SIZE = 5000
};

bool expectation_begin(struct expectation *expectation, struct error *error)
{
    expectation->runs = json_object();
    return db_script(expectation->db,
                     "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off;"
                     "SELECT pg_advisory_xact_lock(hashtext('chargeonce.expectations'))",
                     error);
}

static void name_run(struct expectation *expectation, const char *run_id)
{
    json_object_set_new(expectation->runs, run_id, json_null());
}

static bool write_batch(struct expectation *expectation, struct error *error)
{
    struct buffer *columns = expectation->columns;
    bool ok = db_run(
        expectation->db,
        "INSERT INTO chargeonce.expected_payments (id, run_id, customer_id, currency, amount)"
        " SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[])"
        " ON CONFLICT DO NOTHING",
        DB_PARAMS(db_array_text(&columns[0]), db_array_text(&columns[1]),
                  db_array_text(&columns[2]), db_array_text(&columns[3]),
                  db_array_text(&columns[4])),
        error);
    for (size_t i = 0; i < COUNT_OF(expectation->columns); i++)
        buffer_clear(&columns[i]);
    expectation->count = 0;
    return ok;
}

bool expectation_add(struct expectation *expectation, const struct command *command,
                     struct error *error)
{
    name_run(expectation, command->run_id);
    db_array_add(&expectation->columns[0], command->id);
    db_array_add(&expectation->columns[1], command->run_id);
    db_array_add(&expectation->columns[2], command->customer_id);
    db_array_add(&expectation->columns[3], command->currency);
    db_array_add_integer(&expectation->columns[4], command->amount);
    return ++expectation->count < BATCH_SIZE || write_batch(expectation, error);
}

bool expectation_state(struct expectation *expectation, const char *run_id,
                       const struct totals *totals, struct error *error)
{
    name_run(expectation, run_id);
    for (size_t i = 0; i < totals->currency_count; i++) {
        const struct total *total = &totals->currencies[i];
        if (!db_run(
                expectation->db,
                "INSERT INTO chargeonce.run_expectations (run_id, currency, count, amount, stated)"
                " VALUES ($1, $2, $3::bigint, $4, $3::bigint > 0)"
                " ON CONFLICT (run_id, currency) DO UPDATE"
                " SET count = excluded.count, amount = excluded.amount, stated = excluded.stated",
                DB_PARAMS(run_id, total->currency, db_number(total->count).text,
                          db_number(total->amount).text),
                error))
            return false;
    }
    return true;
}

static PGresult *count_runs(PGconn *db, const char *runs, struct error *error)
{
    if (!db_run(db,
                "DELETE FROM chargeonce.run_expectations WHERE run_id = ANY ($1) AND NOT stated",
                DB_PARAMS(runs), error) ||
        !db_run(db,
                "INSERT INTO chargeonce.run_expectations (run_id, currency, count, amount)"
                " SELECT run_id, currency, count(*), sum(amount) FROM chargeonce.expected_payments"
                " WHERE run_id = ANY ($1) GROUP BY 1, 2 ON CONFLICT DO NOTHING",
                DB_PARAMS(runs), error))
        return NULL;
    return db_query(
        db,
        "SELECT run_id, currency, count, amount, stated FROM chargeonce.run_expectations"
        " WHERE run_id = ANY ($1) ORDER BY run_id, currency",
        DB_PARAMS(runs), error);
}

PGresult *expectation_commit(struct expectation *expectation, struct error *error)
{
    if (!write_batch(expectation, error))
        return NULL;
    struct buffer runs = {0};
    const char *run_id;
    json_t *unused;
    json_object_foreach (expectation->runs, run_id, unused)
        db_array_add(&runs, run_id);
    PGresult *totals = count_runs(expectation->db, db_array_text(&runs), error);
    buffer_free(&runs);
    if (totals && db_script(expectation->db, "COMMIT", error))
        return totals;
    PQclear(totals);
    return NULL;
}

void expectation_free(struct expectation *expectation)
{
    json_decref(expectation->runs);
    for (size_t i = 0; i < COUNT_OF(expectation->columns); i++)
        buffer_free(&expectation->columns[i]);
}
