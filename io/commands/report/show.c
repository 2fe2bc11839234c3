#include "io/commands/report/show.h"

#include "io/commands/report/show.sql.h"

json_t *show_find(PGconn *db, const char *id, struct error *error)
{
    return document_query(db, SQL(show_find, .id = id), error);
}

json_t *show_read(PGconn *db, const char *id, struct error *error)
{
    json_t *found = show_find(db, id, error);
    if (!json_is_string(found))
        return found;
    json_t *payment = document_query(db, SQL(show_payment, .id = json_string_value(found)), error);
    json_decref(found);
    return payment;
}
