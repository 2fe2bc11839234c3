/* The producer's outbox table, which io/app/relay/outbox_install.sql defines. */
#pragma once

#include "io/app/relay/pump.h"

MUST_USE bool outbox_install(PGconn *db, struct error *error);

/* The outbox as a pump's source of commands for the first topic. Borrows `rules`. */
struct pump_source outbox_source(const struct settings *settings, struct command_rules *rules);

/* Fails when the table is not installed. */
MUST_USE bool outbox_check(PGconn *db, struct error *error);

/* Whether a committed row is unpublished and not set aside. Another relay may be holding it. */
MUST_USE bool outbox_has_pending(PGconn *db, bool *pending, struct error *error);
MUST_USE bool outbox_count_set_aside(PGconn *db, int64_t *count, struct error *error);
