/* What `reconcile` and `sync` print. */
#include "io/commands/reconcile/findings.h"
#include "io/commands/reconcile/reconcile.h"
#include "io/commands/report/document.h"
#include "io/sys/output.h"

#define FINDINGS_SHOWN "20"

static void add_count(struct buffer *line, int64_t count, const char *noun)
{
    if (count > 0)
        buffer_format(line, "%s%s", line->length ? ", " : "", output_count_of(count, noun).text);
}

void reconcile_print_booked(const struct booked *booked)
{
    struct buffer line = {0};
    add_count(&line, booked->succeeded, "successful payment");
    add_count(&line, booked->declined, "failed debit");
    add_count(&line, booked->refunds, "refund");
    add_count(&line, booked->disputes, "dispute");
    output_line("Booked %s.", line.length ? line.data : "nothing new");
    buffer_free(&line);
}

static void add_paid_row(struct table *table, const char *title, const json_t *paid)
{
    struct buffer money = {0};
    const char *currency;
    json_t *amount;
    json_object_foreach (json_object_get(paid, "amounts"), currency, amount)
        buffer_format(&money, "%s%s", money.length ? ", " : "",
                      output_money(json_integer_value(amount), currency).text);
    TABLE_ROW(table, title, output_count(document_integer(paid, "count")).text, money.data);
    buffer_free(&money);
}

static void print_totals(const json_t *summary)
{
    struct table table = {.align = "lrl"};
    const json_t *paid = json_object_get(summary, "paid");
    add_paid_row(&table, "Paid in the ledger", json_object_get(paid, "ledger"));
    add_paid_row(&table, "Paid at Stripe", json_object_get(paid, "stripe"));
    if (document_integer(summary, "open") > 0)
        TABLE_ROW(&table, "  still open in the ledger",
                  output_count(document_integer(summary, "open")).text);
    TABLE_ROW(&table, "Other payments listed",
              output_count(document_integer(summary, "other_payments")).text);
    const char *name;
    json_t *count;
    json_object_foreach (json_object_get(summary, "other_ledgers"), name, count)
        TABLE_ROW(&table, "  by another --ledger-name",
                  output_count(json_integer_value(count)).text, name);
    table_print(&table, stdout);
    table_free(&table);
}

/* "succeeded 10.00 USD cus_1", with as much of it as is known. */
static const char *describe_payment(const json_t *payment, struct buffer *text)
{
    buffer_add_text(text, document_text(payment, "state") ? document_text(payment, "state") : "-");
    if (document_text(payment, "currency"))
        buffer_format(
            text, " %s",
            output_money(document_integer(payment, "amount"), document_text(payment, "currency"))
                .text);
    if (document_text(payment, "customer"))
        buffer_format(text, " %s", document_text(payment, "customer"));
    return text->data;
}

static void add_finding_row(void *table, const json_t *finding)
{
    struct buffer ledger = {0};
    struct buffer stripe = {0};
    struct buffer ids = {0};
    size_t index;
    json_t *id;
    json_array_foreach (json_object_get(finding, "stripe_ids"), index, id)
        buffer_format(&ids, "%s%s", index > 0 ? " " : "", json_string_value(id));
    TABLE_ROW(table, document_text(finding, "id") ? document_text(finding, "id") : "-",
              describe_payment(json_object_get(finding, "ledger"), &ledger),
              describe_payment(json_object_get(finding, "stripe"), &stripe), ids.data);
    buffer_free(&ledger);
    buffer_free(&stripe);
    buffer_free(&ids);
}

static bool print_kind(PGconn *db, const struct finding_kind *kind, int64_t count,
                       struct error *error)
{
    struct table table = {.align = "llll", .indent = 2};
    TABLE_ROW(&table, "Id", "Ledger", "Stripe", "Stripe ids");
    bool ok = findings_visit(db, kind, FINDINGS_SHOWN, add_finding_row, &table, error);
    if (ok) {
        printf("\n%s: %s (%s)\n", kind->is_mismatch ? "Mismatch" : "Warning", kind->title,
               output_count(count).text);
        table_print(&table, stdout);
        int64_t left = count - (int64_t)(table_row_count(&table) - 1);
        if (left > 0)
            printf("  and %s more; --json lists them all\n", output_count(left).text);
    }
    table_free(&table);
    return ok;
}

static void print_adoption(const json_t *adopted)
{
    struct table table = {.align = "lrl"};
    TABLE_ROW(&table, "Rows added from Stripe",
              output_count(document_integer(adopted, "added")).text);
    TABLE_ROW(&table, "Rows corrected", output_count(document_integer(adopted, "corrected")).text);
    TABLE_ROW(&table, "Unsent rows held", output_count(document_integer(adopted, "held")).text);
    TABLE_ROW(&table, "Rows left unknown", output_count(document_integer(adopted, "unknown")).text);
    putchar('\n');
    table_print(&table, stdout);
    table_free(&table);
    puts("\nThe ledger is paused. Repeat the lost decisions that you still want, and then run "
         "`chargeonce resume --reread`.");
}

static void print_verdict(const json_t *summary)
{
    int64_t mismatches = document_integer(summary, "mismatches");
    int64_t doubles = document_integer(json_object_get(summary, "counts"), "possible_double");
    int64_t unbooked = document_integer(json_object_get(summary, "counts"), "not_booked");
    putchar('\n');
    if (unbooked > 0)
        puts("The ledger is behind on refunds or disputes. `chargeonce reconcile --record` books "
             "them.");
    if (mismatches > 0)
        printf("%s mismatch%s.\n", output_count(mismatches).text, mismatches == 1 ? "" : "es");
    else if (doubles > 0)
        output_line("No mismatch, but %s to look at.",
                    output_count_of(doubles, "possible double charge").text);
    else if (unbooked == 0)
        puts("The ledger and Stripe agree.");
}

bool reconcile_print_text(PGconn *db, json_t *summary, struct error *error)
{
    print_totals(summary);
    for (const struct finding_kind *kind = finding_kinds; kind->name; kind++) {
        int64_t count = document_integer(json_object_get(summary, "counts"), kind->name);
        if (count > 0 && !print_kind(db, kind, count, error))
            return false;
    }
    const json_t *recorded = json_object_get(summary, "recorded");
    if (recorded) {
        putchar('\n');
        reconcile_print_booked(
            &(struct booked){.succeeded = document_integer(recorded, "succeeded"),
                             .declined = document_integer(recorded, "declined"),
                             .refunds = document_integer(recorded, "refunds"),
                             .disputes = document_integer(recorded, "disputes")});
    }
    print_verdict(summary);
    if (json_object_get(summary, "adopted"))
        print_adoption(json_object_get(summary, "adopted"));
    return true;
}

static void print_json_finding(void *context, const json_t *finding)
{
    bool *is_first = context;
    fputs(*is_first ? "\n  " : ",\n  ", stdout);
    json_dumpf(finding, stdout, 0);
    *is_first = false;
}

bool reconcile_print_json(PGconn *db, json_t *summary, struct error *error)
{
    putchar('{');
    json_dumpf(summary, stdout, JSON_EMBED);
    fputs(",\n \"findings\": [", stdout);
    bool is_first = true;
    for (const struct finding_kind *kind = finding_kinds; kind->name; kind++) {
        if (document_integer(json_object_get(summary, "counts"), kind->name) > 0 &&
            !findings_visit(db, kind, NULL, print_json_finding, &is_first, error))
            return false;
    }
    puts("]}");
    return true;
}
