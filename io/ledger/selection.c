#include "io/ledger/selection.h"

#include <stdlib.h>

#include "io/ledger/rows.h"
#include "io/ledger/selection.sql.h"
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

#define FIELD(member) ROW_FIELD(struct stored_payment, member)
static const struct row_field fields[] = {FIELD(id),
                                          FIELD(version),
                                          FIELD(state),
                                          FIELD(reason),
                                          FIELD(run_id),
                                          FIELD(customer_id),
                                          FIELD(currency),
                                          FIELD(amount),
                                          FIELD(payment_method),
                                          FIELD(split),
                                          FIELD(endpoint),
                                          FIELD(stripe_id),
                                          FIELD(paid_id),
                                          FIELD(replacement),
                                          FIELD(quiet_ms),
                                          FIELD(has_command),
                                          FIELD(was_imported),
                                          FIELD(has_request),
                                          FIELD(has_mismatch),
                                          FIELD(is_paused),
                                          FIELD(lacks_approval),
                                          FIELD(attempt),
                                          FIELD(used_method),
                                          FIELD(is_method_renewed),
                                          FIELD(advice),
                                          FIELD(unpaid_since_s),
                                          FIELD(is_due),
                                          FIELD(has_new_default),
                                          FIELD(held_alike),
                                          FIELD(other_charges),
                                          {0}};

struct reader {
    payment_visitor *visit;
    void *context;
};

static bool visit_row(void *context, const PGresult *result, struct error *error)
{
    const struct reader *reader = context;
    struct stored_payment payment;
    row_read(result, 0, fields, &payment);
    return reader->visit(reader->context, &payment, error);
}

bool selection_stream(PGconn *db, const struct selection *selection, const struct verb_scope *scope,
                      payment_visitor *visit, void *context, struct error *error)
{
    struct buffer ids = {0};
    for (size_t i = 0; i < selection->id_count; i++)
        db_array_add(&ids, selection->ids[i]);
    struct buffer states = states_array(scope->states);
    bool ok = db_stream(
        db,
        SQL(selection_read, .ids = db_array_text(&ids), .are_named = db_flag(true),
            .run = selection->run_id, .reason = scope->reason ? scope->reason : selection->reason,
            .most = db_number(selection->limit).text, .spread = db_flag(selection->is_spread),
            .only_refunds = db_flag(selection->only_refunds), .states = db_array_text(&states),
            .only_failed = db_flag(scope->only_failed),
            .only_unscheduled = db_flag(scope->only_unscheduled),
            .with_dropped = db_flag(scope->with_dropped),
            .with_waiting = db_flag(scope->with_waiting),
            .with_refunds = db_flag(scope->with_refunds)),
        visit_row, &(struct reader){visit, context}, error);
    buffer_free(&ids);
    buffer_free(&states);
    return ok;
}

bool selection_read(PGconn *db, const struct buffer *ids, bool are_named,
                    struct selection_page *page, struct error *error)
{
    page->rows = db_query(
        db, SQL(selection_read, .ids = db_array_text(ids), .are_named = db_flag(are_named)), error);
    if (!page->rows)
        return false;
    page->count = (size_t)PQntuples(page->rows);
    page->payments = must_alloc(page->count, sizeof *page->payments);
    for (size_t i = 0; i < page->count; i++)
        row_read(page->rows, (int)i, fields, &page->payments[i]);
    return true;
}

void selection_page_free(struct selection_page *page)
{
    PQclear(page->rows);
    free(page->payments);
}

/* The text is not checked for UTF-8 here, because json_dumps does that. */
static json_t *text(const char *value)
{
    return value ? json_string_nocheck(value) : json_null();
}

static void set(json_t *columns, const char *name, const char *value)
{
    INVARIANT(json_object_set_new(columns, name, text(value)) == 0);
}

/* The columns that the change sets, for chargeonce.write. */
static json_t *columns_of(const struct stored_payment *payment, const struct change *change)
{
    json_t *columns = json_object();
    if (change->pause == PAUSE_ENDS)
        set(columns, "paused_at", NULL);
    if (change->keeps_state)
        return columns;
    set(columns, "state", state_name(change->state));
    set(columns, "reason", change->reason);
    set(columns, "detail", change->detail);
    set(columns, "advice", NULL);
    set(columns, "due_at", NULL);
    set(columns, "checks", "0");
    if (change->starts_attempt) {
        static const char *const dropped[] = {"released_at", "key_sent_at", "request",
                                              "request_id",  "stripe_id",   "method_type"};
        for (size_t i = 0; i < COUNT_OF(dropped); i++)
            set(columns, dropped[i], NULL);
        set(columns, "attempt", db_number(payment->attempt + 1).text);
        set(columns, "payment_method", change->payment_method);
        set(columns, "used_method", change->used_method);
    } else if (change->stripe_id) {
        set(columns, "stripe_id", change->stripe_id);
    }
    return columns;
}

/* The columns that it sets to the ledger's present time. */
static json_t *stamps_of(const struct change *change)
{
    return json_pack("[s*, s*, s*]", change->pause == PAUSE_BEGINS ? "paused_at" : NULL,
                     change->releases ? "released_at" : NULL,
                     change->renews_key_window ? "key_sent_at" : NULL);
}

void selection_add_change(json_t *changes, const struct stored_payment *payment,
                          const struct change *change)
{
    json_t *row =
        json_pack("{s:o, s:I, s:o, s:o, s:o, s:b, s:b}", "id", text(payment->id), "version",
                  (json_int_t)payment->version, "columns", columns_of(payment, change), "stamps",
                  stamps_of(change), "waived_cap", text(change->waived_cap), "passes_cap",
                  decision_passes_cap(change), "is_repair", change->is_repair);
    if (change->ends_wait)
        set(row, "waited_in", db_number(payment->attempt).text);
    INVARIANT(json_array_append_new(changes, row) == 0);
}

/* Replaces the changes with those that must be tried again, or with NULL. */
static bool try_changes(PGconn *db, char **changes, const struct instruction *instruction,
                        struct decision *decision, struct error *error)
{
    struct outcome {
        int64_t written;
        const char *missed;
    } outcome = {0};
    static const struct row_field outcome_fields[] = {
        ROW_FIELD(struct outcome, written), ROW_FIELD(struct outcome, missed), {0}};
    struct buffer states = states_array(decision_unfenced_states(instruction->verb));
    PGresult *row = db_query(db,
                             SQL(selection_change, .changes = *changes, .decision = decision->id,
                                 .actor = decision_maker(decision), .note = decision->note,
                                 .unfenced_states = db_array_text(&states),
                                 .is_scheduled = db_flag(instruction->is_scheduled)),
                             error);
    bool ok = row != NULL;
    if (ok)
        row_read(row, 0, outcome_fields, &outcome);
    decision->payments += outcome.written;
    free(*changes);
    *changes = must_copy(outcome.missed);
    buffer_free(&states);
    PQclear(row);
    return ok;
}

bool selection_change(PGconn *db, const json_t *changes, const struct instruction *instruction,
                      struct decision *decision, struct error *error)
{
    char *left = json_dumps(changes, JSON_COMPACT);
    if (!left)
        return error_set(error, "a payment's id or method is not valid UTF-8");
    int64_t deadline_ms = clock_steady_ms() + LOCKED_PATIENCE_MS;
    while (try_changes(db, &left, instruction, decision, error)) {
        if (!left)
            return true;
        if (clock_steady_ms() > deadline_ms) {
            free(left);
            return error_set(error, "another session keeps payments locked; run this again");
        }
        clock_sleep_ms(LOCKED_PAUSE_MS);
    }
    return false;
}

bool selection_cancel_unseen(PGconn *db, const char *id, struct decision *decision, bool *added,
                             struct error *error)
{
    if (!db_begin(db, error) ||
        !db_read_exists(db,
                        SQL(selection_cancel_unseen, .id = id, .name = id_shown(id),
                            .decision = decision->id, .actor = decision_actor(),
                            .note = decision->note),
                        added, error))
        return false;
    if (*added)
        return db_commit(db, error);
    db_rollback(db);
    return true;
}

bool selection_count_run(PGconn *db, const char *run_id, struct run_counts *counts,
                         struct error *error)
{
    static const struct row_field count_fields[] = {
        ROW_FIELD(struct run_counts, payments), ROW_FIELD(struct run_counts, sent), {0}};
    PGresult *row = db_query(db, SQL(selection_count_run, .run = run_id), error);
    if (!row)
        return false;
    row_read(row, 0, count_fields, counts);
    PQclear(row);
    return true;
}

bool selection_count_awaited(PGconn *db, const char *run_id, int64_t *count, struct error *error)
{
    return db_read_integer(db, SQL(selection_count_awaited, .run = run_id), count, error);
}
