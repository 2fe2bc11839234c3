#include "io/ledger/caps.h"

#include "generated/sql.h"

bool caps_prepare(PGconn *db, const struct caps *caps, struct error *error)
{
    if (caps->count == 0 ||
        (db_begin(db, error) && db_script(db, sql_caps_count_usage, error) && db_commit(db, error)))
        return true;
    db_rollback(db);
    return error_set(error, "cannot set up the caps: %s", error->message);
}
