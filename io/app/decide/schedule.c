#include "io/app/decide/schedule.h"

#include "generated/sql.h"

bool schedule_note_new_default(PGconn *db, const char *customer_id, struct error *error)
{
    return db_run(db, sql_retries_note_new_default, DB_PARAMS(customer_id), error);
}
