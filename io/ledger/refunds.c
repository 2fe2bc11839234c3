#include "io/ledger/refunds.h"

#include "generated/sql.h"

bool refunds_begin(PGconn *db, bool binds, struct error *error)
{
    return db_begin(db, error) && (!binds || db_script(db, sql_refunds_lock, error)) &&
           db_script(db, sql_refunds_begin, error);
}

void refunds_list_order(json_t *orders, const struct refund_order *order)
{
    /* clang-format off */
    json_t *row = json_pack("{s:I, s:s*, s:s, s:I, s:s*, s:o*}",
        "line", (json_int_t)order->line,
        "id", order->id,
        "refund_of", order->payment_id,
        "asked", (json_int_t)order->amount,
        "second_id", order->second_id,
        "second_amount", order->second_id ? json_integer(order->second_amount) : NULL);
    /* clang-format on */
    INVARIANT(json_array_append_new(orders, row) == 0);
}

bool refunds_add(PGconn *db, const char *orders, struct error *error)
{
    return db_run(db, sql_refunds_add, DB_PARAMS(orders), error);
}

bool refunds_add_run(PGconn *db, const char *run_id, struct error *error)
{
    return db_run(db, sql_refunds_add_run, DB_PARAMS(run_id), error);
}

struct reader {
    judged_visitor *visit;
    void *context;
};

static bool read_row(void *context, const PGresult *row, struct error *error)
{
    static const char *const fates[] = {[REFUND_NEW] = "new",
                                        [REFUND_KNOWN] = "known",
                                        [REFUND_REPEAT] = "repeat",
                                        [REFUND_CONFLICT] = "conflict"};
    struct judged_refund refund = {
        .line = db_integer(row, 0, 0),
        .id = db_text(row, 0, 1),
        .payment_id = db_text(row, 0, 2),
        .reason = db_text(row, 0, 5),
        .amount = db_integer(row, 0, 6),
        .currency = PQgetvalue(row, 0, 7),
        .amount_left = db_integer(row, 0, 8),
        .payment_state = db_text(row, 0, 9),
        .is_rest = db_boolean(row, 0, 10),
    };
    while (refund.fate < REFUND_CONFLICT && !text_equal(fates[refund.fate], db_text(row, 0, 3)))
        refund.fate++;
    INVARIANT(!db_text(row, 0, 4) || state_parse(db_text(row, 0, 4), &refund.state));
    const struct reader *reader = context;
    return reader->visit(reader->context, &refund, error);
}

bool refunds_judge(PGconn *db, judged_visitor *visit, void *context, struct error *error)
{
    return db_script(db, sql_refunds_judge, error) &&
           db_stream(db, sql_refunds_read, DB_NO_PARAMS, read_row, &(struct reader){visit, context},
                     error);
}

bool refunds_queue(PGconn *db, bool is_bulk, struct decision *decision, struct error *error)
{
    return decision_log(db, decision, error) &&
           db_read_integer(
               db, sql_refunds_queue,
               DB_PARAMS(decision_actor(), decision->note, decision->id, db_flag(is_bulk)),
               &decision->payments, error) &&
           db_commit(db, error);
}

PGresult *refunds_read_payments(PGconn *db, const struct buffer *ids, struct error *error)
{
    return db_query(db, sql_refunds_payments, DB_PARAMS(db_array_text(ids)), error);
}

PGresult *refunds_find_payment(PGconn *db, const char *name, struct error *error)
{
    return db_query(db, sql_refunds_named, DB_PARAMS(name), error);
}
