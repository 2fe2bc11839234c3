/* The report of `books`: the document of docs/reports.md, and its three forms for people. */
#pragma once

#include "io/commands/report/export.h"
#include "io/commands/report/period.h"

/* Fills an empty object, from a snapshot that period_begin_snapshot has begun. */
MUST_USE bool books_read(PGconn *db, const struct period *period, json_t *books,
                         struct error *error);

/* Whether a payout differs from the sum of its parts. */
bool books_have_difference(const json_t *books);

void books_print(const json_t *books);

/* `begin` gets the title and the subtitle, and may add to the page before the rest follows. */
typedef void books_opener(void *context, const char *title, const char *subtitle);
void books_add_to_page(struct buffer *page, const json_t *books, books_opener *begin,
                       void *context);
MUST_USE bool books_write_page(const json_t *books, const char *path, struct error *error);

/* The movements come from the source, in the document's snapshot. */
MUST_USE bool books_fill_workbook(struct spreadsheet *book, const json_t *books,
                                  const struct export_source *source, struct error *error);
