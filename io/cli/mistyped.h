/* A remark on a --run or --only that the ledger does not know. */
#pragma once

#include "io/ledger/nearest.h"

/* Prints nearest_check's note on standard error, if it has one. */
void mistyped_remark(PGconn *db, enum known_kind kind, const char *typed);
