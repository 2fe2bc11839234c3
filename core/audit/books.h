/* What the files of core/audit/audit.h share. */
#pragma once

#include "core/audit/audit.h"

/* Who pays what, and when: the order in which commands and payments are walked side by side. */
struct mark {
    char *customer_id;
    int64_t amount;
    char currency[4];
    int64_t at_s;
};

struct payment {
    struct mark mark;
    char *stripe_id;
    char *tag;        /* the metadata value; may be NULL */
    enum state state; /* declined for an authorisation, which has moved no money */
    bool is_uncaptured;
    bool is_refunded; /* in full */
    bool assigned;
    struct payment *next; /* of the same order */
};

struct span {
    struct payment *begin;
    struct payment *end;
};

struct order {
    const char *id;
    struct mark mark; /* of its first command; borrowed */
    int64_t commands;
    int64_t charges;
    int64_t refunded;
    bool has_uncaptured;
    struct payment *payments;
    const char *doubt;
    struct span suspects;
    const struct record *counted; /* the first record of the latest cluster that held it */
};

struct record {
    struct mark mark;
    char *id;
    char *names[2]; /* what metadata may call it: order id and event id; the second may be NULL */
    struct order *order;
    bool opens_order; /* it is its order's first in its cluster */
};

struct audit {
    struct audit_rules rules;
    struct record *records;
    size_t record_count;
    struct payment *payments;
    size_t payment_count;
    struct order *orders;
    size_t order_count;
};

int audit_compare_terms(const struct mark *a, const struct mark *b);

/* By terms, then time. For records and payments too, which start with their mark. */
int audit_compare_marks(const void *left, const void *right);

void audit_assign(struct payment *payment, struct order *order);

/* Each gives payments to orders or raises doubt. Records and payments are sorted by their marks. */
void audit_match_names(struct audit *audit);
void audit_match_terms(struct audit *audit);
