/* status --html: the sections of the terminal's report, with a summary and charts. */
#include <stdlib.h>

#include "io/commands/report/statement.h"
#include "io/commands/report/status_view.h"

static const enum html_tone tones[STATE_COUNT] = {
    [STATE_HELD] = TONE_WARN,    [STATE_QUEUED] = TONE_BUSY,     [STATE_SENDING] = TONE_BUSY,
    [STATE_UNKNOWN] = TONE_WARN, [STATE_PROCESSING] = TONE_BUSY, [STATE_SUCCEEDED] = TONE_GOOD,
    [STATE_DECLINED] = TONE_BAD, [STATE_REJECTED] = TONE_BAD,
};

static void add_notice(void *page, enum html_tone tone, const char *sentence)
{
    html_notice(page, tone, sentence);
}

static void add_outcomes_chart(struct buffer *page, const json_t *status)
{
    struct html_bar bars[STATE_COUNT + 1];
    size_t count = 0;
    for (enum state state = 0; (int)state < STATE_COUNT; state++) {
        double payments = (double)status_count(status, state);
        if (payments > 0)
            bars[count++] = (struct html_bar){state_name(state), payments, .tone = tones[state]};
    }
    double missing = (double)status_books_count(status, "never_received");
    if (missing > 0)
        bars[count++] =
            (struct html_bar){status_missing_label(status), missing, .tone = TONE_PLAIN};
    html_heading(page, "Outcomes");
    if (count > 0)
        html_bar_chart(page, "Payments by state", bars, count);
    else
        html_paragraph(page, "No payments yet.");
}

static void add_summary(struct buffer *page, const json_t *summary)
{
    if (document_has(summary, "currencies"))
        html_heading(page, "From expected to net");
    statement_add_to_page(page,
                          (struct statement){json_object_get(summary, "currencies"), "Payments"});
    if (document_has(summary, "fees_refusal"))
        html_paragraph(page, document_text(summary, "fees_refusal"));
}

/* The most frequent reasons, whatever the currency. A single reason needs no chart. */
static void add_declines_chart(struct buffer *page, const json_t *status)
{
    const json_t *declines = json_object_get(status_internal(status), "declines");
    size_t count = json_array_size(declines);
    if (count < 2)
        return;
    struct html_bar *bars = must_alloc(count, sizeof *bars);
    size_t i;
    json_t *row;
    json_array_foreach (declines, i, row)
        bars[i] = (struct html_bar){document_text(row, "reason"),
                                    (double)document_integer(row, "count"), .tone = TONE_BAD};
    html_heading(page, "Why payments were declined");
    html_bar_chart(page, "Declines by reason", bars, count);
    free(bars);
}

/* Free the result. */
static struct html_point *points_of(const json_t *progress, const char *name)
{
    struct html_point *points = must_alloc(json_array_size(progress), sizeof *points);
    size_t i;
    json_t *step;
    json_array_foreach (progress, i, step)
        points[i] = (struct html_point){json_number_value(json_object_get(step, "at")),
                                        (double)document_integer(step, name)};
    return points;
}

static void add_progress_chart(struct buffer *page, const json_t *status)
{
    const json_t *progress = json_object_get(status_internal(status), "progress");
    size_t count = json_array_size(progress);
    struct html_point *ended = points_of(progress, "ended");
    struct html_point *succeeded = points_of(progress, "succeeded");
    double expected = (double)status_books_count(status, "expected");
    struct html_point target[] = {{ended[0].x, expected}, {ended[count - 1].x, expected}};
    struct html_line lines[] = {
        {"with an outcome", ended, count, TONE_BUSY},
        {"succeeded", succeeded, count, TONE_GOOD},
        {"expected", target, COUNT_OF(target), TONE_PLAIN},
    };
    char *axis = must_format("UTC, from %.10s", document_text(status, "first_at"));
    html_heading(page, "Progress");
    html_line_chart(page, &(struct html_line_chart){"Payments over time", axis, true, lines,
                                                    COUNT_OF(lines) - (expected == 0)});
    free(axis);
    free(ended);
    free(succeeded);
}

/* What the page adds to each section. One that is not listed is a bare table. */
static const struct {
    void (*add_chart)(struct buffer *page, const json_t *status);
    const char *heading;
    bool is_in_summary;     /* which shows the same figures, so the table is left out */
    size_t payments_column; /* from 1; 0: none */
} sections[SECTION_COUNT] = {
    [SECTION_STATES] = {.add_chart = add_outcomes_chart},
    [SECTION_MONEY] = {.is_in_summary = true},
    [SECTION_BOOKS] = {.is_in_summary = true},
    [SECTION_REASONS] = {.add_chart = add_declines_chart, .heading = "Reasons"},
    [SECTION_COLLECTION] = {.heading = "Payments that failed at first"},
    [SECTION_DISPUTES] = {.heading = "Disputes that await a response", .payments_column = 3},
    [SECTION_FAILED_REFUNDS] = {.payments_column = 2},
    [SECTION_REFUNDS] = {.heading = "Refunds that were asked for"},
    [SECTION_OVERDRAWN] = {.heading = "More has gone back than was paid", .payments_column = 1},
    [SECTION_UNREFUNDED] = {.heading = "What is left to refund", .payments_column = 1},
};

void status_add_section(struct buffer *page, const json_t *status, enum status_section section,
                        const char *prefix)
{
    if (sections[section].add_chart)
        sections[section].add_chart(page, status);
    struct table table = status_table(status, section);
    if (table_row_count(&table) > 1) {
        if (sections[section].heading)
            html_heading(page, sections[section].heading);
        const char *prefixes[16] = {0};
        if (sections[section].payments_column > 0)
            prefixes[sections[section].payments_column - 1] = prefix;
        html_linked_table(page, &table, prefixes);
    }
    table_free(&table);
}

static void add_activity(struct buffer *page, const json_t *status)
{
    struct table table = status_activity_table(status, false);
    struct buffer line = {0};
    for (size_t i = 0; i < table.cell_count; i += 2)
        buffer_format(&line, "%s: %s. ", table.cells[i], table.cells[i + 1]);
    html_heading(page, "Activity");
    html_paragraph(page, line.data);
    buffer_free(&line);
    table_free(&table);
}

void status_add_notices(struct buffer *page, const json_t *status)
{
    status_explain_charging(status, (struct status_reader){add_notice, page});
    if (status_is_whole(status))
        status_explain(status, (struct status_reader){add_notice, page});
}

void status_add_figures(struct buffer *page, const json_t *status, const char *prefix)
{
    if (document_integer(status, "payments") > 0)
        add_progress_chart(page, status);
    add_summary(page, json_object_get(status_internal(status), "summary"));
    for (enum status_section section = 0; section < SECTION_COUNT; section++)
        if (!sections[section].is_in_summary)
            status_add_section(page, status, section, prefix);
}

bool status_write_page(const json_t *status, const char *path, struct error *error)
{
    struct buffer page = {0};
    char *title = document_title(status);
    char *subtitle = status_subtitle(status);
    html_begin(&page, title, subtitle);
    free(title);
    free(subtitle);
    status_add_notices(&page, status);
    status_add_figures(&page, status, NULL);
    add_activity(&page, status);
    return html_write(&page, path, error);
}
