#include "io/ledger/caps.h"

#include "core/payment/caps.h"
#include "generated/sql.h"

bool caps_prepare(PGconn *db, const struct settings *settings, char **caps, struct error *error)
{
    struct caps parsed;
    *caps = NULL;
    if (!settings_caps(settings, &parsed, error))
        return false;
    if (parsed.count == 0)
        return true;
    if (!db_begin(db, error) || !db_script(db, sql_caps_count_usage, error) ||
        !db_commit(db, error)) {
        db_rollback(db);
        return error_set(error, "cannot set up the caps: %s", error->message);
    }
    *caps = caps_to_json(&parsed);
    return true;
}
