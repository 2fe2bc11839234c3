#include "io/commands/report/mistyped.h"

#include "io/cli/cli.h"
#include "io/commands/report/mistyped.sql.h"

struct search {
    struct suggestion nearest;
    char name[256]; /* a copy of the nearest value, which outlives its row */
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

static bool offer_known(PGconn *db, enum known_kind kind, struct search *search,
                        struct error *error)
{
    if (kind == KNOWN_RUN)
        return db_stream(db, SQL(mistyped_runs), offer, search, error);
    if (kind == KNOWN_REASON)
        return db_stream(db, SQL(mistyped_reasons), offer, search, error);
    return db_stream(db, SQL(mistyped_letter_codes), offer, search, error);
}

enum check mistyped_check(PGconn *db, enum known_kind kind, const char *typed, struct error *note)
{
    static const char *const lacks[] = {
        [KNOWN_RUN] = "the ledger has no payment of run",
        [KNOWN_REASON] = "no payment has the reason",
        [KNOWN_LETTER_CODE] = "no dead letter has the code",
    };
    struct search search = {.nearest.typed = typed};
    if (typed && !offer_known(db, kind, &search, note))
        return CHECK_FAILED;
    if (!typed || search.is_known)
        return CHECK_PASSED;
    error_format(note, "%s \"%s\"", lacks[kind], typed);
    if (search.nearest.name)
        error_format(note, "%s; did you mean \"%s\"?", note->message, search.name);
    return CHECK_REFUSED;
}

void mistyped_remark(PGconn *db, enum known_kind kind, const char *typed)
{
    struct error note;
    if (mistyped_check(db, kind, typed, &note) == CHECK_REFUSED)
        cli_fail(&note);
}

char *mistyped_nearest(PGconn *db, enum known_kind kind, const char *typed)
{
    struct search search = {.nearest.typed = typed};
    struct error ignored;
    return offer_known(db, kind, &search, &ignored) && !search.is_known
               ? must_copy(search.nearest.name)
               : NULL;
}
