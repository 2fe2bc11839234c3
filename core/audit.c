#include "core/audit.h"

#include <stdlib.h>
#include <string.h>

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
    char *tag; /* the metadata value; may be NULL */
    enum state state;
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

struct audit *audit_create(struct audit_rules rules)
{
    struct audit *audit = must_alloc(1, sizeof *audit);
    audit->rules = rules;
    audit->records = must_alloc(1, sizeof *audit->records);
    audit->payments = must_alloc(1, sizeof *audit->payments);
    return audit;
}

void audit_destroy(struct audit *audit)
{
    for (size_t i = 0; i < audit->record_count; i++) {
        free(audit->records[i].mark.customer_id);
        free(audit->records[i].id);
        free(audit->records[i].names[0]);
        free(audit->records[i].names[1]);
    }
    for (size_t i = 0; i < audit->payment_count; i++) {
        free(audit->payments[i].mark.customer_id);
        free(audit->payments[i].stripe_id);
        free(audit->payments[i].tag);
    }
    free(audit->records);
    free(audit->payments);
    free(audit->orders);
    free(audit);
}

/* Doubles an array whenever its count reaches a power of two. */
static void *make_room(void *items, size_t count, size_t size)
{
    return count > 0 && (count & (count - 1)) == 0 ? must_resize(items, count * 2, size) : items;
}

static struct mark make_mark(const char *customer_id, int64_t amount, const char *currency,
                             int64_t at_s)
{
    struct mark mark = {.customer_id = must_copy(customer_id), .amount = amount, .at_s = at_s};
    text_copy(mark.currency, sizeof mark.currency, currency);
    return mark;
}

void audit_add_command(struct audit *audit, const struct command *command, int64_t published_s)
{
    audit->records = make_room(audit->records, audit->record_count, sizeof *audit->records);
    struct record *record = &audit->records[audit->record_count++];
    *record = (struct record){
        .mark = make_mark(command->customer_id, command->amount, command->currency, published_s),
        .id = must_copy(command->id),
    };
    if (audit->rules.by_metadata) {
        record->names[0] = must_copy(command->order_id);
        record->names[1] = must_copy(command->event_id);
    }
}

void audit_add_payment(struct audit *audit, const struct stripe_payment *payment)
{
    audit->payments = make_room(audit->payments, audit->payment_count, sizeof *audit->payments);
    audit->payments[audit->payment_count++] = (struct payment){
        .mark =
            make_mark(payment->customer_id, payment->amount, payment->currency, payment->created_s),
        .stripe_id = must_copy(*payment->payment_intent ? payment->payment_intent : payment->id),
        .tag = *payment->extra ? must_copy(payment->extra) : NULL,
        .state = payment->state,
    };
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_terms(const struct mark *a, const struct mark *b)
{
    int order = strcmp(a->customer_id, b->customer_id);
    order = order ? order : compare_numbers(a->amount, b->amount);
    return order ? order : strcmp(a->currency, b->currency);
}

/* For records and payments too, which start with their mark. */
static int compare_marks(const void *left, const void *right)
{
    const struct mark *a = left;
    const struct mark *b = right;
    int order = compare_terms(a, b);
    return order ? order : compare_numbers(a->at_s, b->at_s);
}

static int compare_ids(const void *left, const void *right)
{
    const struct record *a = left;
    const struct record *b = right;
    int order = strcmp(a->id, b->id);
    return order ? order : compare_numbers(a->mark.at_s, b->mark.at_s);
}

static void gather_orders(struct audit *audit)
{
    qsort(audit->records, audit->record_count, sizeof *audit->records, compare_ids);
    audit->orders = must_alloc(audit->record_count + 1, sizeof *audit->orders);
    for (size_t i = 0; i < audit->record_count; i++) {
        struct record *record = &audit->records[i];
        if (i == 0 || strcmp(record->id, record[-1].id) != 0)
            audit->orders[audit->order_count++] =
                (struct order){.id = record->id, .mark = record->mark};
        record->order = &audit->orders[audit->order_count - 1];
        record->order->commands++;
    }
}

static void assign(struct payment *payment, struct order *order)
{
    payment->assigned = true;
    payment->next = order->payments;
    order->payments = payment;
    order->charges += payment->state == STATE_SUCCEEDED;
    if (payment->state == STATE_PROCESSING)
        order->doubt = "a payment is still processing";
}

/* Matching by metadata */

struct name {
    const char *text;
    const struct mark *mark;
    struct order *order;
};

static int compare_name_texts(const void *left, const void *right)
{
    return strcmp(((const struct name *)left)->text, ((const struct name *)right)->text);
}

static int compare_name_customers(const void *left, const void *right)
{
    const struct name *a = left;
    const struct name *b = right;
    int order = compare_name_texts(a, b);
    return order ? order : strcmp(a->mark->customer_id, b->mark->customer_id);
}

static int compare_name_terms(const void *left, const void *right)
{
    const struct name *a = left;
    const struct name *b = right;
    int order = compare_name_texts(a, b);
    return order ? order : compare_terms(a->mark, b->mark);
}

static void assign_by_name(const struct audit *audit, struct payment *payment,
                           const struct name *names, size_t count)
{
    struct name wanted = {.text = payment->tag, .mark = &payment->mark};
    const struct name *found = bsearch(&wanted, names, count, sizeof *names, compare_name_terms);
    if (!found) {
        found =
            bsearch(&wanted, names, count, sizeof *names,
                    audit->rules.scope_by_customer ? compare_name_customers : compare_name_texts);
        if (!found)
            return;
        if (payment->state == STATE_SUCCEEDED)
            found->order->doubt = "its payment has another customer, amount or currency";
    }
    assign(payment, found->order);
}

static void match_names(struct audit *audit)
{
    struct name *names = must_alloc(2 * audit->record_count + 1, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < 2 * audit->record_count; i++) {
        const struct record *record = &audit->records[i / 2];
        if (record->names[i % 2])
            names[count++] = (struct name){record->names[i % 2], &record->mark, record->order};
    }
    qsort(names, count, sizeof *names, compare_name_terms);
    for (size_t i = 0; i < audit->payment_count; i++)
        if (audit->payments[i].tag)
            assign_by_name(audit, &audit->payments[i], names, count);
    free(names);
}

/* Matching by customer, amount and time */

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
                assign(payment++, record->order);
        } else if (even) {
            while (payment->state != STATE_SUCCEEDED)
                payment++;
            assign(payment++, record->order);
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
    } while (cluster.end < last && compare_terms(&begin->mark, &cluster.end->mark) == 0 &&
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
    while (span.end < audit->payments + audit->payment_count && compare_marks(span.end, &mark) < 0)
        span.end++;
    return span;
}

static void walk_clusters(struct audit *audit)
{
    const struct record *last = audit->records + audit->record_count;
    struct payment *payment = audit->payments;
    for (struct record *record = audit->records; record < last;) {
        struct cluster cluster = cluster_from(audit, record);
        struct mark mark = record->mark;
        record = cluster.end;
        bool recurs = record < last && compare_terms(&mark, &record->mark) == 0;
        payment = span_before(audit, payment, mark, mark.at_s - AUDIT_SKEW_S).end;
        cluster.inside =
            span_before(audit, payment, mark, record[-1].mark.at_s + audit->rules.window_s + 1);
        cluster.late = span_before(audit, cluster.inside.end, mark,
                                   recurs ? record->mark.at_s - AUDIT_SKEW_S : INT64_MAX);
        payment = cluster.late.end;
        (audit->rules.by_metadata ? doubt_cluster : match_cluster)(&cluster);
    }
}

/* Verdicts */

static void cite(struct audit_finding *finding, const struct payment *payment)
{
    if (payment->state != STATE_DECLINED && finding->stripe_id_count < AUDIT_IDS_MAX)
        finding->stripe_ids[finding->stripe_id_count++] = payment->stripe_id;
}

static struct audit_finding conclude(const struct order *order)
{
    struct audit_finding finding = {
        .id = order->id,
        .terms = {order->mark.customer_id, order->mark.amount, order->mark.currency},
        .commands = order->commands,
        .charges = order->charges,
    };
    for (const struct payment *payment = order->payments; payment; payment = payment->next)
        cite(&finding, payment);
    if (order->charges > 1) {
        finding.verdict = AUDIT_TWICE;
    } else if (order->doubt) {
        finding.verdict = AUDIT_UNCLEAR;
        finding.reason = order->doubt;
        for (const struct payment *payment = order->suspects.begin;
             payment != order->suspects.end && finding.stripe_id_count < AUDIT_IDS_MAX; payment++)
            if (!payment->assigned)
                cite(&finding, payment);
    } else if (order->charges == 0) {
        finding.verdict = AUDIT_NEVER;
        finding.reason = order->payments ? "declined" : "no successful payment";
    }
    return finding;
}

void audit_judge(struct audit *audit,
                 void (*visit)(void *context, const struct audit_finding *finding), void *context)
{
    gather_orders(audit);
    qsort(audit->records, audit->record_count, sizeof *audit->records, compare_marks);
    qsort(audit->payments, audit->payment_count, sizeof *audit->payments, compare_marks);
    if (audit->rules.by_metadata)
        match_names(audit);
    walk_clusters(audit);
    for (size_t i = 0; i < audit->order_count; i++) {
        struct audit_finding finding = conclude(&audit->orders[i]);
        visit(context, &finding);
    }
}
