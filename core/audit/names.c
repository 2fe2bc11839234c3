/* Matching by metadata. */
#include <string.h>

#include "core/audit/books.h"

static int compare_names(const struct evidence *a, const struct evidence *b)
{
    int order = strcmp(a->name, b->name);
    return order ? order : audit_compare_terms(a, b);
}

static bool is_named(const struct audit *audit, const struct pile_cursor *name,
                     const struct evidence *payment)
{
    return name->has_entry && text_equal(name->entry.name, payment->name) &&
           (!audit->rules.scope_by_customer ||
            text_equal(name->entry.customer_id, payment->customer_id));
}

int64_t audit_match_names(struct audit *audit)
{
    int64_t placed = 0;
    struct pile_cursor before = {.pile = &audit->names};
    struct pile_cursor name = pile_first(&audit->names);
    struct pile_cursor tagged = pile_first(&audit->tagged);
    for (; tagged.has_entry; pile_next(&tagged)) {
        const struct evidence *payment = &tagged.entry;
        while (name.has_entry && compare_names(&name.entry, payment) < 0)
            pile_next_keeping(&name, &before);
        /* If its name is there with other terms only, that is one of its two neighbours. */
        const struct pile_cursor *found = is_named(audit, &name, payment) ? &name : &before;
        if (!is_named(audit, found, payment)) {
            pile_add(&audit->loose, payment);
            continue;
        }
        placed++;
        audit_assign(audit, payment, found->entry.order_id);
        if (evidence_is_paid(payment) && audit_compare_terms(&found->entry, payment) != 0)
            audit_doubt(audit, found->entry.order_id, DOUBT_OTHER_TERMS, NULL);
    }
    pile_cursor_free(&before);
    pile_cursor_free(&name);
    pile_cursor_free(&tagged);
    return placed;
}
