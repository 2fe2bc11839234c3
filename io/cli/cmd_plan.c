#include <stdlib.h>

#include "core/input/file_reader.h"
#include "io/app/billing/finish.h"
#include "io/app/billing/forecast.h"
#include "io/app/billing/remarks.h"
#include "io/app/billing/source.h"
#include "io/app/report/document.h"
#include "io/cli/cli.h"
#include "io/kafka/hidden.h"
#include "io/ledger/ledger.h"
#include "io/ledger/policy.h"
#include "io/sys/output.h"

struct options {
    const char *run;
    int64_t top;
    int64_t latency_ms;
    bool json;
};

struct plan {
    const struct settings *settings;
    const struct options *options;
    const char *path;     /* NULL for the backlog */
    PGconn *db;           /* NULL when there is no ledger yet */
    struct policy policy; /* in force */
    struct forecast forecast;
    struct topic_reader backlog;
    struct file_notes notes;
    enum latency_source latency_source;
    struct hidden hidden;
};

/* A plan comes before the first run too, and must not create the ledger. */
static bool open_ledger(struct plan *plan, struct error *error)
{
    int version = 0;
    plan->db = db_connect(plan->settings->database, error);
    if (!plan->db || !ledger_read_version(plan->db, &version, error))
        return false;
    if (version > 0)
        return ledger_check(plan->db, plan->settings, error);
    PQfinish(plan->db);
    plan->db = NULL;
    return true;
}

static bool gather(struct plan *plan, struct error *error)
{
    if (!open_ledger(plan, error) ||
        !policy_read_in_force(plan->db, plan->settings, &plan->policy, error) ||
        !finish_prepare(&plan->forecast.pace, plan->db, plan->settings, &plan->policy,
                        &plan->latency_source, error) ||
        !forecast_begin(&plan->forecast, plan->db, &plan->policy, plan->options->run, error))
        return false;
    if (!plan->path && !hidden_find(plan->settings, &plan->hidden, error))
        return false;
    struct preview *preview = preview_create(plan->db, plan->path ? PREVIEW_FILE : PREVIEW_TOPIC,
                                             forecast_add, &plan->forecast);
    bool ok = plan->path ? source_read_file(plan->settings, plan->path, plan->options->run, preview,
                                            &plan->notes, error)
                         : source_read_backlog(&plan->backlog, preview, error);
    preview_destroy(preview);
    return ok;
}

static int64_t count_requests(const struct plan *plan)
{
    return plan->forecast.pace.charges + plan->forecast.pace.reads;
}

static int64_t duration_ms(const struct plan *plan)
{
    return finish_duration_ms(&plan->forecast.pace, plan->latency_source);
}

static json_t *totals_to_json(const struct totals *totals)
{
    json_t *amounts = json_object();
    for (size_t i = 0; i < totals->currency_count; i++)
        json_object_set_new(amounts, totals->currencies[i].currency,
                            json_integer(totals->currencies[i].amount));
    return json_pack("{s:I, s:o}", "count", (json_int_t)totals->count, "amounts", amounts);
}

static void print_json(const struct plan *plan)
{
    const struct forecast *forecast = &plan->forecast;
    json_t *held = json_object();
    json_t *known = json_object();
    for (size_t hold = 0; hold < FORECAST_HOLD_COUNT; hold++)
        if (forecast->held[hold].count > 0)
            json_object_set_new(held, forecast_hold_name(hold),
                                totals_to_json(&forecast->held[hold]));
    for (enum state state = 0; state <= STATE_IMPORTED; state++)
        if (forecast->known[state].count > 0)
            json_object_set_new(known, state_name(state), totals_to_json(&forecast->known[state]));
    json_t *report = json_pack(
        "{s:I, s:o, s:o, s:o, s:o, s:o, s:I, s:I}", "commands", (json_int_t)forecast->commands,
        "new", totals_to_json(&forecast->to_charge), "held", held, "known", known, "repeats",
        totals_to_json(&forecast->repeats), "conflicts", totals_to_json(&forecast->conflicts),
        "invalid", (json_int_t)forecast->invalid, "tombstones",
        (json_int_t)plan->backlog.tombstones);
    json_object_set_new(report, "hidden_records", json_integer(plan->hidden.records));
    json_object_update_new(
        report,
        json_pack("{s:O, s:O, s:{s:I, s:O}, s:b, s:I, s:o?}", "problems", forecast->problems,
                  "largest", forecast->largest, "lookalikes", "count",
                  (json_int_t)forecast->lookalike_count, "payments", forecast->lookalikes, "paused",
                  forecast->facts.is_paused, "requests", (json_int_t)count_requests(plan),
                  "duration_ms", duration_ms(plan) < 0 ? NULL : json_integer(duration_ms(plan))));
    struct error warning;
    if (plan->path)
        json_object_update_new(report, remarks_to_json(&plan->notes));
    else
        json_object_update_new(
            report,
            json_pack("{s:I, s:s?}", "left_out", (json_int_t)plan->backlog.left_out,
                      "where_warning",
                      topic_reader_warns(&plan->backlog, &warning) ? warning.message : NULL));
    output_json(report);
}

static void add_totals(struct table *table, const char *label, const char *detail,
                       const struct totals *totals)
{
    char text[64];
    snprintf(text, sizeof text, "%s%s", label, detail);
    for (size_t i = 0; i < totals->currency_count; i++) {
        const struct total *total = &totals->currencies[i];
        TABLE_ROW(table, i == 0 ? text : NULL, output_count(total->count).text,
                  output_money(total->amount, total->currency).text);
    }
}

static void print_totals(const struct plan *plan)
{
    const struct forecast *forecast = &plan->forecast;
    struct table table = {.align = "lrr", .indent = 2};
    if (forecast->to_charge.count == 0)
        TABLE_ROW(&table, "New, to charge", "0");
    add_totals(&table, "New, to charge", "", &forecast->to_charge);
    add_totals(&table, "New, in a canceled run", "", &forecast->held[0]);
    for (size_t hold = 1; hold < FORECAST_HOLD_COUNT; hold++)
        add_totals(&table, "New, to hold: ", forecast_hold_name(hold), &forecast->held[hold]);
    add_totals(&table, "Already paid", "", &forecast->known[STATE_SUCCEEDED]);
    for (enum state state = 0; state <= STATE_IMPORTED; state++)
        if (state != STATE_SUCCEEDED)
            add_totals(&table, "Already ", state_name(state), &forecast->known[state]);
    add_totals(&table, "Repeated", "", &forecast->repeats);
    add_totals(&table, "Conflicting", "", &forecast->conflicts);
    if (forecast->invalid > 0)
        TABLE_ROW(&table, "Invalid", output_count(forecast->invalid).text);
    if (plan->backlog.tombstones > 0)
        TABLE_ROW(&table, "Tombstones", output_count(plan->backlog.tombstones).text);
    if (plan->backlog.left_out > 0)
        TABLE_ROW(&table, "Left out by --where", output_count(plan->backlog.left_out).text);
    table_print(&table, stdout);
    table_free(&table);
}

static void add_payments(struct table *table, const json_t *payments)
{
    for (size_t i = 0; i < json_array_size(payments); i++) {
        const json_t *payment = json_array_get(payments, i);
        int64_t amount = document_integer(payment, "amount");
        const char *same_as = document_text(payment, "same_as");
        TABLE_ROW(table, output_money(amount, document_text(payment, "currency")).text,
                  document_text(payment, "customer"), document_text(payment, "id"),
                  document_text(payment, "place"), same_as ? "like" : NULL, same_as);
    }
}

/* Frees the table. `count` is how many rows there would be without --top. */
static void print_list(const char *title, struct table *table, int64_t count)
{
    int64_t shown = (int64_t)table_row_count(table);
    if (shown > 0)
        printf("\n%s\n", title);
    table_print(table, stdout);
    if (count > shown)
        printf("  and %s more\n", output_count(count - shown).text);
    table_free(table);
}

static void print_lists(const struct forecast *forecast)
{
    struct table largest = {.align = "rlllll", .indent = 2};
    struct table lookalikes = largest;
    struct table problems = {.align = "ll", .indent = 2};
    const char *currency;
    json_t *item;
    json_object_foreach (forecast->largest, currency, item)
        add_payments(&largest, item);
    add_payments(&lookalikes, forecast->lookalikes);
    size_t index;
    json_array_foreach (forecast->problems, index, item)
        TABLE_ROW(&problems, document_text(item, "place"), document_text(item, "reason"));
    print_list("Largest new payments", &largest, 0);
    print_list("Same customer and amount under different ids", &lookalikes,
               forecast->lookalike_count);
    print_list("Invalid or conflicting", &problems, forecast->invalid + forecast->conflicts.count);
}

static bool has_bad_commands(const struct forecast *forecast)
{
    return forecast->invalid + forecast->conflicts.count > 0;
}

static void print_remarks(const struct plan *plan)
{
    remarks_print(&plan->notes);
    struct error warning;
    if (topic_reader_warns(&plan->backlog, &warning))
        output_line("Warning: %s.", warning.message);
    if (!plan->db)
        output_line("The database holds no ledger yet, so nothing counts as paid.");
    if (plan->hidden.records > 0)
        output_line("Warning: %s.", plan->hidden.warning.message);
    if (plan->forecast.facts.is_paused)
        output_line("The workers are paused; `status` says why.");
    if (has_bad_commands(&plan->forecast))
        output_line(plan->path ? "`send` refuses a file with invalid or conflicting rows."
                               : "Invalid and conflicting records become dead letters.");
    char *finish = finish_describe(&plan->forecast.pace, plan->latency_source);
    output_line("%s", finish);
    free(finish);
}

static void print_text(const struct plan *plan)
{
    if (plan->path)
        output_line("Plan for %s. Nothing was changed.", source_name(plan->path));
    else
        output_line("Plan for the backlog of group %s. Nothing was changed.",
                    plan->settings->group);
    print_totals(plan);
    print_lists(&plan->forecast);
    putchar('\n');
    print_remarks(plan);
}

static bool needs_attention(const struct forecast *forecast)
{
    for (size_t hold = 0; hold < FORECAST_HOLD_COUNT; hold++)
        if (forecast->held[hold].count > 0)
            return true;
    return has_bad_commands(forecast);
}

static bool read_usage(struct plan *plan, struct error *error)
{
    const char *run = plan->options->run;
    if (run && !plan->path)
        return error_set(error, "--run names the run of a FILE; the backlog is planned as a whole");
    plan->forecast.pace.latency_ms = plan->options->latency_ms;
    plan->forecast.top = (size_t)plan->options->top;
    return !run || file_reader_check_run(run, error);
}

static enum exit_status run_plan(const struct cli_call *call)
{
    struct plan plan = {
        .settings = call->settings,
        .options = call->options,
        .backlog.settings = call->settings,
        .path = call->argument_count > 0 ? call->arguments[0] : NULL,
    };
    struct error error;
    if (!read_usage(&plan, &error))
        return cli_misuse("%s", error.message);
    bool gathered = gather(&plan, &error);
    if (gathered)
        (plan.options->json ? print_json : print_text)(&plan);
    enum exit_status status =
        needs_attention(&plan.forecast) || plan.hidden.records > 0 ? EXIT_ATTENTION : EXIT_DONE;
    topic_reader_free(&plan.backlog);
    forecast_free(&plan.forecast);
    file_notes_free(&plan.notes);
    PQfinish(plan.db);
    return gathered ? status : cli_fail(&error);
}

static const struct setting option_table[] = {
    {"run", SETTING_TEXT, offsetof(struct options, run), "ID",
     .help = "The run that the file would be sent under."},
    {"top", SETTING_NUMBER, offsetof(struct options, top), "N", "5", 1, 10000,
     "How many of the largest, the alike and the bad to list."},
    {"latency", SETTING_DURATION, offsetof(struct options, latency_ms), "TIME", NULL, 1, 600000,
     "How long a call to Stripe takes. Without it, what workers last measured, or else 500ms."},
    {"json", SETTING_SWITCH, offsetof(struct options, json), .help = "Print JSON."},
    {0},
};

const struct cli_command cmd_plan = {
    .name = "plan",
    .group = CLI_LOOK,
    .usage = "[FILE]",
    .summary = "Say what a file, or the topic's backlog, would charge.",
    .description = "It charges nothing, writes nothing and moves no offset. FILE may be - for "
                   "standard input. The exit status is 3 if anything would be held or refused.",
    .options = option_table,
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run_plan,
};
