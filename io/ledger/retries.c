#include "io/ledger/retries.h"

#include <stdlib.h>

#include "generated/sql.h"

bool retries_prepare(PGconn *db, struct error *error)
{
    return db_run(db, sql_retries_prepare, DB_NO_PARAMS, error);
}

bool retries_add(PGconn *db, const json_t *changes, struct decision *decision, struct error *error)
{
    char *rows = json_dumps(changes, JSON_COMPACT);
    int64_t added = 0;
    bool ok = db_read_integer(db, sql_retries_add, DB_PARAMS(rows, decision->id), &added, error);
    decision->payments += added;
    free(rows);
    return ok;
}

bool retries_note_new_default(PGconn *db, const char *customer_id, struct error *error)
{
    return db_run(db, sql_retries_note_new_default, DB_PARAMS(customer_id), error);
}

PGresult *retries_take_due(PGconn *db, int64_t limit, int64_t longest_wait_ms, struct error *error)
{
    return db_query(db, sql_retries_take_due,
                    DB_PARAMS(db_number(limit).text, db_number(longest_wait_ms).text), error);
}

bool retries_await_card(PGconn *db, const char *id, const char *why, struct error *error)
{
    return db_run(db, sql_retries_await_card, DB_PARAMS(id, why), error);
}

bool retries_drop(PGconn *db, const char *id, struct error *error)
{
    return db_run(db, sql_retries_drop, DB_PARAMS(id), error);
}
