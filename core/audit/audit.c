#include "core/audit/audit.h"

#include <stdlib.h>
#include <string.h>

#include "core/audit/books.h"

#define TERMS PILE_CUSTOMER_ID, PILE_AMOUNT, PILE_CURRENCY

struct audit *audit_create(struct audit_rules rules, const struct pile_store *store)
{
    static const enum pile_field orders[] = {PILE_ORDER_ID, PILE_KIND,       TERMS,
                                             PILE_AT,       PILE_STRIPE_IDS, PILE_END};
    static const enum pile_field names[] = {PILE_NAME, TERMS, PILE_ORDER_ID, PILE_END};
    static const enum pile_field tagged[] = {PILE_NAME, TERMS,           PILE_AT,
                                             PILE_KIND, PILE_STRIPE_IDS, PILE_END};
    static const enum pile_field timeline[] = {TERMS,         PILE_AT,   PILE_ORDER_ID,
                                               PILE_PREVIOUS, PILE_KIND, PILE_END};
    static const enum pile_field loose[] = {TERMS,     PILE_AT,   PILE_STRIPE_IDS,
                                            PILE_KIND, PILE_NAME, PILE_END};
    static const enum pile_field notes[] = {PILE_ORDER_ID, PILE_KIND, PILE_AT, PILE_STRIPE_IDS,
                                            PILE_END};
    struct audit *audit = must_alloc(1, sizeof *audit);
    *audit = (struct audit){
        .rules = rules,
        .orders = pile_create(store, orders),
        .names = pile_create(store, names),
        .tagged = pile_create(store, tagged),
        .timeline = pile_create(store, timeline),
        .loose = pile_create(store, loose),
        .notes = pile_create(store, notes),
    };
    return audit;
}

void audit_destroy(struct audit *audit)
{
    pile_free(&audit->orders);
    pile_free(&audit->names);
    pile_free(&audit->tagged);
    pile_free(&audit->timeline);
    pile_free(&audit->loose);
    pile_free(&audit->notes);
    free(audit);
}

void audit_add_command(struct audit *audit, const struct command *command, int64_t published_s)
{
    struct evidence entry = {.order_id = command->id,
                             .name = command->order_id,
                             .customer_id = command->customer_id,
                             .currency = command->currency,
                             .kind = COMMAND_PUBLISHED,
                             .amount = command->amount,
                             .at_s = published_s};
    pile_add(&audit->orders, &entry);
    if (!audit->rules.by_metadata)
        return;
    pile_add(&audit->names, &entry);
    entry.name = command->event_id;
    if (entry.name && !text_equal(entry.name, command->order_id))
        pile_add(&audit->names, &entry);
}

static enum evidence_kind kind_of(const struct stripe_payment *payment)
{
    if (payment->state == STATE_SUCCEEDED)
        return stripe_is_refunded(payment) ? PAYMENT_REFUNDED : PAYMENT_SUCCEEDED;
    if (payment->state != STATE_PROCESSING)
        return PAYMENT_DECLINED;
    return text_equal(payment->status, "requires_capture") ? PAYMENT_UNCAPTURED
                                                           : PAYMENT_PROCESSING;
}

void audit_add_payment(struct audit *audit, const struct stripe_payment *payment, bool is_own)
{
    struct evidence entry = {.order_id = payment->payment_id,
                             .name = payment->extra,
                             .customer_id = payment->customer_id,
                             .currency = payment->currency,
                             .stripe_ids = stripe_ledger_id(payment),
                             .kind = kind_of(payment),
                             .amount = payment->amount,
                             .at_s = payment->created_s};
    bool is_tagged = audit->rules.by_metadata && payment->extra[0];
    pile_add(is_own ? &audit->orders : is_tagged ? &audit->tagged : &audit->loose, &entry);
}

int audit_compare_terms(const struct evidence *a, const struct evidence *b)
{
    int order = strcmp(a->customer_id, b->customer_id);
    order = order ? order : (a->amount > b->amount) - (a->amount < b->amount);
    return order ? order : strcmp(a->currency, b->currency);
}

void audit_assign(struct audit *audit, const struct evidence *payment, const char *order_id)
{
    struct evidence note = *payment;
    note.order_id = order_id;
    pile_add(&audit->notes, &note);
}

void audit_doubt(struct audit *audit, const char *order_id, enum evidence_kind doubt,
                 const char *suspects)
{
    pile_add(&audit->notes,
             &(struct evidence){.order_id = order_id, .stripe_ids = suspects, .kind = doubt});
}

/* Each command learns whether chargeonce has paid its order, and when the order was last published
 * with the same terms. */
static void draw_timeline(struct audit *audit)
{
    struct pile_cursor before = {.pile = &audit->orders};
    struct pile_cursor at = pile_first(&audit->orders);
    bool is_paid = false;
    while (at.has_entry) {
        bool goes_on = before.has_entry && text_equal(before.entry.order_id, at.entry.order_id);
        is_paid = (goes_on && is_paid) || evidence_is_paid(&at.entry);
        if (at.entry.kind == COMMAND_PUBLISHED) {
            struct evidence command = at.entry;
            bool repeats = goes_on && before.entry.kind == COMMAND_PUBLISHED &&
                           audit_compare_terms(&before.entry, &command) == 0;
            command.previous_s = repeats ? before.entry.at_s : INT64_MIN;
            command.kind = is_paid ? COMMAND_PAID : COMMAND_PUBLISHED;
            pile_add(&audit->timeline, &command);
        }
        pile_next_keeping(&at, &before);
    }
    pile_cursor_free(&before);
    pile_cursor_free(&at);
}

int64_t audit_match(struct audit *audit)
{
    pile_sort(&audit->names);
    pile_sort(&audit->tagged);
    int64_t named = audit_match_names(audit);
    pile_free(&audit->names);
    pile_free(&audit->tagged);

    pile_sort(&audit->orders);
    draw_timeline(audit);
    pile_sort(&audit->timeline);
    pile_sort(&audit->loose);
    audit_match_terms(audit);
    pile_free(&audit->timeline);
    pile_free(&audit->loose);

    pile_sort(&audit->notes);
    return named;
}
