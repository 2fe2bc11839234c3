/* Waiting for the workers, with progress shown. */
#pragma once

#include "io/commands/report/status.h"

/* The row of --patience in a command's table, for an int64_t at that offset. */
#define WAIT_OPTION_PATIENCE(offset)                                                               \
    {                                                                                              \
        "patience", SETTING_DURATION, offset, "TIME", "1m", 0, 0,                                  \
            "How long to wait while nothing moves, unless a call to Stripe is under way."          \
    }

/* Gives the status once workers can do no more for the run, or with NULL for the ledger. If it has
 * given up, that asks for attention. */
json_t *wait_for_workers(PGconn *db, const struct settings *settings, const char *run,
                         int64_t patience_ms, struct error *error);
