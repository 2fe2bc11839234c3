#include "io/ledger/dead_letters.h"

#include "generated/sql.h"

struct visit {
    dead_letter_visitor *visit;
    void *context;
};

static char *bytes_at(const PGresult *row, int column, size_t *length)
{
    unsigned char *bytes = PQunescapeBytea((const unsigned char *)db_text(row, 0, column), length);
    INVARIANT(bytes != NULL);
    return (char *)bytes;
}

static bool visit_row(void *context, const PGresult *row, struct error *error)
{
    const struct visit *visit = context;
    size_t length = 0;
    size_t headers_length = 0;
    char *value = bytes_at(row, 8, &length);
    char *headers = bytes_at(row, 14, &headers_length);
    struct dead_letter letter = {
        .id = db_integer(row, 0, 0),
        .topic = db_text(row, 0, 1),
        .partition = db_integer(row, 0, 2),
        .offset = db_integer(row, 0, 3),
        .created_ms = db_integer(row, 0, 4),
        .code = db_text(row, 0, 5),
        .reason = db_text(row, 0, 6),
        .closed_as = db_text(row, 0, 7),
        .content = {value, length, {headers, headers_length}},
        .payment_id = db_text(row, 0, 9),
        .run_id = db_text(row, 0, 10),
        .recorded = {db_text(row, 0, 11), db_integer(row, 0, 12), db_text(row, 0, 13)},
    };
    bool ok = visit->visit(visit->context, &letter, error);
    PQfreemem(value);
    PQfreemem(headers);
    return ok;
}

bool dead_letters_visit(PGconn *db, const struct dead_letter_filter *filter,
                        dead_letter_visitor *visit, void *context, struct error *error)
{
    return db_stream(db, sql_dead_letters_list,
                     DB_PARAMS(filter->ids, filter->code, filter->run_id,
                               db_flag(filter->closed_too), db_number(filter->limit).text),
                     visit_row, &(struct visit){visit, context}, error);
}

PGresult *dead_letters_count(PGconn *db, const struct dead_letter_filter *filter,
                             struct error *error)
{
    return db_query(
        db, sql_dead_letters_count,
        DB_PARAMS(filter->ids, filter->code, filter->run_id, db_flag(filter->closed_too)), error);
}

bool dead_letters_begin_reading(PGconn *db, struct error *error)
{
    return db_script(db, sql_dead_letters_begin_reading, error);
}

bool dead_letters_begin(PGconn *db, struct error *error)
{
    return db_script(db, sql_dead_letters_begin, error);
}

bool dead_letters_close(PGconn *db, const char *ids, const char *closed_as, struct error *error)
{
    return db_run(db, sql_dead_letters_close, DB_PARAMS(ids, closed_as), error);
}

bool dead_letters_check_ids(PGconn *db, const char *ids, struct error *error)
{
    PGresult *missing = db_query(db, sql_dead_letters_missing, DB_PARAMS(ids), error);
    bool found =
        missing && (PQntuples(missing) == 0 ||
                    error_set(error, "there is no dead letter %s", db_text(missing, 0, 0)));
    PQclear(missing);
    return found;
}
