/* Caps in the ledger. The check itself is chargeonce.hold_over_cap, in migrations/0003_caps.sql. */
#pragma once

#include "core/payment/caps.h"
#include "io/ledger/db.h"

/* Call before any worker checks them, outside a transaction. The first call with a cap makes the
 * ledger count usage, which reads every payment once while writers wait. */
MUST_USE bool caps_prepare(PGconn *db, const struct caps *caps, struct error *error);
