#include "io/ledger/approval.h"

#include <stdlib.h>

#include "generated/sql.h"
#include "io/ledger/facts.h"
#include "io/sys/scratch.h"

bool approval_is_on(PGconn *db, bool *is_on, struct error *error)
{
    return db_read_exists(db, sql_approval_is_on, DB_NO_PARAMS, is_on, error);
}

#define SCOPE(approval) (approval)->run_id, db_flag((approval)->only_refunds)

static bool add_total(void *context, const PGresult *row, struct error *error)
{
    (void)error;
    struct approval *approval = context;
    struct awaiting *kind = db_boolean(row, 0, 0) ? &approval->refunds : &approval->payments;
    totals_add(&kind->totals, db_text(row, 0, 1), db_integer(row, 0, 2), db_integer(row, 0, 3));
    totals_add(&approval->all, db_text(row, 0, 1), db_integer(row, 0, 2), db_integer(row, 0, 3));
    if (!approval->hash)
        approval->hash = must_copy(db_text(row, 0, 4));
    if (!kind->senders)
        kind->senders = must_copy(db_text(row, 0, 5));
    return true;
}

bool approval_read(struct approval *approval, struct error *error)
{
    return db_stream(approval->db, sql_approval_read, DB_PARAMS(SCOPE(approval)), add_total,
                     approval, error);
}

bool approval_check_role(const struct approval *approval, struct error *error)
{
    PGresult *row =
        db_query(approval->db, sql_approval_objection, DB_PARAMS(SCOPE(approval)), error);
    bool ok = row && (!db_text(row, 0, 0) || error_set(error, "%s", db_text(row, 0, 0)));
    PQclear(row);
    return ok;
}

bool approval_give(const struct approval *approval, struct decision *decision, struct error *error)
{
    PGconn *db = approval->db;
    return db_begin(db, error) && decision_log(db, decision, error) &&
           db_read_integer(db, sql_approval_give,
                           DB_PARAMS(SCOPE(approval), approval->hash, decision->id),
                           &decision->payments, error) &&
           db_commit(db, error);
}

static bool keep_page(void *pages, const PGresult *row, struct error *error)
{
    return scratch_add(pages, db_text(row, 0, 0), (size_t)PQgetlength(row, 0, 0), error);
}

/* After the wait no worker is about to commit a hold from before the approval. */
bool approval_lift_holds(const struct approval *approval, const struct decision *decision,
                         int64_t *lifted, struct error *error)
{
    PGconn *db = approval->db;
    struct scratch pages = {0};
    struct buffer ids = {0};
    bool ok =
        facts_await_workers(db, error) &&
        db_stream(db, sql_approval_held, DB_PARAMS(SCOPE(approval)), keep_page, &pages, error);
    for (uint64_t position = 0; ok && position < scratch_end(&pages);) {
        int64_t count = 0;
        ok = scratch_read(&pages, &position, &ids, error) &&
             db_read_integer(db, sql_approval_queue,
                             DB_PARAMS(ids.data, decision_actor(), decision->note), &count, error);
        *lifted += count;
    }
    buffer_free(&ids);
    scratch_free(&pages);
    return ok;
}

void approval_free(struct approval *approval)
{
    totals_free(&approval->payments.totals);
    totals_free(&approval->refunds.totals);
    totals_free(&approval->all);
    free(approval->payments.senders);
    free(approval->refunds.senders);
    free(approval->hash);
}
