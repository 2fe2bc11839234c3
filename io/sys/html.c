#include "io/sys/html.h"

#include <event2/http.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/sys/page.css.h"
#include "io/sys/printable.h"

enum {
    CHART_WIDTH = 760,
    BAR_LEFT = 240,
    BAR_LONGEST = 360,
    BAR_PITCH = 28,
    PLOT_LEFT = 80,
    PLOT_TOP = 34,
    PLOT_WIDTH = 640,
    PLOT_HEIGHT = 200,
    TICKS = 4,
};

const char *html_tone_name(enum html_tone tone)
{
    static const char *const names[] = {[TONE_PLAIN] = "plain",
                                        [TONE_GOOD] = "good",
                                        [TONE_BUSY] = "busy",
                                        [TONE_WARN] = "warn",
                                        [TONE_BAD] = "bad"};
    return names[tone];
}

void html_text(struct buffer *page, const char *text)
{
    char *printable = printable_copy(text);
    for (const char *at = printable; *at; at++) {
        if (strchr("&<>\"'", *at))
            buffer_format(page, "&#%d;", *at);
        else
            buffer_add(page, at, 1);
    }
    free(printable);
}

void html_element(struct buffer *page, const char *tag, const char *text)
{
    buffer_format(page, "<%s>", tag);
    html_text(page, text);
    buffer_format(page, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

char *html_address(const char *prefix, const char *id)
{
    char *escaped = evhttp_uriencode(id ? id : "", -1, false);
    INVARIANT(escaped != NULL);
    /* A browser takes these two in a path for directories. */
    bool is_dots = text_equal(id, ".") || text_equal(id, "..");
    char *address = must_format("%s%s%s", prefix, escaped,
                                is_dots && !strchr(prefix, '=') ? HTML_END_OF_DOTS : "");
    free(escaped);
    return address;
}

void html_link(struct buffer *page, const char *prefix, const char *id, const char *text)
{
    char *address = html_address(prefix, id);
    buffer_add_text(page, "<a href=\"");
    html_text(page, address);
    buffer_add_text(page, "\">");
    html_text(page, text);
    buffer_add_text(page, "</a>");
    free(address);
}

void html_begin_head(struct buffer *page, const char *title)
{
    buffer_add_text(page, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                          "<meta name=\"viewport\" content=\"width=device-width\">\n");
    html_element(page, "title", title);
}

void html_begin(struct buffer *page, const char *title, const char *subtitle)
{
    html_begin_head(page, title);
    buffer_add_text(page, "<meta http-equiv=\"Content-Security-Policy\" "
                          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
                          "<style>" asset_page_css "</style>\n</head>\n<body>\n<main>\n");
    html_element(page, "h1", title);
    html_element(page, "p", subtitle);
}

void html_end(struct buffer *page)
{
    buffer_add_text(page, "</main>\n</body>\n</html>\n");
}

void html_heading(struct buffer *page, const char *text)
{
    html_element(page, "h2", text);
}

void html_paragraph(struct buffer *page, const char *text)
{
    html_element(page, "p", text);
}

void html_notice(struct buffer *page, enum html_tone tone, const char *text)
{
    buffer_format(page, "<div class=\"notice %s\">", html_tone_name(tone));
    char *copy = must_copy(text);
    char *rest = copy;
    for (char *open, *close; (open = strchr(rest, '`')) && (close = strchr(open + 1, '`'));
         rest = close + 1) {
        *open = *close = '\0';
        html_text(page, rest);
        buffer_add_text(page, "<code>");
        html_text(page, open + 1);
        buffer_add_text(page, "</code>");
    }
    html_text(page, rest);
    free(copy);
    buffer_add_text(page, "</div>\n");
}

static void add_linked_cell(struct buffer *page, const char *prefix, const char *id)
{
    buffer_add_text(page, "<td>");
    html_link(page, prefix, id, id);
    buffer_add_text(page, "</td>\n");
}

static void add_table(struct buffer *page, const struct table *table, bool is_statement,
                      const char *const *prefixes)
{
    static const char *const tags[2][2] = {{"th", "th class=\"r\""}, {"td", "td class=\"r\""}};
    size_t columns = strlen(table->align);
    buffer_format(page, "<div class=\"scroll%s\"><table>\n",
                  is_statement  ? " statement"
                  : columns > 8 ? " wide"
                                : "");
    for (size_t first = 0; first < table->cell_count; first += columns) {
        bool is_total =
            is_statement && strncmp(table->cells[first], HTML_TOTAL, strlen(HTML_TOTAL)) == 0;
        buffer_add_text(page, is_total ? "<tr class=\"total\">" : "<tr>");
        for (size_t column = 0; column < columns; column++) {
            const char *cell = table->cells[first + column];
            if (first > 0 && prefixes && prefixes[column] && cell[0])
                add_linked_cell(page, prefixes[column], cell);
            else
                html_element(page, tags[first > 0][table->align[column] == 'r'],
                             cell + (is_total && column == 0 ? strlen(HTML_TOTAL) : 0));
        }
        buffer_add_text(page, "</tr>\n");
    }
    buffer_add_text(page, "</table></div>\n");
}

void html_signatures(struct buffer *page, const char *const *labels)
{
    buffer_add_text(page, "<div class=\"sign\">");
    for (; *labels; labels++) {
        buffer_add_text(page, "<div>");
        html_text(page, *labels);
        buffer_add_text(page, ": name, date and signature</div>");
    }
    buffer_add_text(page, "</div>\n");
}

void html_table(struct buffer *page, const struct table *table)
{
    add_table(page, table, false, NULL);
}

void html_linked_table(struct buffer *page, const struct table *table, const char *const *prefixes)
{
    add_table(page, table, false, prefixes);
}

void html_statement(struct buffer *page, const struct table *table)
{
    add_table(page, table, true, NULL);
}

static void begin_chart(struct buffer *page, const char *title, size_t height)
{
    buffer_format(page, "<svg viewBox=\"0 0 %d %zu\" role=\"img\">", CHART_WIDTH, height);
    html_element(page, "title", title);
}

static void add_label(struct buffer *page, double x, double y, const char *anchor, const char *text)
{
    buffer_format(page, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    html_text(page, text);
    buffer_add_text(page, "</text>\n");
}

static void add_box(struct buffer *page, double x, double y, double width, double height,
                    const char *class)
{
    buffer_format(page, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" class=\"%s\"/>",
                  x, y, width, height, class);
}

void html_bar_chart(struct buffer *page, const char *title, const struct html_bar *bars,
                    size_t count)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, bars[i].value);
    begin_chart(page, title, count * BAR_PITCH);
    for (size_t i = 0; i < count; i++) {
        const struct html_bar *bar = &bars[i];
        double top = (double)i * BAR_PITCH + 4;
        /* One payment in a million stays visible. */
        double length = bar->value > 0 ? fmax(BAR_LONGEST * bar->value / largest, 2) : 0;
        add_label(page, BAR_LEFT - 10, top + 15, "end", bar->label);
        add_box(page, BAR_LEFT, top, length, 20, html_tone_name(bar->tone));
        add_label(page, BAR_LEFT + length + 8, top + 15, "start",
                  bar->caption ? bar->caption : output_count(llround(bar->value)).text);
    }
    buffer_add_text(page, "</svg>\n");
}

struct frame {
    double x_first;
    double x_span;
    double y_step;
};

/* The smallest whole step of 1, 2, 2.5 or 5 times a power of ten whose ticks reach `largest`. */
static double round_step(double largest)
{
    static const double factors[] = {1, 2, 2.5, 5};
    for (size_t i = 0;; i++) {
        size_t exponent = i / COUNT_OF(factors);
        double step = floor(factors[i % COUNT_OF(factors)] * pow(10, (double)exponent));
        if (step * TICKS >= largest)
            return step;
    }
}

static struct frame frame_of(const struct html_line_chart *chart)
{
    double first = INFINITY;
    double last = -INFINITY;
    double largest = 0;
    for (const struct html_line *line = chart->lines; line < chart->lines + chart->line_count;
         line++) {
        for (size_t i = 0; i < line->count; i++) {
            first = fmin(first, line->points[i].x);
            last = fmax(last, line->points[i].x);
            largest = fmax(largest, line->points[i].y);
        }
    }
    return (struct frame){isfinite(first) ? first : 0, last > first ? last - first : 1,
                          round_step(largest)};
}

static struct short_text x_tick(const struct html_line_chart *chart, struct frame frame, int tick)
{
    struct short_text label;
    double x = frame.x_first + frame.x_span * tick / TICKS;
    struct tm fields;
    gmtime_r(&(time_t){(time_t)x}, &fields);
    if (!chart->x_is_time)
        snprintf(label.text, sizeof label.text, "%.*f", frame.x_span < 20 ? 1 : 0, x);
    else if (frame.x_span < 86400)
        strftime(label.text, sizeof label.text, "%T", &fields);
    else
        strftime(label.text, sizeof label.text, "%d %b %R", &fields);
    return label;
}

static void add_axes(struct buffer *page, const struct html_line_chart *chart, struct frame frame)
{
    for (int tick = 0; tick <= TICKS; tick++) {
        double share = (double)tick / TICKS;
        double y = PLOT_TOP + PLOT_HEIGHT * (1 - share);
        add_box(page, PLOT_LEFT, y, PLOT_WIDTH, 1, "grid");
        add_label(page, PLOT_LEFT - 8, y + 4, "end",
                  output_count(llround(frame.y_step * tick)).text);
        add_label(page, PLOT_LEFT + PLOT_WIDTH * share, PLOT_TOP + PLOT_HEIGHT + 20, "middle",
                  x_tick(chart, frame, tick).text);
    }
    add_label(page, PLOT_LEFT + PLOT_WIDTH / 2.0, PLOT_TOP + PLOT_HEIGHT + 42, "middle",
              chart->x_label);
}

static void add_line(struct buffer *page, const struct html_line *line, struct frame frame)
{
    buffer_format(page, "<polyline class=\"%s\" points=\"", html_tone_name(line->tone));
    for (const struct html_point *point = line->points; point < line->points + line->count; point++)
        buffer_format(page, "%.1f,%.1f ",
                      PLOT_LEFT + PLOT_WIDTH * (point->x - frame.x_first) / frame.x_span,
                      PLOT_TOP + PLOT_HEIGHT * (1 - point->y / (frame.y_step * TICKS)));
    buffer_add_text(page, "\"/>\n");
}

void html_line_chart(struct buffer *page, const struct html_line_chart *chart)
{
    struct frame frame = frame_of(chart);
    begin_chart(page, chart->title, PLOT_TOP + PLOT_HEIGHT + 50);
    add_axes(page, chart, frame);
    double legend = PLOT_LEFT;
    for (size_t i = 0; i < chart->line_count; i++) {
        const struct html_line *line = &chart->lines[i];
        add_line(page, line, frame);
        add_box(page, legend, 9, 18, 4, html_tone_name(line->tone));
        add_label(page, legend + 24, 15, "start", line->label);
        legend += 48 + 7 * (double)strlen(line->label);
    }
    buffer_add_text(page, "</svg>\n");
}

bool html_write(struct buffer *page, const char *path, struct error *error)
{
    html_end(page);
    bool written = output_write_file(path, page->data, page->length, error);
    buffer_free(page);
    return written;
}
