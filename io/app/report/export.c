#include "io/app/report/export.h"

#include "core/payment/money.h"
#include "generated/sql.h"

/* In the order of export.sql. */
static const char *const columns[EXPORT_COLUMN_COUNT] = {
    "id",
    "state",
    "amount_cents",
    "amount_decimal",
    "currency",
    "customer_id",
    "run_id",
    "stripe_id",
    "reason",
    "detail",
    "attempt",
    "event_id",
    "description",
    "created_at",
    "last_sent_at",
    "updated_at",
    "refunded_cents",
    "disputed_cents",
    "net_cents",
    "refunded_decimal",
    "disputed_decimal",
    "net_decimal",
};

const char *export_column_name(const struct export_filter *filter, int column)
{
    return filter->only_refunds && text_equal(columns[column], "event_id") ? "payment_id"
                                                                           : columns[column];
}

int export_column_count(const struct export_filter *filter)
{
    return filter->net ? EXPORT_COLUMN_COUNT : EXPORT_COLUMN_NET_CENTS;
}

bool export_column_is_integer(int column)
{
    return column == EXPORT_COLUMN_CENTS || column == EXPORT_COLUMN_ATTEMPT ||
           (column >= EXPORT_COLUMN_NET_CENTS && column < EXPORT_COLUMN_NET_DECIMALS);
}

struct reader {
    PGconn *db;
    export_visitor *visit;
    void *context;
};

/* Otherwise the server would go on sending every row that nobody reads. */
static void cancel_query(PGconn *db)
{
    char ignored[256];
    PGcancel *cancel = PQgetCancel(db);
    PQcancel(cancel, ignored, sizeof ignored);
    PQfreeCancel(cancel);
}

static bool visit_row(void *context, const PGresult *row, struct error *error)
{
    const struct reader *reader = context;
    static const int amounts[][2] = {
        {EXPORT_COLUMN_CENTS, EXPORT_COLUMN_DECIMAL},
        {EXPORT_COLUMN_NET_CENTS, EXPORT_COLUMN_NET_DECIMALS},
        {EXPORT_COLUMN_NET_CENTS + 1, EXPORT_COLUMN_NET_DECIMALS + 1},
        {EXPORT_COLUMN_NET_CENTS + 2, EXPORT_COLUMN_NET_DECIMALS + 2},
    };
    const char *cells[EXPORT_COLUMN_COUNT] = {0};
    char decimals[COUNT_OF(amounts)][MONEY_TEXT_SIZE];
    for (int column = 0; column < PQnfields(row); column++)
        cells[column] = db_text(row, 0, column);
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        if (cells[amounts[i][0]] && cells[EXPORT_COLUMN_CURRENCY])
            cells[amounts[i][1]] = money_format(db_integer(row, 0, amounts[i][0]),
                                                cells[EXPORT_COLUMN_CURRENCY], decimals[i]);
    if (reader->visit(reader->context, cells, error))
        return true;
    cancel_query(reader->db);
    return false;
}

bool export_visit(PGconn *db, const struct export_filter *filter, export_visitor *visit,
                  void *context, struct error *error)
{
    struct reader reader = {db, visit, context};
    if (filter->never_received)
        return db_stream(db, sql_export_never_received, DB_PARAMS(filter->run), visit_row, &reader,
                         error);
    struct buffer states = {0};
    for (enum state state = 0; (int)state < STATE_COUNT; state++)
        if (filter->states[state])
            db_array_add(&states, state_name(state));
    bool ok = db_stream(db, filter->only_refunds ? sql_export_refunds : sql_export,
                        DB_PARAMS(filter->run, db_array_text(&states), filter->since, filter->until,
                                  db_flag(filter->net)),
                        visit_row, &reader, error);
    buffer_free(&states);
    return ok;
}
