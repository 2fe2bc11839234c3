/* One payment with all that the ledger knows of it, as the object that docs/reports.md describes.
 */
#pragma once

#include "io/commands/report/document.h"

/* By its id, a refund's id or a Stripe id that the ledger has. JSON's null when there is none, and
 * NULL on a failure. */
json_t *show_read(PGconn *db, const char *id, struct error *error);

/* The same, but only the id of its row, as a JSON string. */
json_t *show_find(PGconn *db, const char *id, struct error *error);
