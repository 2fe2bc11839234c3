/* The parts that the console's pages are made of, beside those of io/sys/html.h. Every text is
 * escaped. */
#pragma once

#include "io/console/visit.h"

/* Comes first. The subtitle may be NULL. */
void layout_begin(struct visit *visit, const char *title, const char *subtitle);

/* Whole pages, for somebody who need not be logged in. `problem` and `user` may be NULL. */
void layout_login(struct buffer *page, const char *problem, const char *user);
void layout_refusal(struct buffer *page, int status, const char *text);

/* The same for a person who is. */
void layout_failure(struct visit *visit, int status, const char *text);

/* What stands between these two is kept current by a script, for as long as `goes_on`. A page has
 * one such part, and no form in it. The status is the one that it shows. */
void layout_begin_live(struct visit *visit, const json_t *status, bool goes_on);
void layout_end_live(struct visit *visit);

/* Each takes a table of labels and values, with no heading: as tiles, or as a list. */
void layout_figures(struct visit *visit, const struct table *pairs);
void layout_facts(struct visit *visit, const struct table *pairs);

/* In place of a list that has nothing. */
void layout_empty(struct visit *visit, const char *text);

/* A row of links, which ends with a NULL label. One whose prefix is NULL is left out. */
struct link_to {
    const char *label;
    const char *prefix;
    const char *id; /* is escaped, and may be NULL */
};
void layout_links(struct visit *visit, const struct link_to *links);
#define LINKS(...) ((const struct link_to[]){__VA_ARGS__, {0}})

/* A form that asks for a reason, and posts that and the hidden fields to PATH, or to PATH/ID. Those
 * fields are not for users' text, whose invisible characters a page spells out. */
void layout_action(struct visit *visit, const char *path, const char *id, const char *button,
                   const struct flag *hidden);

/* A form that asks for this page again, with the fields between these two as its query. Each field
 * starts with the value that it has now, or else with `fallback`, which may be NULL. */
void layout_begin_filter(struct visit *visit, const char *anchor); /* "#id", or "" */
void layout_input(struct visit *visit, const char *label, const char *type, const char *name,
                  const char *fallback);
/* The choices are values and their labels. */
void layout_select(struct visit *visit, const char *label, const char *name,
                   const struct flag *choices);
void layout_end_filter(struct visit *visit, const char *button);

/* A link to one of Stripe's objects in its dashboard; `kind` is "payments" or "customers". */
MUST_USE bool layout_stripe_link(struct visit *visit, const char *kind, const char *id);

/* Events in the order of time. `at` is as in the documents, or NULL for what is yet to come. */
void layout_begin_timeline(struct visit *visit);
void layout_event(struct visit *visit, const char *at, enum html_tone tone, const char *text);
void layout_end_timeline(struct visit *visit);
