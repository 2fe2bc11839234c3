#include "io/ledger/nearest.h"

#include "generated/sql.h"

static const struct {
    const char *sql; /* lists the values */
    const char *lack;
} kinds[] = {
    [KNOWN_RUN] = {sql_known_runs, "the ledger has no payment of run"},
    [KNOWN_REASON] = {sql_known_reasons, "no payment has the reason"},
    [KNOWN_LETTER_CODE] = {sql_known_letter_codes, "no dead letter has the code"},
};

struct search {
    struct suggestion nearest;
    char name[256]; /* which that points to */
    bool is_known;
};

static bool offer(void *context, const PGresult *row, struct error *error)
{
    (void)error;
    struct search *search = context;
    const char *value = db_text(row, 0, 0);
    search->is_known |= text_equal(value, search->nearest.typed);
    suggestion_offer(&search->nearest, value);
    if (search->nearest.name == value) {
        text_copy(search->name, sizeof search->name, value);
        search->nearest.name = search->name;
    }
    return true;
}

enum check nearest_check(PGconn *db, enum known_kind kind, const char *typed, struct error *note)
{
    struct search search = {.nearest.typed = typed};
    if (typed && !db_stream(db, kinds[kind].sql, DB_NO_PARAMS, offer, &search, note))
        return CHECK_FAILED;
    if (!typed || search.is_known)
        return CHECK_PASSED;
    error_format(note, "%s \"%s\"", kinds[kind].lack, typed);
    if (search.nearest.name)
        error_format(note, "%s; did you mean \"%s\"?", note->message, search.name);
    return CHECK_REFUSED;
}
