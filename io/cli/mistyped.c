#include "io/cli/mistyped.h"

#include "io/cli/cli.h"

void mistyped_remark(PGconn *db, enum known_kind kind, const char *typed)
{
    struct error note;
    if (nearest_check(db, kind, typed, &note) == CHECK_REFUSED)
        cli_fail(&note);
}
