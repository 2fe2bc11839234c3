/* Which new payments a worker would hold, starting from the ledger as it is now. The caps are
 * counted as if all were sent today, in the order asked, and none were declined. */
#pragma once

#include "core/payment/caps.h"
#include "io/ledger/db.h"
#include "io/sys/scratch_map.h"

enum gate {
    GATE_OPEN,
    GATE_RUN_CANCELED,
    GATE_RUN_PAUSED,
    GATE_TOO_OLD,
    GATE_CAP, /* and on: GATE_CAP + enum cap */
};
enum {
    GATE_COUNT = GATE_CAP + CAP_COUNT
};

/* Starts with the caps and the age set, and the rest zero. */
struct gates {
    struct caps caps;
    int64_t oldest_ms; /* an earlier timestamp is too old */
    bool all_paused;
    PGresult *run_pauses;
    struct scratch_map usage;
    struct buffer key;
    struct buffer value;
};

MUST_USE bool gates_load(struct gates *gates, PGconn *db, struct error *error);

/* A payment that passes uses up its part of the caps. A negative timestamp is never too old. */
MUST_USE bool gates_pass(struct gates *gates, const struct command *command, int64_t timestamp_ms,
                         enum gate *gate, struct error *error);

void gates_free(struct gates *gates);
