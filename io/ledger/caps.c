#include "io/ledger/caps.h"

#include "generated/sql.h"
#include "io/ledger/wire.h"

/* The first count reads the whole ledger, so no timeout may cut it off. */
static bool count_usage(PGconn *db, struct error *error)
{
    bool is_counted = false;
    if (!db_read_exists(db, sql_caps_are_counted, DB_NO_PARAMS, &is_counted, error))
        return false;
    if (is_counted)
        return true;
    int64_t timeout_ms = wire_timeout_ms(db);
    wire_set_timeout(db, 0);
    bool ok =
        db_begin(db, error) && db_script(db, sql_caps_count_usage, error) && db_commit(db, error);
    if (!ok)
        db_rollback(db);
    wire_set_timeout(db, timeout_ms);
    return ok;
}

bool caps_prepare(PGconn *db, const struct caps *caps, struct error *error)
{
    return caps->count == 0 || count_usage(db, error) ||
           error_set(error, "cannot set up the caps: %s", error->message);
}
