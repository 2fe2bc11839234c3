/* An operator's pauses. Each change commits together with the decision's entry, and binds workers
 * once facts_await_workers has returned. */
#pragma once

#include "io/ledger/decision.h"

typedef void pause_visitor(void *context, const char *cause, const char *detail);

MUST_USE bool pauses_set(PGconn *db, struct decision *decision, struct error *error);

/* Ends and visits every pause but that of a ledger which is behind. Logs nothing if there is none.
 */
MUST_USE bool pauses_end(PGconn *db, struct decision *decision, pause_visitor *visit, void *context,
                         struct error *error);
MUST_USE bool pauses_list(PGconn *db, pause_visitor *visit, void *context, struct error *error);

/* A canceled run stays canceled, until it is ended with `even_canceled`. */
MUST_USE bool pauses_set_run(PGconn *db, const char *run_id, bool cancels,
                             struct decision *decision, struct error *error);
MUST_USE bool pauses_end_run(PGconn *db, const char *run_id, bool even_canceled,
                             struct decision *decision, struct error *error);

/* Cancels the run, ends its scheduled retries, and lets no earlier pause of it hold a refund. */
MUST_USE bool pauses_reverse_run(PGconn *db, const char *run_id, struct decision *decision,
                                 struct error *error);
