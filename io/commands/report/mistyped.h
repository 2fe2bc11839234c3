/* Tells a value that was mistyped from one that merely selects nothing. */
#pragma once

#include "io/ledger/db.h"

enum known_kind {
    KNOWN_RUN,
    KNOWN_REASON,      /* of a payment; this reads them all */
    KNOWN_LETTER_CODE, /* of a dead letter */
};

/* Passes when `typed` is NULL or the ledger has that value. Otherwise the note says that it is
 * unknown, and suggests the nearest value that the ledger has. */
enum check mistyped_check(PGconn *db, enum known_kind kind, const char *typed, struct error *note);

/* Prints mistyped_check's note on standard error, if it has one. */
void mistyped_remark(PGconn *db, enum known_kind kind, const char *typed);

/* The known value that is most like an unknown one, or NULL. Free it. */
char *mistyped_nearest(PGconn *db, enum known_kind kind, const char *typed);
