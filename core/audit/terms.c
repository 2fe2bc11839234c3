/* Matching by customer, amount and time. */
#include "core/audit/books.h"

/* Counts of the payments that no order has yet. */
struct tally {
    size_t succeeded;
    size_t open;     /* succeeded or processing */
    size_t untagged; /* of the open ones */
};

static struct tally tally_span(struct span span)
{
    struct tally tally = {0};
    for (const struct payment *payment = span.begin; payment < span.end; payment++) {
        if (payment->assigned || payment->state == STATE_DECLINED)
            continue;
        tally.succeeded += payment->state == STATE_SUCCEEDED;
        tally.open++;
        tally.untagged += !payment->tag;
    }
    return tally;
}

/* Commands with equal terms whose windows overlap, and the payments with those terms. */
struct cluster {
    struct record *begin;
    struct record *end;
    size_t orders;
    struct span inside; /* within a window */
    struct span late;   /* after the last one, and before the next cluster */
};

static void suspect(struct order *order, struct span payments, const char *doubt)
{
    order->doubt = doubt;
    order->suspects = payments;
}

/* Metadata has decided already; payments that it did not place can only raise doubt. */
static void doubt_cluster(const struct cluster *cluster)
{
    struct tally inside = tally_span(cluster->inside);
    struct tally late = tally_span(cluster->late);
    for (const struct record *record = cluster->begin; record < cluster->end; record++) {
        bool unpaid = record->order->charges == 0;
        if (inside.untagged > 0 || (unpaid && inside.open + late.untagged > 0))
            suspect(record->order, (struct span){cluster->inside.begin, cluster->late.end},
                    "a payment with its customer and amount names no order of the topic");
    }
}

/* Orders that look alike cannot be told apart, but as many payments as orders is no fault: any
 * pairing of them is as good as another. */
static void match_cluster(const struct cluster *cluster)
{
    struct tally inside = tally_span(cluster->inside);
    struct tally late = tally_span(cluster->late);
    bool even = inside.succeeded == cluster->orders && inside.open == inside.succeeded;
    struct payment *payment = cluster->inside.begin;
    for (const struct record *record = cluster->begin; record < cluster->end; record++) {
        if (late.open > 0)
            suspect(record->order, cluster->late,
                    "a payment with its customer and amount came after the window");
        if (!record->opens_order)
            continue;
        if (cluster->orders == 1) {
            while (payment < cluster->inside.end)
                audit_assign(payment++, record->order);
        } else if (even) {
            while (payment->state != STATE_SUCCEEDED)
                payment++;
            audit_assign(payment++, record->order);
        } else if (inside.open > 0) {
            suspect(record->order, cluster->inside,
                    "orders with its customer and amount have another number of payments");
        }
    }
}

static struct cluster cluster_from(const struct audit *audit, struct record *begin)
{
    const struct record *last = audit->records + audit->record_count;
    struct cluster cluster = {.begin = begin, .end = begin};
    do {
        struct record *record = cluster.end++;
        record->opens_order = record->order->counted != begin;
        record->order->counted = begin;
        cluster.orders += record->opens_order;
    } while (cluster.end < last && audit_compare_terms(&begin->mark, &cluster.end->mark) == 0 &&
             cluster.end->mark.at_s - cluster.end[-1].mark.at_s <=
                 audit->rules.window_s + AUDIT_SKEW_S);
    return cluster;
}

/* The payments from `begin` on that sort before these terms at this time. */
static struct span span_before(const struct audit *audit, struct payment *begin, struct mark mark,
                               int64_t at_s)
{
    struct span span = {begin, begin};
    mark.at_s = at_s;
    while (span.end < audit->payments + audit->payment_count &&
           audit_compare_marks(span.end, &mark) < 0)
        span.end++;
    return span;
}

void audit_match_terms(struct audit *audit)
{
    const struct record *last = audit->records + audit->record_count;
    struct payment *payment = audit->payments;
    for (struct record *record = audit->records; record < last;) {
        struct cluster cluster = cluster_from(audit, record);
        struct mark mark = record->mark;
        record = cluster.end;
        bool recurs = record < last && audit_compare_terms(&mark, &record->mark) == 0;
        payment = span_before(audit, payment, mark, mark.at_s - AUDIT_SKEW_S).end;
        cluster.inside =
            span_before(audit, payment, mark, record[-1].mark.at_s + audit->rules.window_s + 1);
        cluster.late = span_before(audit, cluster.inside.end, mark,
                                   recurs ? record->mark.at_s - AUDIT_SKEW_S : INT64_MAX);
        payment = cluster.late.end;
        (audit->rules.by_metadata ? doubt_cluster : match_cluster)(&cluster);
    }
}
