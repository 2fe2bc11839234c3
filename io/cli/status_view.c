#include "io/cli/status_view.h"

#include <stdarg.h>
#include <stdlib.h>

char *status_title(const json_t *status)
{
    const char *run = document_text(status, "run");
    return must_format("%s %s", run ? "Run" : "Ledger",
                       run ? run : document_text(status, "ledger"));
}

char *status_subtitle(const json_t *status)
{
    const char *at = document_text(status, "at");
    return must_format("as of %.10s %.8s UTC%s", at, at + 11,
                       json_is_false(json_object_get(status, "live")) ? ", in Stripe's test mode"
                                                                      : "");
}

static void add_state_rows(struct table *table, const char *name, const json_t *state)
{
    int64_t without_terms = document_integer(state, "count");
    const char *currency;
    json_t *amount;
    json_object_foreach (json_object_get(state, "amounts"), currency, amount) {
        int64_t count = document_integer(json_object_get(state, "counts"), currency);
        TABLE_ROW(table, name, output_count(count).text,
                  output_money(json_integer_value(amount), currency).text);
        without_terms -= count;
    }
    if (without_terms > 0)
        TABLE_ROW(table, name, output_count(without_terms).text, "no command yet");
}

struct table status_states_table(const json_t *status)
{
    struct table table = {.align = "lrr"};
    TABLE_ROW(&table, "State", "Payments", "Amount");
    const char *name;
    json_t *state;
    json_object_foreach (json_object_get(status, "states"), name, state)
        add_state_rows(&table, name, state);
    return table;
}

struct table status_books_table(const json_t *status)
{
    static const struct {
        const char *line;
        const char *label;
        bool always;
    } rows[] = {
        {"expected", "expected", true},
        {"unexpected", "+ not expected", false},
        {"received", "= in the states above", true},
        {"elsewhere", "+ recorded outside this run", false},
        {"never_received", "+ never received", true},
    };
    struct table table = {.align = "lrr"};
    TABLE_ROW(&table, "Books", "Payments", "Amount");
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

struct table status_reasons_table(const json_t *status)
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

static void add_count_row(struct table *table, const char *label, int64_t count, const char *unit)
{
    char *text = must_format("%s%s", output_count(count).text, unit);
    TABLE_ROW(table, label, text);
    free(text);
}

struct table status_activity_table(const json_t *status)
{
    struct table table = {.align = "ll"};
    add_count_row(&table, "Workers", (int64_t)document_length(status, "workers"), "");
    if (json_is_integer(json_object_get(status, "lag")))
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
    if (!document_text(status, "run")) {
        add_count_row(&table, "Duplicates", document_integer(status, "duplicates"), " skipped");
        add_count_row(&table, "Tombstones", document_integer(status, "tombstones"), " skipped");
        if (document_integer(status, "left_out") > 0)
            add_count_row(&table, "Left out", document_integer(status, "left_out"), " by --where");
    }
    return table;
}

PRINTF_LIKE(3, 4)
static void tell(struct status_reader reader, enum html_tone tone, const char *format, ...)
{
    char sentence[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    reader.tell(reader.context, tone, sentence);
}

static void tell_count(struct status_reader reader, enum html_tone tone, const char *label,
                       int64_t count, const char *advice)
{
    if (count > 0)
        tell(reader, tone, "%s: %s. %s", label, output_count(count).text, advice);
}

static void explain_verdict(const json_t *status, struct status_reader reader)
{
    bool has_books = json_is_object(json_object_get(status, "books"));
    bool attention = json_is_true(json_object_get(status, "attention"));
    if (!document_text(status, "run")) {
        if (!attention)
            tell(reader, TONE_GOOD, "Nothing needs a person.");
    } else if (!has_books && document_integer(status, "payments") == 0) {
        tell(reader, TONE_WARN, "The ledger has no payment and no expected total for this run.");
    } else if (attention) {
        tell(reader, TONE_WARN, "The books are not closed.");
    } else if (has_books) {
        tell(reader, TONE_GOOD, "The books are closed: every expected payment has an outcome.");
    } else {
        tell(reader, TONE_PLAIN,
             "Nothing is open. The run has no expected total, so a missing payment would not "
             "show; `send --run ID --expect` states one.");
    }
}

static void explain_pauses(const json_t *status, struct status_reader reader)
{
    size_t i;
    json_t *pause;
    json_array_foreach (json_object_get(status, "pauses"), i, pause)
        tell(reader, TONE_BAD, "Paused since %.19sZ (%s): %s", document_text(pause, "since"),
             document_text(pause, "cause"), document_text(pause, "detail"));
    json_array_foreach (json_object_get(status, "paused_runs"), i, pause) {
        bool canceled = json_is_true(json_object_get(pause, "canceled"));
        if (!canceled || document_text(status, "run"))
            tell(reader, TONE_WARN, "Run %s is %s since %.19sZ.", document_text(pause, "run"),
                 canceled ? "canceled" : "paused", document_text(pause, "since"));
    }
}

static void explain_books(const json_t *status, struct status_reader reader)
{
    int64_t missing = status_books_count(status, "never_received");
    int64_t extra = status_books_count(status, "unexpected");
    bool flowing = document_integer(status, "lag") > 0;
    tell_count(reader, flowing ? TONE_BUSY : TONE_BAD, "Never received", missing,
               flowing ? "Kafka still holds unread records."
                       : "`export --run ID --never-received` lists those of the run's files.");
    tell_count(reader, TONE_BAD, "Not expected", extra,
               "The run has payments beyond its files or its stated total.");
    if (missing == 0 && extra == 0 &&
        !(status_books_clear(status, "never_received") && status_books_clear(status, "unexpected")))
        tell(reader, TONE_BAD, "The number of payments is as expected, but their total is not.");
    int64_t open_elsewhere = document_integer(status, "open");
    for (enum state state = STATE_HELD; state_is_open(state); state++)
        open_elsewhere -= status_count(status, state);
    tell_count(reader, TONE_WARN, "Open outside this run", open_elsewhere,
               "The ledger had these ids before the run.");
}

void status_explain(const json_t *status, struct status_reader reader)
{
    bool of_run = document_text(status, "run") != NULL;
    int64_t under_way = status_count(status, STATE_QUEUED) + status_count(status, STATE_SENDING);
    explain_verdict(status, reader);
    explain_pauses(status, reader);
    tell_count(reader, TONE_BAD, "Mismatches with Stripe", document_integer(status, "mismatches"),
               "See `reconcile`.");
    tell_count(reader, TONE_BAD, "Unknown", status_count(status, STATE_UNKNOWN),
               "Money may have moved. Workers keep asking Stripe; `resolve` decides by hand.");
    tell_count(reader, TONE_WARN, "Held", status_count(status, STATE_HELD),
               "They wait for `release` or `cancel`.");
    tell_count(reader, TONE_WARN, "Dead letters", document_integer(status, "dead_letters"),
               "See `dead-letters list`.");
    if (of_run) {
        explain_books(status, reader);
        tell_count(reader, TONE_BUSY, "Under way", under_way, "They are queued or being sent.");
        tell_count(reader, TONE_BUSY, "Processing", status_count(status, STATE_PROCESSING),
                   "Stripe has not settled them yet.");
        tell_count(reader, TONE_WARN, "Dead letters that name no run",
                   document_integer(status, "dead_letters_without_run"),
                   "Some may belong to this one; see `dead-letters list`.");
    }
    if (document_length(status, "workers") == 0 && under_way + document_integer(status, "lag") > 0)
        tell(reader, TONE_WARN, "There is work and no worker; start `chargeonce run`.");
    if (document_text(status, "lag_error"))
        tell(reader, TONE_PLAIN, "No lag from Kafka: %s", document_text(status, "lag_error"));
}

static void print_sentence(void *context, enum html_tone tone, const char *sentence)
{
    (void)context;
    (void)tone;
    output_line("%s", sentence);
}

void status_print(const json_t *status)
{
    char *title = status_title(status);
    char *subtitle = status_subtitle(status);
    output_line("%s, %s", title, subtitle);
    free(title);
    free(subtitle);
    if (document_integer(status, "payments") == 0)
        puts("\nNo payments yet.");
    struct table tables[] = {status_states_table(status), status_books_table(status),
                             status_reasons_table(status), status_activity_table(status)};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_print_section(&tables[i]);
    putchar('\n');
    status_explain(status, (struct status_reader){.tell = print_sentence});
}
