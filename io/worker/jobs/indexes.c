#include "io/worker/jobs/indexes.h"

#include "io/worker/jobs/indexes.sql.h"
#include "io/worker/jobs/job.h"

/* Fewer would make many small rows of each bucket, and more a slow search of the unsorted ones. */
enum {
    IDS_AT_ONCE = 50000
};

static bool sort_some(PGconn *db, bool *has_sorted, struct error *error)
{
    if (db_script(db, sql_stripe_ids_begin, error) &&
        db_read_exists(db, SQL(stripe_ids_sort, .count = db_number(IDS_AT_ONCE).text), has_sorted,
                       error))
        return db_commit(db, error);
    db_rollback(db);
    return false;
}

bool stripe_ids_sort_all(PGconn *db, struct error *error)
{
    bool ok = true;
    for (bool has_sorted = true; ok && has_sorted;)
        ok = sort_some(db, &has_sorted, error);
    return ok;
}

static bool keep_indexes(struct job_env *env, struct error *error)
{
    return sort_some(env->db, &env->has_more, error) &&
           db_script(env->db, sql_index_customers, error);
}

const struct job job_indexes = {"indexes", keep_indexes, .every_ms = 10000, .in_drain = DRAIN_RUNS};
