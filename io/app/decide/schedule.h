/* Retries by the policy's schedule. */
#pragma once

#include "io/ledger/db.h"

/* The customer's default payment method may have changed, so their payments on the schedule are
 * looked at soon. It is one statement, and harmless when it comes twice or nothing has changed. */
MUST_USE bool schedule_note_new_default(PGconn *db, const char *customer_id, struct error *error);
