#include <stdlib.h>

#include "core/base/totals.h"
#include "io/commands/report/customer_name.h"
#include "io/commands/report/export.h"
#include "io/commands/report/show.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"
#include "io/console/payment_list.h"
#include "io/console/timeline.h"

#define PAYMENTS_TOLD "5"

static bool add_debt(void *owed, const PGresult *row, struct error *error)
{
    (void)error;
    if (export_cell(row, "currency"))
        totals_add(owed, export_cell(row, "currency"), 1,
                   db_integer(row, 0, PQfnumber(row, "amount_cents")));
    return true;
}

static bool add_owed(struct visit *visit, const char *ids)
{
    struct totals owed = {0};
    bool ok = db_begin_snapshot(visit->db, &visit->error) &&
              export_stream(&(struct export_source){visit->db, .filter = {.ids = ids}}, EXPORT_OWED,
                            add_debt, &owed, &visit->error) &&
              db_commit(visit->db, &visit->error);
    if (owed.count == 0)
        html_notice(&visit->page, TONE_GOOD, "Owes nothing for a payment that has failed.");
    for (const struct total *total = owed.currencies; total < owed.currencies + owed.currency_count;
         total++) {
        char *text =
            must_format("Owes %s, for %s.", output_money(total->amount, total->currency).text,
                        output_count_of(total->count, "payment").text);
        html_notice(&visit->page, TONE_WARN, text);
        free(text);
    }
    totals_free(&owed);
    return ok;
}

static bool add_timeline(struct visit *visit, const json_t *latest)
{
    json_t *events = json_array();
    bool ok = true;
    for (size_t i = json_array_size(latest); ok && i-- > 0;) {
        json_t *payment =
            show_read(visit->db, document_text(json_array_get(latest, i), "id"), &visit->error);
        ok = payment && timeline_add(visit, events, payment, true);
        json_decref(payment);
    }
    html_heading(&visit->page, "What happened to the latest payments");
    timeline_show(visit, events);
    json_decref(events);
    return ok;
}

static bool add_heading(struct visit *visit, const json_t *latest)
{
    if (json_array_size(latest) == 0)
        return visit_refuse(
            visit, 404,
            "The ledger has no payment of the customer \"%s\". None may have been read yet.",
            visit->id);
    char *name = NULL;
    for (size_t i = 0; !name && i < json_array_size(latest); i++)
        name = customer_name_in(document_text(json_array_get(latest, i), "metadata"));
    char *label = must_format("Customer %s", visit->id);
    layout_begin(visit, name ? name : label, name ? label : NULL);
    free(label);
    free(name);
    return true;
}

bool page_customer(struct visit *visit)
{
    struct payment_list list;
    if (!payment_list_begin(visit, &list))
        return false;
    json_t *ids = document_query(visit->db,
                                 SQL(pages_ids_of_customer, .customer = visit->id,
                                     .told = PAYMENTS_TOLD, PAYMENT_LIST(list)),
                                 &visit->error);
    json_t *latest =
        ids ? document_query(visit->db, SQL(pages_payments, .ids = document_text(ids, "latest")),
                             &visit->error)
            : NULL;
    bool ok = latest && add_heading(visit, latest) &&
              add_owed(visit, document_text(ids, "unsettled")) &&
              payment_list_add(visit, &list, document_text(ids, "listed"), false) &&
              add_timeline(visit, latest) && layout_stripe_link(visit, "customers", visit->id);
    json_decref(latest);
    json_decref(ids);
    return ok;
}
