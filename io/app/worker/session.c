#include "io/app/worker/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "io/app/recovery/account.h"
#include "io/app/recovery/witness.h"
#include "io/app/relay/results.h"
#include "io/ledger/caps.h"
#include "io/ledger/ledger.h"

enum {
    CLOSE_TIMEOUT_MS = 2000
};

/* Other workers do the same for one that is silent, so it waits for no lock and no standby. */
bool session_retire(PGconn *db, const char *worker, struct error *error)
{
    return db_script(db,
                     "BEGIN ISOLATION LEVEL READ COMMITTED;"
                     " SET LOCAL lock_timeout = '1s'; SET LOCAL synchronous_commit = local",
                     error) &&
           db_run(db,
                  "SELECT chargeonce.retire_worker(id)"
                  " FROM (SELECT id FROM chargeonce.workers WHERE id = $1 FOR UPDATE) me",
                  DB_PARAMS(worker), error) &&
           db_script(db, "COMMIT", error);
}

static bool check_writable(PGconn *db, struct error *error)
{
    PGresult *row = db_query(db, "SHOW transaction_read_only", DB_NO_PARAMS, error);
    bool ok = row && (text_equal(db_text(row, 0, 0), "off") ||
                      error_set(error, "the database is read-only; it must be a writable primary"));
    PQclear(row);
    return ok;
}

/* A ledger that has met Stripe before shows that the URL is right. */
static enum session_result blame_stripe(PGconn *db, struct stripe_client *stripe)
{
    struct error ignored;
    PGresult *bound = db_query(db, "SELECT FROM chargeonce.ledger WHERE stripe_live IS NOT NULL",
                               DB_NO_PARAMS, &ignored);
    bool has_met = PQntuples(bound) > 0;
    PQclear(bound);
    if (PQstatus(db) != CONNECTION_OK)
        return SESSION_FAILED;
    if (has_met)
        return SESSION_STRIPE_DOWN;
    struct stripe_reply reply = stripe_client_get(stripe, "/v1/account");
    bool is_there = reply.delivery == DELIVERY_LOST || reply.status == 200 || reply.status == 429 ||
                    reply.status >= 500;
    return is_there ? SESSION_STRIPE_DOWN : SESSION_FAILED;
}

static enum session_result hear_witnesses(const struct session_plan *plan, struct session *session,
                                          struct error *error)
{
    PGconn *db = session->connections[0];
    session->consumer = consumer_open(plan->settings, error);
    if (!session->consumer)
        return SESSION_FAILED;
    enum check account = account_check(db, plan->stripe, error);
    if (account != CHECK_PASSED)
        return account == CHECK_REFUSED ? SESSION_FAILED : blame_stripe(db, plan->stripe);
    if (!witness_check_offsets(db, consumer_client(session->consumer), plan->settings, error))
        return SESSION_FAILED;
    return witness_check_stripe(db, plan->stripe, plan->settings, error)
               ? SESSION_OPEN
               : blame_stripe(db, plan->stripe);
}

static bool recheck_open(PGconn *db, struct error *error)
{
    return db_run(db,
                  "UPDATE chargeonce.payments SET due_at = now(), checks = 0, version = version + 1"
                  " WHERE id = ANY (ARRAY(SELECT id FROM chargeonce.payments"
                  "   WHERE due_at IS NOT NULL AND checks > 0 FOR UPDATE SKIP LOCKED))",
                  DB_NO_PARAMS, error);
}

static bool enrol(PGconn *db, struct session *session, struct error *error)
{
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    char *name = must_format("%s:%ld", host, (long)getpid());
    PGresult *row = db_query(db, "INSERT INTO chargeonce.workers (name) VALUES ($1) RETURNING id",
                             DB_PARAMS(name), error);
    free(name);
    if (!row)
        return false;
    text_copy(session->worker, sizeof session->worker, db_text(row, 0, 0));
    PQclear(row);
    return true;
}

/* A host that vanishes in mid-transaction would keep its locks, and so stop the other workers, for
 * the two hours of the system's keepalive. */
static bool be_missed_soon(PGconn *db, struct error *error)
{
    return db_script(db,
                     "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2;"
                     " SET tcp_keepalives_count = 5; SET tcp_user_timeout = '15s'",
                     error);
}

static bool prepare(const struct session_plan *plan, struct session *session, struct error *error)
{
    PGconn *db = session->connections[0];
    for (int i = 0; i < LANE_COUNT; i++) {
        if (i > 0)
            session->connections[i] = db_connect(plan->settings->database, error);
        if (!session->connections[i] || !be_missed_soon(session->connections[i], error))
            return false;
    }
    return caps_prepare(db, plan->settings, &session->caps, error) &&
           results_enable(db, plan->settings, error) &&
           (!plan->retiring || session_retire(db, plan->retiring, error)) &&
           (!plan->recheck_open || recheck_open(db, error)) && enrol(db, session, error);
}

static void session_free(struct session *session)
{
    for (int i = 0; i < LANE_COUNT; i++)
        PQfinish(session->connections[i]);
    free(session->caps);
    consumer_close(session->consumer, CLOSE_TIMEOUT_MS);
    *session = (struct session){0};
}

enum session_result session_open(const struct session_plan *plan, struct session *session,
                                 struct error *error)
{
    *session = (struct session){.connections[0] = ledger_open(plan->settings, error)};
    enum session_result result = SESSION_FAILED;
    if (session->connections[0] && check_writable(session->connections[0], error))
        result = plan->record_only ? SESSION_OPEN : hear_witnesses(plan, session, error);
    if (result == SESSION_OPEN && !prepare(plan, session, error))
        result = SESSION_FAILED;
    if (result != SESSION_OPEN)
        session_free(session);
    return result;
}
