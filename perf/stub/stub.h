/* The whole state of the stub. It belongs to one thread and lasts until the process ends. */
#pragma once

#include "perf/stub/config.h"
#include "perf/stub/events.h"
#include "perf/stub/keys.h"
#include "perf/stub/limits.h"
#include "perf/stub/record.h"
#include "perf/stub/scripts.h"

/* The kinds of request, as bits, so that an outage can cover several. */
enum scope {
    SCOPE_CREATES = 1 << 0,
    SCOPE_LISTS = 1 << 1,
    SCOPE_CUSTOMERS = 1 << 2,
    SCOPE_ACCOUNT = 1 << 3,
    SCOPE_OTHER_READS = 1 << 4,
    SCOPE_CANCELS = 1 << 5,
    SCOPE_REFUNDS = 1 << 6,
    SCOPE_REFUND_READS = 1 << 7,
    SCOPE_DISPUTES = 1 << 8,
    SCOPE_EVENTS = 1 << 9,
    SCOPE_NEW_CUSTOMERS = 1 << 10,
    SCOPE_BALANCE = 1 << 11,
    SCOPE_PAYOUTS = 1 << 12,
    SCOPE_WRITES = SCOPE_NEW_CUSTOMERS | SCOPE_CREATES | SCOPE_CANCELS | SCOPE_REFUNDS,
    SCOPE_READS = SCOPE_LISTS | SCOPE_CUSTOMERS | SCOPE_ACCOUNT | SCOPE_OTHER_READS |
                  SCOPE_REFUND_READS | SCOPE_DISPUTES | SCOPE_EVENTS | SCOPE_BALANCE |
                  SCOPE_PAYOUTS,
    SCOPE_ALL = SCOPE_WRITES | SCOPE_READS,
};

struct access {
    bool invalid;
    enum scope denied;
};

struct outage {
    const struct step_kind *kind; /* NULL while the service is up */
    enum scope scope;
    int64_t requests_to_spare;
};

struct stub {
    struct config config;
    struct store store;
    struct collection refunds;
    struct collection disputes;
    struct collection transactions;
    struct collection payouts;
    uint32_t payments_in_balance;
    struct events events;
    struct keys keys;
    struct record record;
    struct scripts scripts;
    struct scripts cancel_scripts;
    struct scripts refund_scripts;
    struct waits waits;
    struct outage outage;
    struct limits limits;
    GHashTable *access_by_api_key;
};
