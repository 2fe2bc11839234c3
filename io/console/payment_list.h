/* The list of payments on the page of a run or of a customer, with its filter and its paging. */
#pragma once

#include "io/console/visit.h"

/* What the visit's fields ask for. */
struct payment_list {
    int64_t page;
    const char *state;
    const char *reason;
    struct db_number count; /* one more than is shown, which tells of a next page */
    struct db_number skipped;
};

/* The parameters of a statement that selects the list's ids. */
#define PAYMENT_LIST(list)                                                                         \
    .state = (list).state, .reason = (list).reason, .count = (list).count.text,                    \
    .skipped = (list).skipped.text

MUST_USE bool payment_list_begin(struct visit *visit, struct payment_list *list);

/* `ids` is an SQL array. */
MUST_USE bool payment_list_add(struct visit *visit, const struct payment_list *list,
                               const char *ids, bool is_of_run);
