#include "io/console/payment_list.h"

#include <stdlib.h>

#include "core/payment/state.h"
#include "io/commands/report/customer_name.h"
#include "io/commands/report/document.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"

enum {
    PAGE_NUMBER_MAX = 10000000
};

static void add_filter(struct visit *visit)
{
    struct flag states[STATE_COUNT + 2] = {{"", "Any"}};
    for (enum state state = 0; (int)state < STATE_COUNT; state++)
        states[state + 1] = (struct flag){state_name(state), state_name(state)};
    layout_begin_filter(visit, "#payments");
    layout_select(visit, "State", "state", states);
    layout_input(visit, "Reason", "text", "reason", NULL);
    layout_end_filter(visit, "Filter");
}

static void add_row(struct table *table, const json_t *row, bool is_of_run)
{
    const char *currency = document_text(row, "currency");
    char *name = customer_name_in(document_text(row, "metadata"));
    struct short_text time = output_day_and_time(document_text(row, "at"));
    TABLE_ROW(
        table, document_text(row, "id"), document_text(row, is_of_run ? "customer_id" : "run_id"),
        is_of_run ? name : time.text, document_text(row, "state"), document_text(row, "reason"),
        currency ? output_money(document_integer(row, "amount"), currency).text : "");
    free(name);
}

static void add_table(struct visit *visit, const json_t *rows, bool is_of_run)
{
    struct table table = {.align = "lllllr"};
    TABLE_ROW(&table, "Payment", is_of_run ? "Customer" : "Run", is_of_run ? "Name" : "Asked for",
              "State", "Reason", "Amount");
    for (size_t i = 0; i < json_array_size(rows) && i < ROWS_ON_A_PAGE; i++)
        add_row(&table, json_array_get(rows, i), is_of_run);
    if (json_array_size(rows) > 0)
        html_linked_table(
            &visit->page, &table,
            (const char *const[6]){"/payments/", is_of_run ? "/customers/" : "/runs/"});
    else
        layout_empty(visit, "No payment fits.");
    table_free(&table);
}

/* Free the result. */
static char *address_of_page(const struct visit *visit, int64_t number)
{
    char *state = html_address("?state=", visit_field(visit, "state"));
    char *reason = html_address("&reason=", visit_field(visit, "reason"));
    char *address = must_format("%s%s&page=%s#payments", state, reason, db_number(number).text);
    free(state);
    free(reason);
    return address;
}

static void add_paging(struct visit *visit, int64_t number, bool has_more)
{
    char *previous = number > 1 ? address_of_page(visit, number - 1) : NULL;
    char *next = has_more ? address_of_page(visit, number + 1) : NULL;
    layout_links(visit, LINKS({"Previous page", previous, NULL}, {"Next page", next, NULL}));
    free(previous);
    free(next);
}

bool payment_list_begin(struct visit *visit, struct payment_list *list)
{
    const char *asked = visit_field(visit, "page");
    char *end = NULL;
    int64_t number = asked ? strtoll(asked, &end, 10) : 1;
    if (number < 1 || number > PAGE_NUMBER_MAX || (end && *end))
        return visit_refuse(visit, 400, "The list has no such page.");
    *list = (struct payment_list){number, visit_field(visit, "state"), visit_field(visit, "reason"),
                                  db_number(ROWS_ON_A_PAGE + 1),
                                  db_number((number - 1) * ROWS_ON_A_PAGE)};
    return true;
}

bool payment_list_add(struct visit *visit, const struct payment_list *list, const char *ids,
                      bool is_of_run)
{
    json_t *rows = document_query(visit->db, SQL(pages_payments, .ids = ids), &visit->error);
    if (!rows)
        return false;
    html_element(&visit->page, "h2 id=\"payments\"", "Payments");
    add_filter(visit);
    add_table(visit, rows, is_of_run);
    add_paging(visit, list->page, json_array_size(rows) > ROWS_ON_A_PAGE);
    json_decref(rows);
    return true;
}
