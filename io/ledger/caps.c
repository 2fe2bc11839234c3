#include "io/ledger/caps.h"

#include "core/payment/caps.h"

bool caps_prepare(PGconn *db, const struct settings *settings, char **caps, struct error *error)
{
    struct caps parsed;
    *caps = NULL;
    if (!settings_caps(settings, &parsed, error))
        return false;
    if (parsed.count == 0)
        return true;
    if (!db_script(db,
                   "BEGIN ISOLATION LEVEL READ COMMITTED;"
                   "SELECT chargeonce.count_cap_usage();"
                   "COMMIT",
                   error)) {
        PQclear(PQexec(db, "ROLLBACK"));
        return error_set(error, "cannot set up the caps: %s", error->message);
    }
    *caps = caps_to_json(&parsed);
    return true;
}
