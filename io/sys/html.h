/* The parts of a page. Every text is escaped. The page grows in a buffer that starts as {0}. */
#pragma once

#include "core/base/buffer.h"
#include "io/sys/output.h"

enum html_tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_BUSY,
    TONE_WARN,
    TONE_BAD,
};

/* The class of page.css. */
const char *html_tone_name(enum html_tone tone);

/* Begins a self-contained page: no script, font or request, fit to mail or print. */
void html_begin(struct buffer *page, const char *title, const char *subtitle);
void html_heading(struct buffer *page, const char *text);
void html_paragraph(struct buffer *page, const char *text);

/* For other frames and parts than these. The tag is the caller's own, and may have attributes. */
void html_begin_head(struct buffer *page, const char *title);
void html_end(struct buffer *page);
void html_text(struct buffer *page, const char *text);
void html_element(struct buffer *page, const char *tag, const char *text);

/* The caller's own prefix, and then the id, escaped, which may be NULL. Free the address. */
#define HTML_END_OF_DOTS "!" /* follows the ids . and .. in a path */
char *html_address(const char *prefix, const char *id);
void html_link(struct buffer *page, const char *prefix, const char *id, const char *text);

/* A coloured box, for a verdict. What stands between backticks is set as a command. */
void html_notice(struct buffer *page, enum html_tone tone, const char *text);

/* The first row is the heading. */
void html_table(struct buffer *page, const struct table *table);

/* The same, with a prefix or NULL for each column, after which its cells are ids to link to. */
void html_linked_table(struct buffer *page, const struct table *table, const char *const *prefixes);

/* A table in which a row whose first cell starts with HTML_TOTAL is set off as a total. */
#define HTML_TOTAL "= "
void html_statement(struct buffer *page, const struct table *table);

/* A line to sign on for each of the labels, which end with NULL. */
void html_signatures(struct buffer *page, const char *const *labels);

struct html_bar {
    const char *label;
    double value;
    const char *caption; /* after the bar; NULL shows the value as a count */
    enum html_tone tone;
};
void html_bar_chart(struct buffer *page, const char *title, const struct html_bar *bars,
                    size_t count);

struct html_point {
    double x;
    double y;
};

struct html_line {
    const char *label;
    const struct html_point *points; /* by rising x; y is not negative */
    size_t count;
    enum html_tone tone;
};

struct html_line_chart {
    const char *title;
    const char *x_label;
    bool x_is_time; /* x is Unix time in seconds */
    const struct html_line *lines;
    size_t line_count;
};
void html_line_chart(struct buffer *page, const struct html_line_chart *chart);

/* Ends the page, writes it and frees the buffer. */
MUST_USE bool html_write(struct buffer *page, const char *path, struct error *error);
