#include "io/ledger/selection.h"

#include <stdlib.h>

#include "generated/sql.h"
#include "io/sys/clock.h"

enum {
    LOCKED_PAUSE_MS = 20,
    LOCKED_PATIENCE_MS = 15000
};

static struct buffer states_array(unsigned states)
{
    struct buffer array = {0};
    for (int state = 0; state < STATE_COUNT; state++) {
        if (states & STATE_BIT(state))
            db_array_add(&array, state_name((enum state)state));
    }
    return array;
}

static bool read_row(const PGresult *result, int row, struct stored_payment *payment,
                     struct error *error)
{
    *payment = (struct stored_payment){
        .id = db_text(result, row, 0),
        .version = db_integer(result, row, 1),
        .reason = db_text(result, row, 3),
        .run_id = db_text(result, row, 4),
        .customer_id = db_text(result, row, 5),
        .currency = db_text(result, row, 6),
        .amount = db_integer(result, row, 7),
        .payment_method = db_text(result, row, 8),
        .endpoint = db_text(result, row, 9),
        .stripe_id = db_text(result, row, 10),
        .quiet_ms = db_integer(result, row, 11),
        .has_command = db_boolean(result, row, 12),
        .was_imported = db_boolean(result, row, 13),
        .has_request = db_boolean(result, row, 14),
        .has_mismatch = db_boolean(result, row, 15),
        .attempt = (int)db_integer(result, row, 16),
        .used_method = db_text(result, row, 17),
        .advice = db_text(result, row, 18),
        .unpaid_since_s = db_integer(result, row, 19),
        .is_due = db_boolean(result, row, 20),
        .has_new_default = db_boolean(result, row, 21),
        .paid_id = db_text(result, row, 22),
        .lacks_approval = db_boolean(result, row, 23),
    };
    const char *state = db_text(result, row, 2);
    return !state || state_parse(state, &payment->state) ||
           error_set(error, "the ledger has a state %s; upgrade chargeonce", state);
}

struct reader {
    payment_visitor *visit;
    void *context;
};

static bool visit_row(void *context, const PGresult *result, struct error *error)
{
    const struct reader *reader = context;
    struct stored_payment payment;
    return read_row(result, 0, &payment, error) && reader->visit(reader->context, &payment, error);
}

bool selection_stream(PGconn *db, const struct selection *selection, const struct verb_scope *scope,
                      payment_visitor *visit, void *context, struct error *error)
{
    struct buffer ids = {0};
    for (size_t i = 0; i < selection->id_count; i++)
        db_array_add(&ids, selection->ids[i]);
    struct buffer states = states_array(scope->states);
    bool ok =
        db_stream(db, sql_selection_read,
                  DB_PARAMS(db_array_text(&ids), db_array_text(&states), selection->run_id,
                            scope->reason ? scope->reason : selection->reason,
                            db_number(selection->limit).text, db_flag(scope->only_failed),
                            db_flag(scope->only_unscheduled), db_flag(!selection->only_refunds),
                            db_flag(selection->only_refunds || scope->with_refunds),
                            db_flag(selection->is_spread)),
                  visit_row, &(struct reader){visit, context}, error);
    buffer_free(&ids);
    buffer_free(&states);
    return ok;
}

bool selection_read(PGconn *db, const struct buffer *ids, struct selection_page *page,
                    struct error *error)
{
    page->rows = db_query(
        db, sql_selection_read,
        DB_PARAMS(db_array_text(ids), "{}", NULL, NULL, "0", "f", "f", "t", "t", "f"), error);
    if (!page->rows)
        return false;
    page->count = (size_t)PQntuples(page->rows);
    page->payments = must_alloc(page->count, sizeof *page->payments);
    for (size_t i = 0; i < page->count; i++) {
        if (!read_row(page->rows, (int)i, &page->payments[i], error))
            return false;
    }
    return true;
}

void selection_page_free(struct selection_page *page)
{
    PQclear(page->rows);
    free(page->payments);
}

/* json_dumps checks the encoding. */
static json_t *text(const char *value)
{
    return value ? json_string_nocheck(value) : json_null();
}

void selection_add_change(json_t *changes, const struct stored_payment *payment,
                          const struct change *change)
{
    /* clang-format off */
    json_t *row = json_pack("{s:o, s:I, s:s, s:o, s:o, s:b, s:o, s:b, s:o, s:b, s:o, s:o}",
        "id", text(payment->id),
        "version", (json_int_t)payment->version,
        "state", state_name(change->state),
        "reason", text(change->reason),
        "detail", text(change->detail),
        "releases", change->releases,
        "waived_cap", text(change->waived_cap),
        "renews_key_window", change->renews_key_window,
        "stripe_id", text(change->stripe_id),
        "starts_attempt", change->starts_attempt,
        "payment_method", text(change->payment_method),
        "used_method", text(change->used_method));
    /* clang-format on */
    INVARIANT(json_array_append_new(changes, row) == 0);
}

static bool change_until_done(PGconn *db, struct db_params params, int64_t *changed,
                              struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + LOCKED_PATIENCE_MS;
    for (;;) {
        PGresult *counts = db_query(db, sql_selection_change, params, error);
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

bool selection_change(PGconn *db, const json_t *changes, const struct instruction *instruction,
                      struct decision *decision, struct error *error)
{
    char *rows = json_dumps(changes, JSON_COMPACT);
    if (!rows)
        return error_set(error, "a payment's id or method is not valid UTF-8");
    struct buffer states = states_array(decision_unfenced_states(instruction->verb));
    bool ok = change_until_done(db,
                                DB_PARAMS(rows, db_array_text(&states), decision_maker(decision),
                                          decision->note, decision->id,
                                          db_flag(instruction->is_scheduled)),
                                &decision->payments, error);
    buffer_free(&states);
    free(rows);
    return ok;
}

bool selection_cancel_unseen(PGconn *db, const char *id, struct decision *decision, bool *added,
                             struct error *error)
{
    return db_read_exists(db, sql_selection_cancel_unseen,
                          DB_PARAMS(id, decision_actor(), decision->note, decision->id), added,
                          error);
}

bool selection_count_run(PGconn *db, const char *run_id, struct run_counts *counts,
                         struct error *error)
{
    PGresult *row = db_query(db, sql_selection_count_run, DB_PARAMS(run_id), error);
    if (!row)
        return false;
    *counts = (struct run_counts){db_integer(row, 0, 0), db_integer(row, 0, 1)};
    PQclear(row);
    return true;
}

bool selection_count_awaited(PGconn *db, const char *run_id, int64_t *count, struct error *error)
{
    return db_read_integer(db, sql_selection_count_awaited, DB_PARAMS(run_id), count, error);
}
