#include "io/commands/report/status_view.h"

#include <stdlib.h>

char *status_subtitle(const json_t *status)
{
    const char *at = document_text(status, "at");
    return must_format("as of %.10s %.8s UTC%s", at, at + 11, document_mode_remark(status));
}

/* A row for each currency of one result of chargeonce.totals_json(). */
static void add_totals_rows(struct table *table, const char *name, const json_t *totals)
{
    int64_t without_terms = document_integer(totals, "count");
    const char *currency;
    json_t *amount;
    json_object_foreach (json_object_get(totals, "amounts"), currency, amount) {
        int64_t count = document_integer(json_object_get(totals, "counts"), currency);
        TABLE_ROW(table, name, output_count(count).text,
                  output_money(json_integer_value(amount), currency).text);
        without_terms -= count;
    }
    if (without_terms > 0)
        TABLE_ROW(table, name, output_count(without_terms).text, "no command yet");
}

static struct table table_of(const char *heading)
{
    struct table table = {.align = "lrr"};
    TABLE_ROW(&table, heading, "Payments", "Amount");
    return table;
}

static struct table states_table(const json_t *status)
{
    struct table table = table_of("State");
    const char *name;
    json_t *state;
    json_object_foreach (json_object_get(status, "states"), name, state)
        add_totals_rows(&table, name, state);
    return table;
}

static json_t *amounts_of(const json_t *parent, const char *totals)
{
    return json_object_get(json_object_get(parent, totals), "amounts");
}

/* It has no rows until money has come back. */
static struct table money_table(const json_t *status)
{
    struct table table = {.align = "lrrrr"};
    const json_t *charged = amounts_of(json_object_get(status, "states"), "succeeded");
    const json_t *refunded = amounts_of(status, "refunded");
    const json_t *disputed = amounts_of(status, "disputed");
    TABLE_ROW(&table, "Currency", "Charged", "Refunded", "Disputed", "Before fees");
    if (json_object_size(refunded) + json_object_size(disputed) == 0)
        return table;
    const char *currency;
    json_t *net;
    json_object_foreach (amounts_of(status, "net"), currency, net)
        TABLE_ROW(&table, output_currency(currency).text,
                  output_amount(document_integer(charged, currency), currency).text,
                  output_amount(document_integer(refunded, currency), currency).text,
                  output_amount(document_integer(disputed, currency), currency).text,
                  output_amount(json_integer_value(net), currency).text);
    return table;
}

static struct table refunds_table(const json_t *status)
{
    struct table table = {.align = "lrr"};
    TABLE_ROW(&table, "Refunds", "Count", "Amount");
    const char *name;
    json_t *state;
    json_object_foreach (json_object_get(json_object_get(status, "refunds"), "states"), name, state)
        add_totals_rows(&table, name, state);
    return table;
}

static json_t *first_of(const json_t *status, const char *list)
{
    return json_object_get(json_object_get(json_object_get(status, "refunds"), list), "first");
}

/* Empty when the row has no such amount. */
static struct short_text money_of(const json_t *row, const char *member)
{
    const char *currency = document_text(row, "currency");
    int64_t amount = document_integer(row, member);
    return currency && amount != 0 ? output_money(amount, currency) : (struct short_text){0};
}

static struct table failed_refunds_table(const json_t *status)
{
    struct table table = {.align = "llrl"};
    TABLE_ROW(&table, "Failed refund", "Payment", "Lacking", "Reason");
    size_t i;
    json_t *row;
    json_array_foreach (first_of(status, "failed"), i, row)
        TABLE_ROW(&table, document_text(row, "refund_id"), document_text(row, "payment_id"),
                  money_of(row, "lacking").text, document_text(row, "reason"));
    return table;
}

static struct table overdrawn_table(const json_t *status)
{
    struct table table = {.align = "lr"};
    TABLE_ROW(&table, "Below zero", "Before fees");
    size_t i;
    json_t *row;
    json_array_foreach (first_of(status, "overdrawn"), i, row)
        TABLE_ROW(&table, document_text(row, "payment_id"), money_of(row, "net").text);
    return table;
}

static struct table unrefunded_table(const json_t *status)
{
    struct table table = {.align = "lrl"};
    TABLE_ROW(&table, "Not refunded", "Amount", "Reason");
    size_t i;
    json_t *row;
    json_array_foreach (first_of(status, "reversal"), i, row)
        TABLE_ROW(&table, document_text(row, "payment_id"), money_of(row, "amount").text,
                  document_text(row, "reason"));
    return table;
}

static struct table disputes_table(const json_t *status)
{
    struct table table = {.align = "lllrl"};
    TABLE_ROW(&table, "Respond by", "Dispute", "Payment", "Amount", "Reason");
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(json_object_get(status, "disputes_to_answer"), "next"), i,
                        row)
        TABLE_ROW(
            &table, output_day_and_time(document_text(row, "respond_by")).text,
            document_text(row, "stripe_id"), document_text(row, "payment_id"),
            output_money(document_integer(row, "amount"), document_text(row, "currency")).text,
            document_text(row, "reason"));
    return table;
}

static struct table collection_table(const json_t *status)
{
    static const char *const stages[][2] = {
        {"scheduled", "retry scheduled"},
        {"retrying", "being retried"},
        {"waiting_for_customer", "waiting for the customer"},
        {"given_up", "given up"},
        {"not_scheduled", "no retry planned"},
        {"recovered", "recovered by retries"},
        {"closed", "closed"},
    };
    struct table table = table_of("Collection");
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        add_totals_rows(&table, stages[i][1],
                        json_object_get(json_object_get(status, "collection"), stages[i][0]));
    return table;
}

const char *status_missing_label(const json_t *status)
{
    return document_integer(status, "not_yet_read") > 0 ? "not yet read" : "never received";
}

static struct table books_table(const json_t *status)
{
    char missing[40];
    snprintf(missing, sizeof missing, "+ %s", status_missing_label(status));
    const struct {
        const char *line;
        const char *label;
        bool always;
    } rows[] = {
        {"expected", "expected", true},
        {"unexpected", "+ not expected", false},
        {"received", "= in the states above", true},
        {"elsewhere", "+ recorded outside this run", false},
        {"never_received", missing, true},
    };
    struct table table = table_of("Books");
    const char *currency;
    json_t *lines;
    json_object_foreach (json_object_get(status, "books"), currency, lines) {
        for (size_t i = 0; i < COUNT_OF(rows); i++) {
            int64_t count = document_integer(json_object_get(lines, rows[i].line), "count");
            int64_t amount = document_integer(json_object_get(lines, rows[i].line), "amount");
            if (rows[i].always || count != 0 || amount != 0)
                TABLE_ROW(&table, rows[i].label, output_count(count).text,
                          output_money(amount, currency).text);
        }
    }
    return table;
}

static struct table reasons_table(const json_t *status)
{
    struct table table = {.align = "llrr"};
    TABLE_ROW(&table, "State", "Reason", "Payments", "Amount");
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(status, "reasons"), i, row) {
        const char *currency = document_text(row, "currency");
        TABLE_ROW(&table, document_text(row, "state"), document_text(row, "reason"),
                  output_count(document_integer(row, "count")).text,
                  currency ? output_money(document_integer(row, "amount"), currency).text : "");
    }
    return table;
}

static struct table messages_table(const json_t *status)
{
    struct table table = {.align = "lrl"};
    TABLE_ROW(&table, "Reason", "Payments", "Stripe's message");
    size_t i;
    size_t j;
    json_t *row;
    json_t *message;
    json_array_foreach (json_object_get(status, "reasons"), i, row)
        json_array_foreach (json_object_get(row, "messages"), j, message)
            TABLE_ROW(&table, document_text(row, "reason"),
                      output_count(document_integer(message, "count")).text,
                      document_text(message, "text"));
    return table;
}

struct table status_table(const json_t *status, enum status_section section)
{
    static struct table (*const builders[SECTION_COUNT])(const json_t *status) = {
        [SECTION_STATES] = states_table,
        [SECTION_MONEY] = money_table,
        [SECTION_BOOKS] = books_table,
        [SECTION_REASONS] = reasons_table,
        [SECTION_MESSAGES] = messages_table,
        [SECTION_COLLECTION] = collection_table,
        [SECTION_DISPUTES] = disputes_table,
        [SECTION_REFUNDS] = refunds_table,
        [SECTION_FAILED_REFUNDS] = failed_refunds_table,
        [SECTION_OVERDRAWN] = overdrawn_table,
        [SECTION_UNREFUNDED] = unrefunded_table,
    };
    return builders[section](status);
}

static void add_count_row(struct table *table, const char *label, int64_t count, const char *unit)
{
    char *text = must_format("%s%s", output_count(count).text, unit);
    TABLE_ROW(table, label, text);
    free(text);
}

struct table status_activity_table(const json_t *status, bool for_page)
{
    struct table table = {.align = "ll"};
    add_count_row(&table, "Workers", (int64_t)document_length(status, "workers"), "");
    if (document_has(status, "lag"))
        TABLE_ROW(&table, "Lag", output_count_of(document_integer(status, "lag"), "record").text);
    else
        TABLE_ROW(&table, "Lag", "not known");
    double rate = json_number_value(json_object_get(status, "rate"));
    if (rate > 0)
        add_count_row(&table, "Rate", (int64_t)(rate < 1 ? 60 * rate : rate),
                      rate < 1 ? " a minute" : " a second");
    if (document_integer(status, "seconds_left") > 0)
        TABLE_ROW(&table, "Time left",
                  output_duration(1000 * document_integer(status, "seconds_left")).text);
    if (document_text(status, "next_retry_at"))
        TABLE_ROW(&table, "Next retry",
                  for_page ? output_day_and_time(document_text(status, "next_retry_at")).text
                           : document_text(status, "next_retry_at"));
    if (!document_text(status, "run") && !for_page) {
        add_count_row(&table, "Duplicates", document_integer(status, "duplicates"), " skipped");
        add_count_row(&table, "Tombstones", document_integer(status, "tombstones"), " skipped");
        if (document_integer(status, "left_out") > 0)
            add_count_row(&table, "Left out", document_integer(status, "left_out"), " by --where");
    }
    return table;
}

static void print_sentence(void *context, enum html_tone tone, const char *sentence)
{
    (void)context;
    (void)tone;
    output_line("%s", sentence);
}

void status_print(const json_t *status)
{
    status_explain_charging(status, (struct status_reader){.tell = print_sentence});
    if (!status_is_whole(status))
        return;
    char *title = document_title(status);
    char *subtitle = status_subtitle(status);
    output_line("%s, %s", title, subtitle);
    free(title);
    free(subtitle);
    if (document_integer(status, "payments") == 0)
        puts("\nNo payments yet.");
    for (enum status_section section = 0; section < SECTION_COUNT; section++) {
        struct table table = status_table(status, section);
        table_print_section(&table);
    }
    struct table activity = status_activity_table(status, false);
    table_print_section(&activity);
    putchar('\n');
    status_explain(status, (struct status_reader){.tell = print_sentence});
}
