#include "io/ledger/selection.h"

#include <stdlib.h>

#include "io/sys/clock.h"

enum {
    CHUNK_ROWS = 2000,
    LOCKED_PAUSE_MS = 20,
    LOCKED_PATIENCE_MS = 15000
};

static char *states_array(unsigned states)
{
    struct buffer array = {0};
    for (int state = 0; state < STATE_COUNT; state++) {
        if (states & STATE_BIT(state))
            db_array_add(&array, state_name((enum state)state));
    }
    return buffer_take(&array);
}

static bool add_row(void *context, const PGresult *row, struct error *error)
{
    struct selection *selection = context;
    struct selected payment = {.amount = db_integer(row, 0, 2), .version = db_integer(row, 0, 3)};
    if (payment.version != 0 && !state_parse(db_text(row, 0, 4), &payment.state))
        return error_set(error, "the ledger has a state %s; upgrade chargeonce",
                         db_text(row, 0, 4));
    payment.id = must_copy(db_text(row, 0, 0));
    payment.reason = must_copy(db_text(row, 0, 1));
    text_copy(payment.currency, sizeof payment.currency, db_text(row, 0, 5));
    if (selection->count == selection->capacity) {
        selection->capacity = selection->capacity * 2 + 16;
        selection->items = must_resize(selection->items, selection->capacity, sizeof payment);
    }
    selection->items[selection->count++] = payment;
    return true;
}

bool selection_read_ids(struct selection *selection, PGconn *db, char *const *ids, size_t count,
                        struct error *error)
{
    struct buffer array = {0};
    for (size_t i = 0; i < count; i++)
        db_array_add(&array, ids[i]);
    bool ok = db_stream(db,
                        "SELECT id, reason, amount, version, state, currency"
                        " FROM (SELECT id, min(place) AS place"
                        "       FROM unnest($1::text[]) WITH ORDINALITY u (id, place)"
                        "       GROUP BY id) given"
                        " LEFT JOIN chargeonce.payments USING (id) ORDER BY place",
                        DB_PARAMS(db_array_text(&array)), add_row, selection, error);
    buffer_free(&array);
    return ok;
}

bool selection_read(struct selection *selection, PGconn *db, const struct selection_filter *filter,
                    struct error *error)
{
    char *states = states_array(filter->states);
    bool ok =
        db_stream(db,
                  "SELECT id, reason, amount, version, state, currency"
                  " FROM chargeonce.payments WHERE state = ANY ($1::chargeonce.state[])"
                  " AND ($2::text IS NULL OR run_id = $2)"
                  " AND ($3::text IS NULL OR reason = $3)"
                  " ORDER BY created_at, id LIMIT nullif($4::bigint, 0)",
                  DB_PARAMS(states, filter->run_id, filter->reason, db_number(filter->limit).text),
                  add_row, selection, error);
    free(states);
    return ok;
}

void selected_free(struct selected *payment)
{
    free(payment->id);
    free(payment->reason);
}

void selection_free(struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        selected_free(&selection->items[i]);
    free(selection->items);
    *selection = (struct selection){0};
}

/* Answers with the number of rows changed, and of those that were due but locked. */
static char *change_sql(const struct change *change)
{
    return must_format(
        "WITH due AS MATERIALIZED ("
        "  SELECT p.id, p.version FROM unnest($1::text[], $2::integer[]) seen (id, version),"
        "  LATERAL (SELECT * FROM chargeonce.payments WHERE id = seen.id OFFSET 0) p"
        "  WHERE p.state = ANY ($3::chargeonce.state[]) AND ($4 OR p.version = seen.version)),"
        " given AS MATERIALIZED ("
        "  SELECT due.id, $5::text AS value FROM due,"
        "  LATERAL (SELECT version FROM chargeonce.payments WHERE id = due.id"
        "           FOR UPDATE SKIP LOCKED) p"
        "  WHERE p.version = due.version),"
        " changed AS ("
        "  UPDATE chargeonce.payments p"
        "  SET %s, version = version + 1, owner = NULL, actor = $6, note = $7"
        "  FROM given WHERE p.id = given.id RETURNING 1),"
        " logged AS ("
        "  UPDATE chargeonce.decisions SET payments = payments + (SELECT count(*) FROM changed)"
        "  WHERE id = $8)"
        " SELECT count(*), (SELECT count(*) FROM due) - count(*) FROM changed",
        change->set);
}

static bool change_until_done(PGconn *db, const char *sql, struct db_params params,
                              int64_t *changed, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + LOCKED_PATIENCE_MS;
    for (;;) {
        PGresult *counts = db_query(db, sql, params, error);
        if (!counts)
            return false;
        *changed += db_integer(counts, 0, 0);
        int64_t locked = db_integer(counts, 0, 1);
        PQclear(counts);
        if (locked == 0)
            return true;
        if (clock_steady_ms() > deadline_ms)
            return error_set(error, "another session keeps payments locked; run this again");
        clock_sleep_ms(LOCKED_PAUSE_MS);
    }
}

bool selection_change(PGconn *db, const struct selected *payments, size_t count,
                      const struct change *change, struct decision *decision, struct error *error)
{
    char *sql = change_sql(change);
    char *states = states_array(change->from);
    struct buffer ids = {0};
    struct buffer versions = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        db_array_add(&ids, payments[i].id);
        db_array_add_integer(&versions, payments[i].version);
        if ((i + 1) % CHUNK_ROWS != 0 && i + 1 < count)
            continue;
        ok = change_until_done(db, sql,
                               DB_PARAMS(ids.data, versions.data, states,
                                         db_flag(change->any_version), change->value,
                                         decision_actor(), decision->note, decision->id),
                               &decision->payments, error);
        buffer_clear(&ids);
        buffer_clear(&versions);
    }
    buffer_free(&ids);
    buffer_free(&versions);
    free(states);
    free(sql);
    return ok;
}
