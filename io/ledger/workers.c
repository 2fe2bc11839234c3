#include "io/ledger/workers.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/settings/policy_text.h"
#include "generated/sql.h"

bool workers_read_server(PGconn *db, struct worker_identity *identity, struct error *error)
{
    PGresult *row = db_query(db, sql_worker_server, DB_NO_PARAMS, error);
    if (!row)
        return false;
    text_copy(identity->server, sizeof identity->server, db_text(row, 0, 0));
    bool is_read_only = db_boolean(row, 0, 1);
    PQclear(row);
    return !is_read_only ||
           error_set(error, "the database is read-only; it must be a writable primary");
}

static char *own_name(void)
{
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    return must_format("%s:%ld", host, (long)getpid());
}

void workers_tell_trouble(PGconn *db, enum trouble trouble, const char *detail)
{
    struct error ignored;
    char *name = own_name();
    PQclear(
        db_query(db, sql_worker_trouble, DB_PARAMS(name, trouble_name(trouble), detail), &ignored));
    free(name);
}

bool workers_enrol(PGconn *db, const struct policy *own, struct worker_identity *identity,
                   struct error *error)
{
    char *name = own_name();
    char *settings = policy_to_text(own);
    int64_t id = 0;
    bool ok = db_read_integer(db, sql_worker_enrol, DB_PARAMS(name, settings), &id, error);
    text_copy(identity->id, sizeof identity->id, db_number(id).text);
    free(settings);
    free(name);
    return ok;
}

bool workers_retire(PGconn *db, const char *id, struct error *error)
{
    return db_begin(db, error) && db_run(db, sql_worker_leave, DB_PARAMS(id), error) &&
           db_run(db, sql_worker_retire, DB_PARAMS(id), error) && db_commit(db, error);
}

bool workers_recheck_open(PGconn *db, struct error *error)
{
    return db_run(db, sql_worker_recheck, DB_NO_PARAMS, error);
}
