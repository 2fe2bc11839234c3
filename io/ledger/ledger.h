/* Opening the ledger: its schema, and what it is bound to. */
#pragma once

#include "io/ledger/db.h"

/* The schema version that this program writes. */
int ledger_schema_version(void);

/* The version in the database; 0 when there is no ledger. */
MUST_USE bool ledger_read_version(PGconn *db, int *version, struct error *error);

/* Creates or migrates the schema; safe when several processes do so at once. A ledger that is up to
 * date needs no right to create anything. */
MUST_USE bool ledger_migrate(PGconn *db, const struct settings *settings, struct error *error);

/* Checks the schema version, --ledger-name and --id-scope. */
MUST_USE bool ledger_check(PGconn *db, const struct settings *settings, struct error *error);

/* Connects, creates or migrates the schema, and checks. Close with PQfinish. */
PGconn *ledger_open(const struct settings *settings, struct error *error);

/* Connects to a ledger that exists and is up to date. --ledger-name and --id-scope become its own
 * unless the user set them. Not for a command that adds payments: there, a ledger other than the
 * expected one would charge them again. */
PGconn *ledger_join(struct settings *settings, struct error *error);

/* Binds the ledger to a Stripe account and mode on first use, and refuses any other afterwards.
 * `account` is NULL when the key may not read it. */
MUST_USE bool ledger_bind(PGconn *db, const char *account, bool live, struct error *error);
