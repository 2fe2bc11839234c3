#include "io/ledger/pauses.h"

#include "generated/sql.h"

bool pauses_set(PGconn *db, struct decision *decision, struct error *error)
{
    return decision_commit(db, decision, sql_pauses_set,
                           DB_PARAMS(decision_actor(), decision->note), error);
}

static void visit_rows(const PGresult *rows, pause_visitor *visit, void *context)
{
    for (int row = 0; row < PQntuples(rows); row++)
        visit(context, db_text(rows, row, 0), db_text(rows, row, 1));
}

bool pauses_end(PGconn *db, struct decision *decision, pause_visitor *visit, void *context,
                struct error *error)
{
    PGresult *ended =
        db_begin(db, error) ? db_query(db, sql_pauses_end, DB_NO_PARAMS, error) : NULL;
    bool ok = ended && (PQntuples(ended) == 0 || decision_log(db, decision, error)) &&
              db_commit(db, error);
    if (ok)
        visit_rows(ended, visit, context);
    PQclear(ended);
    return ok;
}

bool pauses_list(PGconn *db, pause_visitor *visit, void *context, struct error *error)
{
    PGresult *rows = db_query(db, sql_pauses_list, DB_NO_PARAMS, error);
    if (!rows)
        return false;
    visit_rows(rows, visit, context);
    PQclear(rows);
    return true;
}

bool pauses_set_run(PGconn *db, const char *run_id, bool cancels, struct decision *decision,
                    struct error *error)
{
    return decision_commit(db, decision, sql_pauses_set_run, DB_PARAMS(run_id, db_flag(cancels)),
                           error);
}

bool pauses_end_run(PGconn *db, const char *run_id, bool even_canceled, struct decision *decision,
                    struct error *error)
{
    return decision_commit(db, decision, sql_pauses_end_run,
                           DB_PARAMS(run_id, db_flag(even_canceled)), error);
}

bool pauses_reverse_run(PGconn *db, const char *run_id, struct decision *decision,
                        struct error *error)
{
    return decision_commit(db, decision, sql_pauses_reverse_run, DB_PARAMS(run_id), error);
}
