/* The payments of one snapshot of the ledger, as rows of text. */
#pragma once

#include "core/payment/state.h"
#include "io/ledger/db.h"

enum {
    EXPORT_COLUMN_CENTS = 2,
    EXPORT_COLUMN_DECIMAL = 3,
    EXPORT_COLUMN_CURRENCY = 4,
    EXPORT_COLUMN_ATTEMPT = 10,
    /* From here on, only with `net`: three amounts in cents, then the same as decimals. */
    EXPORT_COLUMN_NET_CENTS = 16,
    EXPORT_COLUMN_NET_DECIMALS = 19,
    EXPORT_COLUMN_COUNT = 22,
};

/* A part that is NULL or all false leaves nothing out. */
struct export_filter {
    const char *run;
    bool never_received; /* what the run's files list and the ledger lacks, instead */
    bool only_refunds;   /* the refunds that were asked of it, instead; not with `net` */
    bool states[STATE_COUNT];
    char *since; /* ISO 8601 */
    char *until;
    bool net; /* adds what came back; a change of that then counts for `since` and `until` */
};

const char *export_column_name(const struct export_filter *filter, int column);
int export_column_count(const struct export_filter *filter);
bool export_column_is_integer(int column);

/* A cell without a value is NULL. */
typedef bool export_visitor(void *context, const char *const *cells, struct error *error);

/* In the order of the ids and in constant memory, until `visit` is false. */
MUST_USE bool export_visit(PGconn *db, const struct export_filter *filter, export_visitor *visit,
                           void *context, struct error *error);
