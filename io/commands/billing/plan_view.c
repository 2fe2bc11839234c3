/* A plan as JSON, as text and as a page. The last two render one list of sections. */
#include <stdlib.h>
#include <string.h>

#include "core/payment/caution.h"
#include "io/commands/billing/plan.h"
#include "io/commands/billing/remarks.h"
#include "io/commands/billing/source.h"
#include "io/commands/report/document.h"
#include "io/commands/report/totals_view.h"
#include "io/sys/html.h"
#include "io/sys/printable.h"

static int64_t count_requests(const struct plan *plan)
{
    return plan->forecast.pace.charges + plan->forecast.pace.reads;
}

static json_t *totals_to_json(const struct totals *totals)
{
    json_t *amounts = json_object();
    for (size_t i = 0; i < totals->currency_count; i++)
        json_object_set_new(amounts, totals->currencies[i].currency,
                            json_integer(totals->currencies[i].amount));
    return json_pack("{s:I, s:o}", "count", (json_int_t)totals->count, "amounts", amounts);
}

void plan_print_json(const struct plan *plan)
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
                  "duration_ms", plan->duration_ms < 0 ? NULL : json_integer(plan->duration_ms)));
    json_object_update_new(
        report, json_pack("{s:o, s:o?, s:b}", "payments", totals_to_json(&forecast->payments),
                          "as_expected",
                          !stated_is_empty(&plan->stated) ? json_boolean(plan->is_as_stated) : NULL,
                          "needs_approval", plan->policy.needs_approval));
    json_object_set_new(report, "digest", json_string(digest_text(&forecast->digest).text));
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

static void add_class(struct table *table, const char *label, const char *detail,
                      const struct totals *totals)
{
    char text[96];
    snprintf(text, sizeof text, "%s%s", label, detail);
    totals_view_add(table, text, totals);
}

static void add_outcomes_for(const struct plan *plan, struct table *table, bool for_page)
{
    const struct forecast *forecast = &plan->forecast;
    if (forecast->to_charge.count == 0)
        TABLE_ROW(table, "New, to charge", "0");
    add_class(table, "New, to charge", "", &forecast->to_charge);
    add_class(table, "New, in a canceled run", "", &forecast->held[0]);
    for (size_t hold = 1; hold < FORECAST_HOLD_COUNT; hold++) {
        const char *reason = forecast_hold_name(hold);
        bool is_guess = forecast->likely_held > 0 && text_equal(reason, HOLD_METHOD_RULED_OUT);
        if (for_page)
            add_class(table, is_guess ? "New, likely to be held for " : "New, to be held for ",
                      forecast_hold_words(hold), &forecast->held[hold]);
        else
            add_class(table, is_guess ? "New, likely to hold: " : "New, to hold: ", reason,
                      &forecast->held[hold]);
    }
    add_class(table, "Already paid", "", &forecast->known[STATE_SUCCEEDED]);
    for (enum state state = 0; state <= STATE_IMPORTED; state++)
        if (state != STATE_SUCCEEDED)
            add_class(table, "Already ", state_name(state), &forecast->known[state]);
    add_class(table, "Repeated", "", &forecast->repeats);
    add_class(table, "Conflicting", "", &forecast->conflicts);
    if (forecast->invalid > 0)
        TABLE_ROW(table, "Invalid", output_count(forecast->invalid).text);
    if (plan->backlog.tombstones > 0)
        TABLE_ROW(table, for_page ? "Empty records" : "Tombstones",
                  output_count(plan->backlog.tombstones).text);
    if (plan->backlog.left_out > 0)
        TABLE_ROW(table, for_page ? "Left out by the filter" : "Left out by --where",
                  output_count(plan->backlog.left_out).text);
}

static void add_outcomes(const struct plan *plan, struct table *table)
{
    add_outcomes_for(plan, table, false);
}

static void add_outcomes_in_words(const struct plan *plan, struct table *table)
{
    add_outcomes_for(plan, table, true);
}

static void add_payments(struct table *table, const json_t *payments)
{
    for (size_t i = 0; i < json_array_size(payments); i++) {
        const json_t *payment = json_array_get(payments, i);
        struct short_text money =
            output_money(document_integer(payment, "amount"), document_text(payment, "currency"));
        const char *same_as = document_text(payment, "same_as");
        char *customer = document_has(payment, "name")
                             ? must_format("%s (%s)", document_text(payment, "name"),
                                           document_text(payment, "customer"))
                             : must_copy(document_text(payment, "customer"));
        const char *cells[] = {money.text,
                               customer,
                               document_text(payment, "id"),
                               document_text(payment, "place"),
                               same_as ? "like" : NULL,
                               same_as};
        table_add_row(table, cells, same_as ? 6 : 4);
        free(customer);
    }
}

static void add_largest(const struct plan *plan, struct table *table)
{
    const char *currency;
    json_t *payments;
    json_object_foreach (plan->forecast.largest, currency, payments)
        add_payments(table, payments);
}

static void add_lookalikes(const struct plan *plan, struct table *table)
{
    add_payments(table, plan->forecast.lookalikes);
}

static void add_problems(const struct plan *plan, struct table *table)
{
    size_t index;
    json_t *problem;
    json_array_foreach (plan->forecast.problems, index, problem)
        TABLE_ROW(table, document_text(problem, "place"), document_text(problem, "reason"));
}

static void add_problems_in_words(const struct plan *plan, struct table *table)
{
    size_t index;
    json_t *problem;
    json_array_foreach (plan->forecast.problems, index, problem) {
        char *words =
            remarks_problem_words(document_text(problem, "code"), document_text(problem, "reason"));
        TABLE_ROW(table, document_text(problem, "place"), words);
        free(words);
    }
}

/* If not, only its digest can differ from what is stated. */
static bool has_other_totals(const struct plan *plan)
{
    struct error ignored;
    return !stated_check(&(struct stated){.totals = plan->stated.totals}, &plan->forecast.payments,
                         &plan->forecast.digest, "", &ignored);
}

static void add_against_stated(const struct plan *plan, struct table *table)
{
    if (has_other_totals(plan))
        totals_view_compare(table, &plan->stated.totals, &plan->forecast.payments);
}

static void add_totals(const struct plan *plan, struct table *table)
{
    const struct totals *payments = &plan->forecast.payments;
    for (size_t i = 0; i < payments->currency_count; i++) {
        const struct total *total = &payments->currencies[i];
        TABLE_ROW(table, output_currency(total->currency).text, output_count(total->count).text,
                  output_money(total->amount, total->currency).text);
    }
}

static bool may_be_signed(const struct plan *plan)
{
    return plan->is_as_stated && !plan_has_bad_commands(plan) && !plan_is_in_doubt(plan);
}

/* One table of a plan. The page shows it under its title and its column headings. The text has no
 * column headings, and leaves an empty section out. */
struct section {
    const char *title;
    const char *align;
    const char *headings[6];
    void (*add_rows)(const struct plan *plan, struct table *table);
    int64_t full_length;  /* the rows that it would have without --top; 0 when --top cuts none */
    const char *if_empty; /* on the page; NULL leaves an empty section out there too */
    bool is_comparison;   /* which lays itself out */
    enum {
        TEXT_TITLED,
        TEXT_UNTITLED,
        TEXT_NEVER,
    } in_text;
};

/* `page` is NULL for the text. */
typedef void section_renderer(struct buffer *page, const struct plan *plan,
                              const struct section *section);

static void render_sections(struct buffer *page, const struct plan *plan, section_renderer *render)
{
    const struct forecast *forecast = &plan->forecast;
    const struct section sections[] = {
        {
            .title = "Totals",
            .align = "lrr",
            .headings = {"Currency", "Payments", "Amount"},
            .add_rows = add_totals,
            .if_empty = "None.",
            .in_text = TEXT_NEVER,
        },
        {
            .title = "Against what was expected",
            .align = "lrrrrr",
            .headings = {"Currency", "Expected", "Amount", "This plan", "Amount", "Difference"},
            .add_rows = add_against_stated,
            .in_text = TEXT_NEVER,
        },
        {
            .title = "What would be charged, and what held",
            .align = "lrr",
            .headings = {"Outcome", "Payments", "Amount"},
            .add_rows = page ? add_outcomes_in_words : add_outcomes,
            .in_text = TEXT_UNTITLED,
        },
        {.is_comparison = true, .in_text = TEXT_NEVER},
        {
            .title = "Largest new payments",
            .align = "rlll",
            .headings = {"Amount", "Customer", "Id", "Place"},
            .add_rows = add_largest,
            .if_empty = "None.",
        },
        {
            .title = "Same customer and amount under different ids",
            .align = "rlllll",
            .headings = {"Amount", "Customer", "Id", "Place", NULL, "Earlier id"},
            .add_rows = add_lookalikes,
            .full_length = forecast->lookalike_count,
            .if_empty = "None.",
        },
        {
            .title = "Invalid or conflicting",
            .align = "ll",
            .headings = {"Place", "Problem"},
            .add_rows = page ? add_problems_in_words : add_problems,
            .full_length = forecast->invalid + forecast->conflicts.count,
        },
    };
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        render(page, plan, &sections[i]);
}

static void add_limit(struct buffer *text, const struct pace *pace, enum pace_limit limit)
{
    if (limit == PACE_ACCOUNT_RATE)
        buffer_format(text, "at %s a second", output_count(pace->stripe_rate).text);
    else if (limit == PACE_ENDPOINT_RATE)
        buffer_format(text, "at %s charges a second", output_count(pace->endpoint_rate).text);
    else if (limit == PACE_CONCURRENCY)
        buffer_format(text, "with %s at once", output_count_of(pace->concurrency, "call").text);
    else
        buffer_add_text(text, "with the busiest customer's going one at a time");
}

/* The requests, how long they take and what limits that. Free the result. */
static char *describe_finish(const struct plan *plan, bool for_page)
{
    static const char *const sources[] = {
        [LATENCY_GIVEN] = "as --latency says",
        [LATENCY_MEASURED] = "as the workers have measured",
        [LATENCY_ASSUMED] = "a guess that --latency replaces",
    };
    if (count_requests(plan) == 0)
        return must_copy("Requests to Stripe: none.");
    const struct pace *pace = &plan->forecast.pace;
    struct buffer text = {0};
    buffer_format(&text, "Requests to Stripe: %s, ", output_count(count_requests(plan)).text);
    if (plan->duration_ms < 0) {
        buffer_add_text(&text, "with no limit on their rate.");
        return buffer_take(&text);
    }
    buffer_format(&text, "which take %s ", output_duration(plan->duration_ms).text);
    add_limit(&text, pace, plan->duration_limit);
    buffer_format(&text, " and would end at %s.",
                  output_time(plan->made_ms + plan->duration_ms).text);
    if (plan->duration_limit >= PACE_CONCURRENCY && !for_page)
        buffer_format(&text, " That is for %s a call, %s.", output_duration(pace->latency_ms).text,
                      sources[plan->latency_source]);
    return buffer_take(&text);
}

/* Escapes the text, which may hold a file's name and so need not be UTF-8. */
static void add_remark(json_t *lines, const char *before, const char *text, const char *after)
{
    char *printable = printable_copy(text);
    json_array_append_new(lines, json_sprintf("%s%s%s", before, printable, after));
    free(printable);
}

static void add_verdicts(json_t *lines, const struct plan *plan)
{
    if (plan_has_bad_commands(plan))
        add_remark(lines, "",
                   plan->path ? "`send` refuses a file with invalid or conflicting rows"
                              : "Invalid and conflicting records become dead letters",
                   ".");
    if (!plan->is_as_stated)
        add_remark(lines, has_other_totals(plan) ? "The totals differ: " : "The rows differ: ",
                   plan->difference.message, ".");
    else if (!stated_is_empty(&plan->stated))
        add_remark(lines, "",
                   plan->stated.digest.text[0] ? "The rows are those of --expect"
                                               : "The totals are those of --expect",
                   ".");
    add_remark(lines, "Digest: ", digest_text(&plan->forecast.digest).text, "");
}

/* An array of sentences. Release it. */
static json_t *list_remarks(const struct plan *plan, bool for_page)
{
    json_t *lines = remarks_lines(&plan->notes, for_page);
    struct error warning;
    if (topic_reader_warns(&plan->backlog, &warning))
        add_remark(lines, "Warning: ", for_page ? "the filter may be wrong" : warning.message, ".");
    if (!plan->has_ledger)
        add_remark(lines, "", "The database holds no ledger yet, so nothing counts as paid", ".");
    if (plan->hidden.records > 0)
        add_remark(lines, "Warning: ", plan->hidden.warning.message, ".");
    if (plan->forecast.facts.is_paused)
        add_remark(lines, "", "The workers are paused", for_page ? "." : "; `status` says why.");
    if (plan->policy.needs_approval)
        add_remark(lines, "", "A run is held until another ",
                   for_page ? "person approves it." : "database role runs `approve --run`.");
    /* A page has its verdict at the top, and the digest beside the signatures. */
    if (!for_page)
        add_verdicts(lines, plan);
    char *finish = describe_finish(plan, for_page);
    add_remark(lines, "", finish, "");
    free(finish);
    return lines;
}

static void print_section(struct buffer *page, const struct plan *plan,
                          const struct section *section)
{
    (void)page;
    if (section->in_text == TEXT_NEVER)
        return;
    struct table table = {.align = section->align, .indent = 2};
    section->add_rows(plan, &table);
    int64_t shown = (int64_t)table_row_count(&table);
    if (shown > 0 && section->in_text == TEXT_TITLED)
        printf("\n%s\n", section->title);
    table_print(&table, stdout);
    if (section->full_length > shown)
        printf("  and %s more\n", output_count(section->full_length - shown).text);
    table_free(&table);
}

void plan_print_text(const struct plan *plan)
{
    if (plan->path)
        output_line("Plan for %s. Nothing was changed.", source_name(plan->path));
    else
        output_line("Plan for the backlog of group %s. Nothing was changed.",
                    plan->settings->group);
    render_sections(NULL, plan, print_section);
    putchar('\n');
    json_t *remarks = list_remarks(plan, false);
    for (size_t i = 0; i < json_array_size(remarks); i++)
        output_line("%s", json_string_value(json_array_get(remarks, i)));
    json_decref(remarks);
    if (plan->has_page && plan->path && may_be_signed(plan))
        output_line("To send just what the page shows, add --expect digest=%s",
                    digest_text(&plan->forecast.digest).text);
}

static void add_section(struct buffer *page, const struct plan *plan, const struct section *section)
{
    if (section->is_comparison) {
        comparison_add_to_page(page, &plan->comparison, NULL);
        return;
    }
    struct table table = {.align = section->align};
    table_add_row(&table, section->headings, strlen(section->align));
    section->add_rows(plan, &table);
    int64_t shown = (int64_t)table_row_count(&table) - 1;
    if (shown > 0) {
        html_heading(page, section->title);
        html_table(page, &table);
    } else if (section->if_empty) {
        html_heading(page, section->title);
        html_paragraph(page, section->if_empty);
    }
    if (section->full_length > shown) {
        char *more = must_format("And %s more.", output_count(section->full_length - shown).text);
        html_paragraph(page, more);
        free(more);
    }
    table_free(&table);
}

static void add_verdict(struct buffer *page, const struct plan *plan)
{
    if (!plan->is_as_stated)
        html_notice(page, TONE_BAD,
                    has_other_totals(plan)
                        ? "Do not sign: the totals are not the expected ones."
                        : "Do not sign: the rows are not those of the expected digest.");
    if (plan_has_bad_commands(plan))
        html_notice(page, TONE_BAD, "Do not sign: some rows are invalid or conflicting.");
    if (plan_holds_any(plan))
        html_notice(page, TONE_WARN, "Some payments would be held or canceled, and not charged.");
    if (plan->forecast.lookalike_count > 0)
        html_notice(page, TONE_WARN, "Some customers would pay the same amount more than once.");
    if (plan_is_in_doubt(plan))
        html_notice(page, TONE_BAD, "Do not sign: the file is in doubt; see Remarks.");
    else if (doubts_are_met(&plan->notes.doubts))
        html_notice(page, TONE_WARN, "Read the accepted doubts under Remarks before you sign.");
    if (plan->is_as_stated && !stated_is_empty(&plan->stated))
        html_notice(page, TONE_GOOD, "The totals are the expected ones.");
}

/* The totals and the digest stand beside the signatures, since those may be printed on another
 * sheet. */
static void add_signatures(struct buffer *page, const struct plan *plan)
{
    static const struct section signed_for = {
        .title = "Signed for",
        .align = "lrr",
        .headings = {"Currency", "Payments", "Amount"},
        .add_rows = add_totals,
        .if_empty = "No payments.",
    };
    add_section(page, plan, &signed_for);
    char *digest = must_format("Digest of each id, customer and amount: %s",
                               digest_text(&plan->forecast.digest).text);
    html_paragraph(page, digest);
    free(digest);
    html_signatures(page, (const char *const[]){"Prepared by", "Approved by", NULL});
}

bool plan_write_page(const struct plan *plan, const char *path, struct error *error)
{
    struct buffer page = {0};
    const char *source = plan->path ? source_name(plan->path) : plan->settings->group;
    char *title = plan->run ? must_format("Plan for run %s", plan->run) : must_copy("Plan");
    char *subtitle = must_format("%s %s, as of %s. Nothing was charged.",
                                 plan->path ? "From" : "The backlog of group", source,
                                 output_time(plan->made_ms).text);
    html_begin(&page, title, subtitle);
    add_verdict(&page, plan);
    render_sections(&page, plan, add_section);
    html_heading(&page, "Remarks");
    json_t *remarks = list_remarks(plan, true);
    for (size_t i = 0; i < json_array_size(remarks); i++)
        html_paragraph(&page, json_string_value(json_array_get(remarks, i)));
    if (may_be_signed(plan))
        add_signatures(&page, plan);
    json_decref(remarks);
    free(subtitle);
    free(title);
    return html_write(&page, path, error);
}
