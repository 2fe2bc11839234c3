/* The page of perf/loadtest/view.h. */
#include <stdlib.h>

#include "io/sys/clock.h"
#include "io/sys/html.h"
#include "perf/loadtest/trial.h"
#include "perf/loadtest/view.h"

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
    html_paragraph(&page, story);
    add_table(&page, view_money(report));
    html_heading(&page, "How it was run");
    add_table(&page, view_setup(report));
    free(story);
    free(verdict);
    return html_write(&page, path, error);
}
