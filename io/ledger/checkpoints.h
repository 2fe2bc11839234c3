/* How far the ledger has read each partition. Workers advance it with their heartbeats. */
#pragma once

#include "core/payment/position.h"
#include "io/ledger/db.h"

MUST_USE bool checkpoints_read(PGconn *db, const char *group, struct partition_view *views,
                               size_t count, struct error *error);

/* Replaces the view's checkpoint, there and in the ledger. Fails if another process has moved it.
 */
MUST_USE bool checkpoints_replace(PGconn *db, const char *group, struct partition_view *view,
                                  struct position next, struct error *error);
