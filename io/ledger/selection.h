/* The payments that a decision is about: reading them for the rules, and making their changes. */
#pragma once

#include <jansson.h>

#include "core/payment/decision.h"
#include "io/ledger/decision_log.h"

struct selection {
    char *const *ids; /* each once, in this order, whatever its state and even without a row */
    size_t id_count;
    /* Without ids: the oldest payments of a verb's scope. */
    const char *run_id; /* NULL: any */
    const char *reason; /* NULL: any */
    int64_t limit;      /* 0: none */
    bool only_refunds;
    bool is_spread; /* not the oldest, but the smallest of each currency in turn */
};

/* The payment lasts until the function returns. */
typedef bool payment_visitor(void *context, const struct stored_payment *payment,
                             struct error *error);

/* In constant memory; the connection is busy meanwhile. */
MUST_USE bool selection_stream(PGconn *db, const struct selection *selection,
                               const struct verb_scope *scope, payment_visitor *visit,
                               void *context, struct error *error);

/* Payments in memory. Starts as {0}. */
struct selection_page {
    struct stored_payment *payments;
    size_t count;
    PGresult *rows; /* that they borrow from */
};

/* Reads the ids, as db_array_add builds them. `are_named`: a person has named them, so one may not
 * be its row's id. Free the page even when this fails. */
MUST_USE bool selection_read(PGconn *db, const struct buffer *ids, bool are_named,
                             struct selection_page *page, struct error *error);
void selection_page_free(struct selection_page *page);

/* Adds to a JSON array of changes. */
void selection_add_change(json_t *changes, const struct stored_payment *payment,
                          const struct change *change);

/* Makes the changes in the name of a decision that is already logged, and adds their number to
 * decision->payments and to its entry. A row that has changed since it was read is skipped, but see
 * decision_unfenced_states and `ends_wait`. It does not wait for a locked row, so no worker is kept
 * long. */
MUST_USE bool selection_change(PGconn *db, const json_t *changes,
                               const struct instruction *instruction, struct decision *decision,
                               struct error *error);

/* Stores an id as canceled, likewise. *added is false when its command has arrived first. */
MUST_USE bool selection_cancel_unseen(PGconn *db, const char *id, struct decision *decision,
                                      bool *added, struct error *error);

struct run_counts {
    int64_t payments;
    int64_t sent; /* that have moved money, or still may */
};
MUST_USE bool selection_count_run(PGconn *db, const char *run_id, struct run_counts *counts,
                                  struct error *error);

/* The payments that the run expects, and that no worker has read yet. */
MUST_USE bool selection_count_awaited(PGconn *db, const char *run_id, int64_t *count,
                                      struct error *error);
