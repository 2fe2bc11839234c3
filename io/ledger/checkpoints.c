#include "io/ledger/checkpoints.h"

#include "generated/sql.h"

static struct position read_position(const PGresult *rows, int row)
{
    return (struct position){
        .offset = db_integer(rows, row, 2),
        .mark = {(enum mark_kind)db_integer(rows, row, 3), db_integer(rows, row, 4),
                 db_integer(rows, row, 5)},
        .hold_below = db_integer(rows, row, 6),
        .skipped_below = db_integer(rows, row, 7),
    };
}

bool checkpoints_read(PGconn *db, const char *group, struct partition_view *views, size_t count,
                      struct error *error)
{
    PGresult *rows = db_query(db, sql_checkpoints_read, DB_PARAMS(group), error);
    if (!rows)
        return false;
    for (int row = 0; row < PQntuples(rows); row++) {
        int64_t partition = db_integer(rows, row, 1);
        for (struct partition_view *view = views; view < views + count; view++) {
            if (view->partition != partition || !text_equal(view->topic, db_text(rows, row, 0)))
                continue;
            view->has_checkpoint = true;
            view->checkpoint = read_position(rows, row);
        }
    }
    PQclear(rows);
    return true;
}

bool checkpoints_replace(PGconn *db, const char *group, struct partition_view *view,
                         struct position next, struct error *error)
{
    struct position old = view->checkpoint;
    if (next.offset == old.offset && mark_equal(next.mark, old.mark) &&
        next.hold_below == old.hold_below && next.skipped_below == old.skipped_below)
        return true;
    bool is_stored = false;
    if (!db_read_exists(db, sql_checkpoints_replace,
                        DB_PARAMS(group, view->topic, db_number(view->partition).text,
                                  db_number(next.offset).text, db_number(next.mark.kind).text,
                                  db_number(next.mark.offset).text, db_number(next.mark.hash).text,
                                  db_number(next.hold_below).text,
                                  db_number(next.skipped_below).text, db_number(old.offset).text,
                                  db_number(old.mark.hash).text),
                        &is_stored, error))
        return false;
    view->checkpoint = next;
    return is_stored || error_set(error, "a worker is still reading %s partition %d; try again",
                                  view->topic, view->partition);
}
