/* Matching by metadata. */
#include <stdlib.h>
#include <string.h>

#include "core/audit/books.h"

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
    return order ? order : audit_compare_terms(a->mark, b->mark);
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
    audit_assign(payment, found->order);
}

void audit_match_names(struct audit *audit)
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
