/* Tells a value that was mistyped from one that merely selects nothing. */
#pragma once

#include "io/ledger/db.h"

enum known_kind {
    KNOWN_RUN,
    KNOWN_REASON,      /* of a payment; this reads them all */
    KNOWN_LETTER_CODE, /* of a dead letter */
};

/* Passes when the ledger has the value, or that is NULL. Else the note says so, with the nearest
 * one that it has. */
enum check nearest_check(PGconn *db, enum known_kind kind, const char *typed, struct error *note);
