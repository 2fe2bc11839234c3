/* The job that keeps it quick to find a payment by its Stripe id or by its customer. */
#pragma once

#include "io/ledger/db.h"

/* Sorts all that waits, for a command that is about to look for many ids. */
MUST_USE bool stripe_ids_sort_all(PGconn *db, struct error *error);
