/* The pipeline's ledger ops as SQL statements, and their results as it wants them. */
#pragma once

#include "batching/ledger_op.h"
#include "io/ledger/columns.h"
#include "io/ledger/workers.h"

/* What the statements need to know of their worker. The strings are borrowed. */
struct ledger_user {
    struct worker_identity identity;
    int64_t beats; /* that the ledger has committed under that identity */
    const char *group;
    struct policy own;
    struct policy in_force; /* as of the last heartbeat */
    int64_t lag;            /* negative: not known */
};

/* One lane's op between sending and reading, and memory that the next op uses again. Starts as {0}.
 */
struct statements {
    struct columns columns;
    /* The payments of a claim, in the order in which they were sent. */
    struct listed {
        const char *id;
        size_t index; /* in the op */
    } * listed;
    size_t listed_count;
    int wary_claims; /* so many more expect to meet rows that the lookup did not see */
    /* Places of results on the link; negative when there is no such statement. */
    int open_place;
    int main_place;
    int second_place; /* a claim's fills, or a record's plain successes */
    int refunds_place;
    int letters_place;
    struct ledger_row *rows;
    struct facts facts;
    struct error bad_policy;
};

void statements_send(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op);

/* The result borrows from the link and from `statements`. A heartbeat renews user->in_force. */
struct op_result statements_read(struct statements *statements, const struct link *link,
                                 struct ledger_user *user, struct ledger_op *op);

void statements_free(struct statements *statements);
