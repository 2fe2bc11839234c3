/* Caps in the ledger. The check itself is chargeonce.hold_over_cap, in migrations/0003_caps.sql. */
#pragma once

#include "io/ledger/db.h"

/* Call on each connect, outside a transaction. *caps is NULL when no cap is set, and else the JSON
 * for chargeonce.hold_over_cap, to free. The first call with a cap makes the ledger count usage,
 * which reads every payment once while writers wait. */
MUST_USE bool caps_prepare(PGconn *db, const struct settings *settings, char **caps,
                           struct error *error);
