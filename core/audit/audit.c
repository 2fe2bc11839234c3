#include "core/audit/audit.h"

#include <stdlib.h>
#include <string.h>

#include "core/audit/books.h"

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
    bool is_uncaptured = text_equal(payment->status, "requires_capture");
    audit->payments[audit->payment_count++] = (struct payment){
        .mark =
            make_mark(payment->customer_id, payment->amount, payment->currency, payment->created_s),
        .stripe_id = must_copy(*payment->payment_intent ? payment->payment_intent : payment->id),
        .tag = *payment->extra ? must_copy(payment->extra) : NULL,
        .state = is_uncaptured ? STATE_DECLINED : payment->state,
        .is_uncaptured = is_uncaptured,
        .is_refunded = payment->state == STATE_SUCCEEDED && payment->amount_refunded > 0 &&
                       payment->amount_refunded >= payment->amount,
    };
}

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

int audit_compare_terms(const struct mark *a, const struct mark *b)
{
    int order = strcmp(a->customer_id, b->customer_id);
    order = order ? order : compare_numbers(a->amount, b->amount);
    return order ? order : strcmp(a->currency, b->currency);
}

int audit_compare_marks(const void *left, const void *right)
{
    const struct mark *a = left;
    const struct mark *b = right;
    int order = audit_compare_terms(a, b);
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

void audit_assign(struct payment *payment, struct order *order)
{
    payment->assigned = true;
    payment->next = order->payments;
    order->payments = payment;
    order->charges += payment->state == STATE_SUCCEEDED;
    order->refunded += payment->is_refunded;
    order->has_uncaptured |= payment->is_uncaptured;
    if (payment->state == STATE_PROCESSING)
        order->doubt = "a payment is still processing";
}

static void cite(struct audit_finding *finding, const struct payment *payment)
{
    if ((payment->state != STATE_DECLINED || payment->is_uncaptured) &&
        finding->stripe_id_count < AUDIT_IDS_MAX)
        finding->stripe_ids[finding->stripe_id_count++] = payment->stripe_id;
}

static struct audit_finding conclude(const struct order *order)
{
    struct audit_finding finding = {
        .id = order->id,
        .terms = {order->mark.customer_id, order->mark.amount, order->mark.currency},
        .commands = order->commands,
        .charges = order->charges,
        .refunded = order->refunded,
    };
    for (const struct payment *payment = order->payments; payment; payment = payment->next)
        cite(&finding, payment);
    if (order->charges - order->refunded > 1) {
        finding.verdict = AUDIT_TWICE;
    } else if (order->doubt) {
        finding.verdict = AUDIT_UNCLEAR;
        finding.reason = order->doubt;
        for (const struct payment *payment = order->suspects.begin;
             payment != order->suspects.end && finding.stripe_id_count < AUDIT_IDS_MAX; payment++)
            if (!payment->assigned)
                cite(&finding, payment);
    } else if (order->charges > 1) {
        finding.verdict = AUDIT_REFUNDED;
    } else if (order->charges == 0) {
        finding.verdict = AUDIT_NEVER;
        finding.reason = order->has_uncaptured ? "authorised, and not captured"
                         : order->payments     ? "declined"
                                               : "no successful payment";
    }
    return finding;
}

void audit_judge(struct audit *audit,
                 void (*visit)(void *context, const struct audit_finding *finding), void *context)
{
    gather_orders(audit);
    qsort(audit->records, audit->record_count, sizeof *audit->records, audit_compare_marks);
    qsort(audit->payments, audit->payment_count, sizeof *audit->payments, audit_compare_marks);
    if (audit->rules.by_metadata)
        audit_match_names(audit);
    audit_match_terms(audit);
    for (size_t i = 0; i < audit->order_count; i++) {
        struct audit_finding finding = conclude(&audit->orders[i]);
        visit(context, &finding);
    }
}
