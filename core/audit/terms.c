/* Matching by customer, amount and time. */
#include "core/audit/books.h"

/* Payments that lie side by side, and that no order has yet. */
struct span {
    uint64_t begin;
    uint64_t end;
    size_t succeeded;
    size_t open;     /* succeeded or processing */
    size_t untagged; /* of the open ones */
};

/* Commands with equal terms whose windows overlap, and the payments with those terms. */
struct cluster {
    int64_t first_s;
    int64_t last_s;
    uint64_t end; /* in the timeline */
    size_t orders;
    size_t unpaid;      /* of those, the ones that chargeonce has not paid itself */
    struct span inside; /* within a window */
    struct span late;   /* after the last one, and before the next cluster */
};

struct walk {
    struct audit *audit;
    struct pile_cursor command; /* starts at the cluster's first */
    struct pile_cursor ahead;   /* at the next cluster's first */
    struct pile_cursor payment;
    struct buffer suspects;
};

static bool opens_order(const struct cluster *cluster, const struct evidence *command)
{
    return command->previous_s < cluster->first_s;
}

static bool is_in_cluster(const struct walk *walk, const struct cluster *cluster)
{
    return walk->command.has_entry && walk->command.position < cluster->end;
}

static bool is_before(const struct walk *walk, uint64_t end)
{
    return walk->payment.has_entry && walk->payment.position < end;
}

/* The ids of the first payments between two positions, which last until the next call. */
static const char *name_suspects(struct walk *walk, uint64_t begin, uint64_t end)
{
    size_t count = 0;
    buffer_clear(&walk->suspects);
    for (pile_seek(&walk->payment, begin); is_before(walk, end) && count < AUDIT_IDS_MAX;
         pile_next(&walk->payment))
        if (walk->payment.entry.kind != PAYMENT_DECLINED)
            buffer_format(&walk->suspects, "%s%s", count++ ? " " : "",
                          walk->payment.entry.stripe_ids);
    return walk->suspects.data;
}

static void doubt_orders(struct walk *walk, const struct cluster *cluster, enum evidence_kind doubt,
                         const char *suspects)
{
    uint64_t begin = walk->command.position;
    for (; is_in_cluster(walk, cluster); pile_next(&walk->command))
        if (opens_order(cluster, &walk->command.entry))
            audit_doubt(walk->audit, walk->command.entry.order_id, doubt, suspects);
    pile_seek(&walk->command, begin);
}

/* Metadata has decided already; payments that it did not place can only raise doubt. */
static void doubt_cluster(struct walk *walk, const struct cluster *cluster)
{
    if (cluster->inside.open + cluster->late.untagged > 0)
        doubt_orders(walk, cluster,
                     cluster->inside.untagged > 0 ? DOUBT_UNNAMED : DOUBT_UNNAMED_IF_UNPAID,
                     name_suspects(walk, cluster->inside.begin, cluster->late.end));
}

static void pair_off(struct walk *walk, const struct cluster *cluster)
{
    struct pile_cursor *payment = &walk->payment;
    for (; is_in_cluster(walk, cluster); pile_next(&walk->command)) {
        const struct evidence *command = &walk->command.entry;
        if (!opens_order(cluster, command) || command->kind == COMMAND_PAID)
            continue;
        while (payment->has_entry && !evidence_is_paid(&payment->entry))
            pile_next(payment);
        audit_assign(walk->audit, &payment->entry, command->order_id);
        pile_next(payment);
    }
}

/* Orders that look alike cannot be told apart, but as many payments as orders is no fault: any
 * pairing of them is as good as another. */
static void match_cluster(struct walk *walk, const struct cluster *cluster)
{
    const struct span *inside = &cluster->inside;
    const struct span *late = &cluster->late;
    if (late->open > 0)
        doubt_orders(walk, cluster, DOUBT_LATE, name_suspects(walk, late->begin, late->end));
    pile_seek(&walk->payment, inside->begin);
    if (cluster->orders == 1) {
        for (; is_before(walk, inside->end); pile_next(&walk->payment))
            audit_assign(walk->audit, &walk->payment.entry, walk->command.entry.order_id);
    } else if (inside->succeeded == cluster->unpaid && inside->open == inside->succeeded) {
        pair_off(walk, cluster);
    } else if (inside->open > 0) {
        doubt_orders(walk, cluster, DOUBT_UNEVEN, name_suspects(walk, inside->begin, inside->end));
    }
}

/* Passes the payments that sort before the cluster's terms at this time. */
static struct span pass_payments(struct walk *walk, int64_t before_s)
{
    const struct evidence *payment = &walk->payment.entry;
    struct span span = {.begin = walk->payment.position};
    for (; walk->payment.has_entry; pile_next(&walk->payment)) {
        int order = audit_compare_terms(payment, &walk->command.entry);
        if (order > 0 || (order == 0 && payment->at_s >= before_s))
            break;
        span.succeeded += evidence_is_paid(payment);
        span.open += evidence_may_be_paid(payment);
        span.untagged += evidence_may_be_paid(payment) && !payment->name[0];
    }
    span.end = walk->payment.position;
    return span;
}

static bool has_same_terms_ahead(const struct walk *walk)
{
    return walk->ahead.has_entry &&
           audit_compare_terms(&walk->command.entry, &walk->ahead.entry) == 0;
}

static struct cluster read_cluster(struct walk *walk)
{
    const struct evidence *ahead = &walk->ahead.entry;
    int64_t window_s = walk->audit->rules.window_s;
    struct cluster cluster = {.first_s = ahead->at_s};
    do {
        cluster.orders += opens_order(&cluster, ahead);
        cluster.unpaid += opens_order(&cluster, ahead) && ahead->kind != COMMAND_PAID;
        cluster.last_s = ahead->at_s;
        pile_next(&walk->ahead);
    } while (has_same_terms_ahead(walk) && ahead->at_s - cluster.last_s <= window_s + AUDIT_SKEW_S);
    cluster.end = walk->ahead.position;
    pass_payments(walk, cluster.first_s - AUDIT_SKEW_S);
    cluster.inside = pass_payments(walk, cluster.last_s + window_s + 1);
    cluster.late =
        pass_payments(walk, has_same_terms_ahead(walk) ? ahead->at_s - AUDIT_SKEW_S : INT64_MAX);
    return cluster;
}

void audit_match_terms(struct audit *audit)
{
    struct walk walk = {audit, pile_first(&audit->timeline), pile_first(&audit->timeline),
                        .payment = pile_first(&audit->loose)};
    while (walk.ahead.has_entry && walk.payment.has_entry) {
        struct cluster cluster = read_cluster(&walk);
        (audit->rules.by_metadata ? doubt_cluster : match_cluster)(&walk, &cluster);
        pile_seek(&walk.command, cluster.end);
        pile_seek(&walk.payment, cluster.late.end);
    }
    pile_cursor_free(&walk.command);
    pile_cursor_free(&walk.ahead);
    pile_cursor_free(&walk.payment);
    buffer_free(&walk.suspects);
}
