/* What the files of core/audit/audit.h share. */
#pragma once

#include "core/audit/audit.h"

/* An entry's kind. An order's entries sort in this order, and its last doubt is the one told. */
enum evidence_kind {
    PAYMENT_SUCCEEDED,
    PAYMENT_REFUNDED, /* in full, after it succeeded */
    PAYMENT_PROCESSING,
    PAYMENT_UNCAPTURED, /* an authorisation, which has moved no money */
    PAYMENT_DECLINED,
    COMMAND_PUBLISHED,
    COMMAND_PAID, /* by chargeonce itself; only in the timeline */
    DOUBT_LATE,
    DOUBT_OTHER_TERMS,
    DOUBT_UNEVEN,
    DOUBT_UNNAMED,
    DOUBT_UNNAMED_IF_UNPAID,
};

static inline bool evidence_is_paid(const struct evidence *payment)
{
    return payment->kind <= PAYMENT_REFUNDED;
}

static inline bool evidence_may_be_paid(const struct evidence *payment)
{
    return payment->kind <= PAYMENT_PROCESSING;
}

struct audit {
    struct audit_rules rules;
    struct pile orders;   /* by order: its commands, and the payments that chargeonce made */
    struct pile names;    /* by name: the order and event ids of the commands */
    struct pile tagged;   /* by name: the payments that have one */
    struct pile timeline; /* by terms and time: the commands */
    struct pile loose;    /* by terms and time: the payments that no name has placed */
    struct pile notes;    /* by order: the payments that were given to it, and doubts */
};

int audit_compare_terms(const struct evidence *a, const struct evidence *b);

void audit_assign(struct audit *audit, const struct evidence *payment, const char *order_id);

/* `suspects` are Stripe ids with spaces between, or NULL. */
void audit_doubt(struct audit *audit, const char *order_id, enum evidence_kind doubt,
                 const char *suspects);

/* Each reads its sorted piles, and writes notes. The first adds to `loose` what it cannot place,
 * and returns how many it could. */
int64_t audit_match_names(struct audit *audit);
void audit_match_terms(struct audit *audit);
