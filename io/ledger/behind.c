#include "io/ledger/behind.h"

#include "generated/sql.h"

bool behind_pause(PGconn *db, const char *detail, struct error *error)
{
    return db_run(db, sql_behind_pause, DB_PARAMS(detail), error);
}

bool behind_resume(PGconn *db, struct error *error)
{
    return db_run(db, sql_behind_resume, DB_NO_PARAMS, error);
}

bool behind_needs_adoption(PGconn *db, bool rereads, bool *needs, struct error *error)
{
    return db_read_exists(db, sql_behind_needs_adoption, DB_PARAMS(db_flag(rereads)), needs, error);
}

bool behind_lost_sends(PGconn *db, const struct buffer *ids, const struct buffer *attempts,
                       struct lost_sends *lost, struct error *error)
{
    PGresult *row = db_query(db, sql_behind_lost_sends,
                             DB_PARAMS(db_array_text(ids), db_array_text(attempts)), error);
    if (!row)
        return false;
    lost->count = db_integer(row, 0, 0);
    text_copy(lost->example, sizeof lost->example, db_text(row, 0, 1));
    PQclear(row);
    return true;
}
