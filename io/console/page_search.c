#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <unistr.h>

#include "io/commands/report/customer_name.h"
#include "io/commands/report/show.h"
#include "io/console/pages.h"
#include "io/console/pages.sql.h"

enum {
    TEXT_BYTES_MAX = 512,
    PAYMENTS_MAX = 2000,
};

static void add_character(struct buffer *pattern, ucs4_t character)
{
    uint8_t bytes[4];
    buffer_add(pattern, (const char *)bytes, (size_t)u8_uctomb(bytes, character, sizeof bytes));
}

/* A regular expression that finds the text in a value of JSON, and not in a key. It spells both
 * cases out, as the database may know only those of ASCII. Free it. */
static char *pattern_of(const char *text)
{
    struct buffer pattern = {0};
    ucs4_t each;
    for (const uint8_t *at = (const uint8_t *)text; (at = u8_next(&each, at));) {
        if (each < 128 && !isalpha((int)each)) {
            buffer_format(&pattern, "%s\\u%04x", each == '"' || each == '\\' ? "\\\\" : "", each);
            continue;
        }
        buffer_add_text(&pattern, "[");
        add_character(&pattern, each);
        add_character(&pattern, uc_tolower(each));
        add_character(&pattern, uc_toupper(each));
        buffer_add_text(&pattern, "]");
    }
    buffer_add_text(&pattern, "(?:[^\"\\\\]|\\\\.)*\"[,}]");
    return buffer_take(&pattern);
}

static void add_customers(struct visit *visit, const json_t *found)
{
    const json_t *customers = json_object_get(found, "customers");
    struct table table = {.align = "llll"};
    TABLE_ROW(&table, "Customer", "Name", "Latest payment that fits", "Asked for");
    for (size_t i = 0; i < json_array_size(customers) && i < ROWS_ON_A_PAGE; i++) {
        const json_t *row = json_array_get(customers, i);
        char *name = customer_name_in(document_text(row, "metadata"));
        TABLE_ROW(&table, document_text(row, "customer_id"), name, document_text(row, "id"),
                  output_day_and_time(document_text(row, "at")).text);
        free(name);
    }
    layout_begin(visit, "Search", NULL);
    if (json_array_size(customers) > ROWS_ON_A_PAGE ||
        document_integer(found, "payments") == PAYMENTS_MAX)
        html_notice(&visit->page, TONE_WARN,
                    "More may fit than are shown. Type more of the name or the address.");
    if (json_array_size(customers) > 0)
        html_linked_table(&visit->page, &table,
                          (const char *const[4]){"/customers/", NULL, "/payments/"});
    else
        layout_empty(
            visit,
            "Nothing fits. An id must be whole; a part of a name or an e-mail address is enough.");
    table_free(&table);
}

static bool search_customers(struct visit *visit, const char *text)
{
    char *pattern = pattern_of(text);
    char *ending = visit->settings->id_scope == ID_SCOPE_CUSTOMER ? must_format("|%s", text) : NULL;
    json_t *found = document_query(visit->db,
                                   SQL(pages_search, .ending = ending, .pattern = pattern,
                                       .payments = db_number(PAYMENTS_MAX).text),
                                   &visit->error);
    if (found)
        add_customers(visit, found);
    free(ending);
    free(pattern);
    json_decref(found);
    return found != NULL;
}

static bool search(struct visit *visit, const char *text)
{
    json_t *payment = show_find(visit->db, text, &visit->error);
    json_t *place =
        json_is_null(payment)
            ? document_query(visit->db, SQL(pages_find_place, .text = text), &visit->error)
            : NULL;
    const char *id = place ? document_text(place, "payment") : json_string_value(payment);
    bool ok = id                                    ? visit_redirect(visit, "/payments/", id)
              : document_flag(place, "is_run")      ? visit_redirect(visit, "/runs/", text)
              : document_flag(place, "is_customer") ? visit_redirect(visit, "/customers/", text)
                                                    : place && search_customers(visit, text);
    json_decref(place);
    json_decref(payment);
    return ok;
}

bool page_search(struct visit *visit)
{
    const char *typed = visit_field(visit, "q");
    char *text = must_copy(typed ? typed + strspn(typed, " \t") : "");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    bool ok = true;
    if (length > TEXT_BYTES_MAX) {
        ok = visit_refuse(visit, 400, "A search may have %d bytes at most.", TEXT_BYTES_MAX);
    } else if (length > 0) {
        ok = search(visit, text);
    } else {
        layout_begin(visit, "Search", NULL);
        layout_empty(
            visit,
            "Type an order's id, a customer's, one of Stripe's, a name or an e-mail address.");
    }
    free(text);
    return ok;
}
