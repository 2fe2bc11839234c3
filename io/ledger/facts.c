#include "io/ledger/facts.h"

#include <stdlib.h>

#include "core/payment/timing.h"
#include "generated/sql.h"
#include "io/sys/clock.h"

enum {
    POLL_MS = 10,
    /* For clocks that run at slightly different rates. */
    LEASE_MARGIN_MS = 50,
};

void facts_from_result(const PGresult *result, struct facts *facts)
{
    facts->version = db_integer(result, 0, 0);
    facts->is_paused = db_text(result, 0, 1) != NULL;
    facts->has_imports = db_boolean(result, 0, 2);
    int count = db_text(result, 0, 3) ? PQntuples(result) : 0;
    struct run_pause *pauses = must_alloc((size_t)count, sizeof *pauses);
    for (int i = 0; i < count; i++)
        pauses[i] = (struct run_pause){db_text(result, i, 3), db_integer(result, i, 4),
                                       db_boolean(result, i, 5), db_boolean(result, i, 6),
                                       db_boolean(result, i, 7)};
    facts_set_run_pauses(facts, pauses, (size_t)count);
    free(pauses);
}

bool facts_read(PGconn *db, struct facts *facts, struct error *error)
{
    PGresult *result = db_query(db, sql_facts_read, DB_PARAMS("0"), error);
    if (!result)
        return false;
    facts_from_result(result, facts);
    PQclear(result);
    return true;
}

/* A lease comes with the facts of its heartbeat, so one that lacks the change began before it. */
bool facts_await_workers(PGconn *db, struct error *error)
{
    int64_t leases_end_ms = clock_steady_ms() + LEASE_MS + LEASE_MARGIN_MS;
    int64_t version = 0;
    if (!db_read_integer(db, sql_facts_version, DB_NO_PARAMS, &version, error))
        return false;
    for (;;) {
        bool is_behind = false;
        if (!db_read_exists(db, sql_facts_behind, DB_PARAMS(db_number(version).text), &is_behind,
                            error))
            return false;
        if (!is_behind || clock_steady_ms() >= leases_end_ms)
            return true;
        clock_sleep_ms(POLL_MS);
    }
}
