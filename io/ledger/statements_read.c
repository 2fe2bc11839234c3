/* The reading half of io/ledger/statements.h. */
#include <stdlib.h>

#include "io/ledger/statements.h"
#include "io/sys/log.h"

/* The columns of op_take.sql. op_lookup.sql has those before RUN_ID, and the others only ID. */
enum {
    ID,
    CUSTOMER_ID,
    AMOUNT,
    CURRENCY,
    STATE,
    VERSION,
    ATTEMPT,
    STRIPE_ID,
    NEEDS_FILL,
    RUN_ID,
    PAYMENT_METHOD,
    DESCRIPTION,
    METADATA,
    KEY,
    CHECKS,
    ENDPOINT,
    API_VERSION,
    REQUEST,
    REASON,
    DETAIL,
    KEY_AGE,
    FIRST_SENT,
    RELEASED,
};

static void read_found(const PGresult *result, int i, struct ledger_row *row)
{
    row->command.customer_id = db_text(result, i, CUSTOMER_ID);
    row->command.amount = db_integer(result, i, AMOUNT);
    text_copy(row->command.currency, sizeof row->command.currency, db_text(result, i, CURRENCY));
    INVARIANT(state_parse(db_text(result, i, STATE), &row->state));
    row->version = (int)db_integer(result, i, VERSION);
    row->attempt = (int)db_integer(result, i, ATTEMPT);
    row->stripe_id = db_text(result, i, STRIPE_ID);
    row->needs_fill = db_boolean(result, i, NEEDS_FILL);
}

static void read_taken(const PGresult *result, int i, struct ledger_row *row)
{
    row->command.run_id = db_text(result, i, RUN_ID);
    row->command.payment_method = db_text(result, i, PAYMENT_METHOD);
    row->command.description = db_text(result, i, DESCRIPTION);
    row->command.metadata = db_text(result, i, METADATA);
    row->key = db_text(result, i, KEY);
    row->checks = (int)db_integer(result, i, CHECKS);
    const char *endpoint = db_text(result, i, ENDPOINT);
    INVARIANT(!endpoint || stripe_api_parse(endpoint, &row->api));
    row->api_version = db_text(result, i, API_VERSION);
    row->request = db_text(result, i, REQUEST);
    row->reason = db_text(result, i, REASON);
    row->detail = db_text(result, i, DETAIL);
    row->key_age_ms = db_integer(result, i, KEY_AGE);
    row->first_sent_unix_ms = db_integer(result, i, FIRST_SENT);
    row->released_unix_ms = db_integer(result, i, RELEASED);
}

static void read_rows(struct statements *statements, const PGresult *result, struct op_result *out)
{
    if (PQntuples(result) == 0)
        return;
    statements->rows = must_resize(statements->rows, out->row_count + (size_t)PQntuples(result),
                                   sizeof *statements->rows);
    out->rows = statements->rows;
    for (int i = 0; i < PQntuples(result); i++) {
        struct ledger_row *row = &statements->rows[out->row_count++];
        *row = (struct ledger_row){.command.id = db_text(result, i, ID)};
        if (PQnfields(result) > CUSTOMER_ID)
            read_found(result, i, row);
        if (PQnfields(result) > RUN_ID)
            read_taken(result, i, row);
    }
}

/* The places come in rising order. */
static void mark_new_letters(const PGresult *places, struct ledger_op *op)
{
    int64_t place = 0;
    int next = 0;
    for (size_t i = 0; i < op->count && next < PQntuples(places); i++) {
        if (op->entries[i]->refusal && ++place == db_integer(places, next, 0)) {
            op->entries[i]->is_new_letter = true;
            next++;
        }
    }
}

static struct op_result read_beat(struct statements *statements, const struct link *link)
{
    const PGresult *share = link_result(link, statements->main_place);
    const PGresult *retired = link_result(link, statements->main_place + 1);
    const PGresult *news = link_result(link, statements->main_place + 2);
    const PGresult *pauses = link_result(link, statements->main_place + 3);
    if (db_integer(retired, 0, 0) > 0)
        log_line(LEVEL_WARN, "took_over", "took over %s open payments from a worker that is gone",
                 db_text(retired, 0, 0));
    statements->run_pauses =
        must_resize(statements->run_pauses, (size_t)PQntuples(pauses), sizeof(struct run_pause));
    for (int i = 0; i < PQntuples(pauses); i++)
        statements->run_pauses[i] = (struct run_pause){
            db_text(pauses, i, 0), db_integer(pauses, i, 1), db_boolean(pauses, i, 2)};
    return (struct op_result){
        .alive = db_text(share, 0, 0) != NULL,
        .rate_share = strtod(PQgetvalue(share, 0, 0), NULL),
        .now_unix_ms = db_integer(news, 0, 0),
        .pause = db_text(news, 0, 1),
        .has_imports = db_boolean(news, 0, 2),
        .has_due = db_boolean(news, 0, 3),
        .drained = db_boolean(news, 0, 4),
        .run_pauses = statements->run_pauses,
        .run_pause_count = (size_t)PQntuples(pauses),
    };
}

struct op_result statements_read(struct statements *statements, const struct link *link,
                                 struct ledger_op *op)
{
    if (op->kind == OP_BEAT)
        return read_beat(statements, link);
    struct op_result result = {0};
    read_rows(statements, link_result(link, statements->main_place), &result);
    read_rows(statements, link_result(link, statements->fill_place), &result);
    mark_new_letters(link_result(link, statements->letters_place), op);
    return result;
}

void statements_free(struct statements *statements)
{
    for (int i = 0; i < COLUMNS_MAX; i++)
        buffer_free(&statements->columns[i]);
    free(statements->rows);
    free(statements->run_pauses);
    *statements = (struct statements){0};
}
