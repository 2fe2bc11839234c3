#include "io/app/follow/turn.h"

#include <poll.h>

#include "core/payment/timing.h"
#include "generated/sql.h"
#include "io/sys/clock.h"

bool turn_wait(const struct turn *turn, int64_t wait_ms)
{
    return poll(&(struct pollfd){turn->stop_fd, POLLIN, 0}, 1, (int)wait_ms) <= 0;
}

bool turn_begin(struct turn *turn, const char *job, bool now, bool *is_ours, struct error *error)
{
    turn->job = job;
    turn->renewed_ms = clock_steady_ms();
    if (turn->first_began_ms == 0)
        turn->first_began_ms = turn->renewed_ms;
    PGresult *row = db_query(turn->db, sql_turn_begin,
                             DB_PARAMS(job, db_flag(now), db_number(WORKER_DEAD_MS).text), error);
    if (!row)
        return false;
    *is_ours = PQntuples(row) > 0;
    text_copy(turn->holder, sizeof turn->holder, *is_ours ? db_text(row, 0, 0) : NULL);
    PQclear(row);
    return true;
}

bool turn_renew(struct turn *turn, struct error *error)
{
    if (!turn_wait(turn, 0))
        return error_set(error, "the worker is stopping");
    if (clock_steady_ms() - turn->renewed_ms < BEAT_INTERVAL_MS)
        return true;
    turn->renewed_ms = clock_steady_ms();
    bool is_ours = false;
    return db_read_exists(turn->db, sql_turn_renew,
                          DB_PARAMS(turn->job, turn->holder, db_number(WORKER_DEAD_MS).text),
                          &is_ours, error) &&
           (is_ours || error_set(error, "another process has taken over, after a long wait here"));
}

struct stripe_client *turn_stripe(struct turn *turn, struct error *error)
{
    if (!turn->stripe)
        turn->stripe = stripe_client_create(turn->settings, error);
    turn->share.db = turn->db;
    turn->share.stripe = turn->stripe;
    turn->share.rate = turn->settings->stripe_rate;
    return turn->stripe && rate_share_renew(&turn->share, error) && turn_renew(turn, error)
               ? turn->stripe
               : NULL;
}

void turn_end(struct turn *turn, int64_t due_in_ms)
{
    struct error ignored; /* a lease that stays behind runs out */
    if (PQtransactionStatus(turn->db) != PQTRANS_IDLE)
        db_rollback(turn->db);
    rate_share_leave(&turn->share);
    PQclear(db_query(turn->db, sql_turn_end,
                     DB_PARAMS(turn->job, turn->holder, db_number(due_in_ms).text), &ignored));
}

void turn_free(struct turn *turn)
{
    PQfinish(turn->db);
    stripe_client_destroy(turn->stripe);
}
