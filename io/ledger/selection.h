/* The payments that a decision is about: read once, shown, and then changed. */
#pragma once

#include "core/payment/state.h"
#include "io/ledger/decision.h"

#define STATES_UNSENT (STATE_BIT(STATE_HELD) | STATE_BIT(STATE_QUEUED))

struct selected {
    char *id;
    char *reason; /* may be NULL */
    int64_t amount;
    int64_t version; /* 0: the ledger has no such row */
    enum state state;
    char currency[4]; /* "" until a command is seen */
};

/* Starts as {0}. */
struct selection {
    struct selected *items;
    size_t count;
    size_t capacity;
};

/* Each id once, in the order given, whatever its state and whether or not it has a row. */
MUST_USE bool selection_read_ids(struct selection *selection, PGconn *db, char *const *ids,
                                 size_t count, struct error *error);

struct selection_filter {
    unsigned states;    /* STATE_BITs */
    const char *run_id; /* NULL: any */
    const char *reason; /* NULL: any */
    int64_t limit;      /* 0: none */
};

/* Oldest first. */
MUST_USE bool selection_read(struct selection *selection, PGconn *db,
                             const struct selection_filter *filter, struct error *error);

void selected_free(struct selected *payment);
void selection_free(struct selection *selection);

struct change {
    unsigned from;    /* STATE_BITs: a row that has left them is passed over */
    bool any_version; /* otherwise, so is one that changed at all since it was read */
    const char *set;  /* SQL assignments, a constant; `given.value` is the text below */
    const char *value;
};

#define CHANGE_REQUEUE "state = 'queued', reason = NULL, detail = NULL, due_at = now(), checks = 0"

/* Changes the payments in the name of a decision that is logged, and adds their number to
 * decision->payments and to its entry. Many are changed in several statements, none of which waits
 * for a row, so that no worker is kept waiting for long or runs into a deadlock. */
MUST_USE bool selection_change(PGconn *db, const struct selected *payments, size_t count,
                               const struct change *change, struct decision *decision,
                               struct error *error);
