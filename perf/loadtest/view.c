#include "perf/loadtest/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/buffer.h"
#include "core/payment/state.h"
#include "io/commands/report/document.h"
#include "io/sys/clock.h"
#include "io/sys/html.h"
#include "io/sys/output.h"
#include "perf/loadtest/trial.h"

static const json_t *member(const json_t *object, const char *name, const char *inner_name)
{
    return json_object_get(json_object_get(object, name), inner_name);
}

static struct short_text figure(const json_t *value)
{
    double number = json_number_value(value);
    struct short_text shown = {"-"};
    if (json_is_integer(value) || number >= 100)
        return output_count(llround(number));
    if (json_is_real(value))
        snprintf(shown.text, sizeof shown.text, "%.1f", number);
    return shown;
}

#define FIGURE(name, inner_name) figure(member(report, name, inner_name)).text

static void add_line(struct table *table, const char *label, char *text)
{
    TABLE_ROW(table, label, text);
    free(text);
}

static char *rate_text(const json_t *rate, const char *without)
{
    return json_integer_value(rate) ? must_format("%s a second", figure(rate).text)
                                    : must_copy(without);
}

static char *limits_text(const json_t *rate, const json_t *endpoint_rate)
{
    if (!json_integer_value(endpoint_rate))
        return rate_text(rate, "none");
    char *in_all = rate_text(rate, "no limit");
    char *text =
        must_format("%s a second on an endpoint, %s in all", figure(endpoint_rate).text, in_all);
    free(in_all);
    return text;
}

static struct table view_setup(const json_t *report)
{
    const json_t *setup = json_object_get(report, "setup");
    const char *faults = document_text(setup, "stub_faults");
    struct table table = {.align = "ll"};
    TABLE_ROW(&table, "Setup", "");
    add_line(&table, "Arrivals", rate_text(json_object_get(setup, "arrival_rate"), "a backlog"));
    add_line(&table, "Workers",
             must_format("%s, with concurrency %s%s and batches of %s", FIGURE("setup", "workers"),
                         FIGURE("setup", "concurrency"),
                         json_is_true(json_object_get(setup, "concurrency_follows_rate"))
                             ? " or as the rate needs,"
                             : "",
                         FIGURE("setup", "batch_size")));
    add_line(&table, "Workers' rate limit",
             limits_text(json_object_get(setup, "stripe_rate"),
                         json_object_get(setup, "stripe_endpoint_rate")));
    add_line(&table, "Services",
             must_format("%s PostgreSQL, %s Kafka with %s partitions",
                         document_text(setup, "postgresql"), document_text(setup, "kafka"),
                         FIGURE("setup", "partitions")));
    add_line(&table, "Stub",
             must_format("%s, answering in %s ms, give or take %s",
                         json_is_true(json_object_get(setup, "tls")) ? "HTTPS" : "HTTP",
                         FIGURE("setup", "stub_latency_ms"), FIGURE("setup", "stub_spread_ms")));
    add_line(&table, "Stub's rate limit",
             limits_text(json_object_get(setup, "stub_limit"),
                         json_object_get(setup, "stub_endpoint_limit")));
    TABLE_ROW(&table, "Stub's faults", faults ? faults : "none");
    return table;
}

static struct short_text megabytes(const json_t *report, const char *name)
{
    return output_count(llround(json_number_value(member(report, "peak_rss_bytes", name)) / 1e6));
}

static struct table view_figures(const json_t *report)
{
    struct table table = {.align = "ll"};
    TABLE_ROW(&table, "Result", "");
    add_line(&table, "Charges a second",
             must_format("%s, over %s s",
                         figure(json_object_get(report, "charges_per_second")).text,
                         figure(json_object_get(report, "seconds")).text));
    add_line(&table, NULL,
             must_format("%s with declines and debits",
                         figure(json_object_get(report, "attempts_per_second")).text));
    add_line(&table, "Latency, ms",
             must_format("p50 %s; p90 %s; p99 %s; p99.9 %s; max %s", FIGURE("latency_ms", "p50"),
                         FIGURE("latency_ms", "p90"), FIGURE("latency_ms", "p99"),
                         FIGURE("latency_ms", "p999"), FIGURE("latency_ms", "max")));
    add_line(&table, NULL,
             must_format("without the outcome's commit, which takes about %s",
                         figure(json_object_get(report, "commit_ms")).text));
    add_line(&table, "CPU a charge, us",
             must_format(
                 "workers %s; PostgreSQL %s; stub %s", FIGURE("cpu_us_per_charge", "workers"),
                 FIGURE("cpu_us_per_charge", "postgresql"), FIGURE("cpu_us_per_charge", "stub")));
    add_line(&table, "Peak memory, MB",
             must_format("a worker %s; stub %s", megabytes(report, "worker").text,
                         megabytes(report, "stub").text));
    add_line(&table, "Requests",
             must_format("%s; answered 429: %s; replayed: %s", FIGURE("stub", "requests"),
                         FIGURE("stub", "rate_limited"), FIGURE("stub", "replays")));
    TABLE_ROW(&table, "What set the pace", json_string_value(member(report, "limit", "reason")));
    return table;
}

static struct short_text side_amount(const json_t *money, const char *side, const char *currency)
{
    return output_amount(document_integer(member(money, side, "amounts"), currency), currency);
}

static struct table view_money(const json_t *report)
{
    const json_t *money = json_object_get(report, "money");
    bool only_declines = json_integer_value(member(money, "states", "declined")) ==
                         json_integer_value(member(money, "other_states", "count"));
    struct table table = {.align = "lrrrr"};
    TABLE_ROW(&table, "", "Commands", only_declines ? "Ledger: declined" : "Ledger: others",
              "Ledger: succeeded", "Stub: charged");
    TABLE_ROW(&table, "Payments", figure(member(money, "commands", "count")).text,
              figure(member(money, "other_states", "count")).text,
              figure(member(money, "ledger", "count")).text,
              figure(member(money, "stub", "count")).text);
    const char *currency;
    json_t *amount;
    json_object_foreach ((json_t *)member(money, "commands", "amounts"), currency, amount)
        TABLE_ROW(&table, output_currency(currency).text,
                  output_amount(json_integer_value(amount), currency).text,
                  side_amount(money, "other_states", currency).text,
                  side_amount(money, "ledger", currency).text,
                  side_amount(money, "stub", currency).text);
    return table;
}

static char *view_story(const json_t *report)
{
    const json_t *money = json_object_get(report, "money");
    int64_t commands = json_integer_value(member(report, "setup", "commands"));
    int64_t payments = json_integer_value(member(money, "commands", "count"));
    struct buffer story = {0};
    buffer_format(&story, "Commands: %s, duplicates among them: %s.", output_count(commands).text,
                  output_count(commands - payments).text);
    const char *separator = " Ledger: ";
    for (int state = 0; state < STATE_COUNT; state++) {
        const char *name = state_name((enum state)state);
        const json_t *count = member(money, "states", name);
        if (count) {
            buffer_format(&story, "%s%s %s", separator, figure(count).text, name);
            separator = ", ";
        }
    }
    buffer_add_text(&story, *separator == ',' ? "." : "");
    if (json_is_object(json_object_get(report, "kill")))
        buffer_format(&story,
                      "\nA kill -9 mid-batch left %s in doubt. In all, the stub "
                      "replayed %s of its answers.",
                      FIGURE("kill", "in_doubt"), FIGURE("stub", "replays"));
    return buffer_take(&story);
}

static void add_fault(struct buffer *verdict, const json_t *fault)
{
    const char *example = document_text(fault, "example");
    for (const char *at = document_text(fault, "fault"); *at; at++)
        buffer_add(verdict, *at == '_' ? " " : at, 1);
    buffer_format(verdict, ": %s", figure(json_object_get(fault, "count")).text);
    if (example && *example)
        buffer_format(verdict, " (such as %s)", example);
}

static char *view_verdict(const json_t *report)
{
    enum exit_status status = trial_status(report);
    if (status == EXIT_DONE)
        return must_copy(
            "Commands, ledger and stub agree on every payment: none charged twice, none lost.");
    if (status == EXIT_ATTENTION)
        return must_format("No payment was charged twice and none was lost, but %s.",
                           document_integer(report, "charges")
                               ? "some are held, rejected or unknown"
                               : "nothing was charged at all");
    const json_t *faults = member(report, "money", "faults");
    struct buffer verdict = {0};
    for (size_t i = 0; i < json_array_size(faults); i++) {
        buffer_add_text(&verdict, i ? "; " : "THE MONEY CHECK FAILED. Payments ");
        add_fault(&verdict, json_array_get(faults, i));
    }
    buffer_add_text(&verdict, ".");
    return buffer_take(&verdict);
}

void view_print_money(const json_t *report)
{
    char *story = view_story(report);
    char *verdict = view_verdict(report);
    struct table money = view_money(report);
    printf("\n%s\n", story);
    table_print_section(&money);
    putchar('\n');
    output_line("%s", verdict);
    free(verdict);
    free(story);
}

/* Free its points. */
static struct html_line line_of(const json_t *timeline, const char *name, const char *label,
                                enum html_tone tone)
{
    struct html_point *points = must_alloc(json_array_size(timeline) + 1, sizeof *points);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        const json_t *step = json_array_get(timeline, i);
        const json_t *value = json_object_get(step, name);
        if (json_is_number(value) && json_number_value(value) >= 0)
            points[count++] = (struct html_point){
                json_number_value(json_object_get(step, "seconds")), json_number_value(value)};
    }
    return (struct html_line){label, points, count, tone};
}

static void add_chart(struct buffer *page, const char *title, const struct html_line *lines,
                      size_t count)
{
    html_heading(page, title);
    html_line_chart(page,
                    &(struct html_line_chart){title, "Seconds since the first command was due",
                                              false, lines, count});
}

static void add_timelines(struct buffer *page, const json_t *timeline)
{
    struct html_line lines[] = {
        line_of(timeline, "outcomes_per_second", "Outcomes", TONE_GOOD),
        line_of(timeline, "p50_ms", "Median", TONE_BUSY),
        line_of(timeline, "p99_ms", "99th percentile", TONE_WARN),
    };
    add_chart(page, "Outcomes recorded a second", lines, 1);
    add_chart(page, "Latency, milliseconds", lines + 1, 2);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        free((void *)lines[i].points);
}

static void add_cpu(struct buffer *page, const json_t *cpu)
{
    static const char *const parts[][2] = {
        {"workers", "Workers"}, {"postgresql", "PostgreSQL"}, {"stub", "Stub"}};
    struct html_bar bars[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const json_t *value = json_object_get(cpu, parts[i][0]);
        bars[i] = (struct html_bar){parts[i][1], json_number_value(value),
                                    json_is_number(value) ? NULL : "not measured", TONE_BUSY};
    }
    static const char title[] = "CPU a charge, microseconds";
    html_heading(page, title);
    html_bar_chart(page, title, bars, COUNT_OF(bars));
}

static void add_table(struct buffer *page, struct table table)
{
    html_table(page, &table);
    table_free(&table);
}

bool view_write_page(const json_t *report, const char *path, struct error *error)
{
    enum exit_status status = trial_status(report);
    enum html_tone tone = status == EXIT_ATTENTION ? TONE_WARN : TONE_BAD;
    char *verdict = view_verdict(report);
    char *story = view_story(report);
    struct buffer page = {0};
    html_begin(&page, "chargeonce load test", output_time(clock_unix_ms()).text);
    html_notice(&page, status == EXIT_DONE ? TONE_GOOD : tone, verdict);
    add_table(&page, view_figures(report));
    add_timelines(&page, json_object_get(report, "timeline"));
    add_cpu(&page, json_object_get(report, "cpu_us_per_charge"));
    html_heading(&page, "Money");
    for (char *rest = story; rest;)
        html_paragraph(&page, strsep(&rest, "\n"));
    add_table(&page, view_money(report));
    html_heading(&page, "How it was run");
    add_table(&page, view_setup(report));
    free(story);
    free(verdict);
    return html_write(&page, path, error);
}

void view_print_report(const json_t *report)
{
    struct table setup = view_setup(report);
    struct table figures = view_figures(report);
    table_print_section(&setup);
    table_print_section(&figures);
    view_print_money(report);
}
