/* What `export` reads, all from one snapshot. Rows are too many to hold, so they are streamed; the
 * summary is a document. */
#pragma once

#include "core/payment/state.h"
#include "io/commands/report/document.h"
#include "io/sys/spreadsheet.h"

/* The columns beyond the usual ones, as bits. */
enum export_extra {
    EXPORT_NET = 1 << 0, /* what came back; a change of that then counts for `since` and `until` */
    EXPORT_METHOD = 1 << 1,
    EXPORT_PAID_AT = 1 << 2,
    EXPORT_FEES = 1 << 3,
    EXPORT_METADATA = 1 << 4,
};

/* A part that is NULL or all false leaves nothing out. */
struct export_filter {
    const char *run;
    const char *customer;
    const char *ids; /* an SQL array; only for what is outstanding or owed */
    const char *reason;
    bool states[STATE_COUNT];
    const char *since; /* those of a struct period */
    const char *until;
    unsigned extras;
};

/* Whether it selects by anything but the run. */
bool export_is_narrowed(const struct export_filter *filter);

enum export_list {
    EXPORT_PAYMENTS,
    EXPORT_REFUNDS,        /* those that were asked of the ledger; they have no extras */
    EXPORT_NEVER_RECEIVED, /* what the run's files list and the ledger lacks */
    EXPORT_OUTSTANDING,    /* what is still to be collected, with what happens next */
    EXPORT_OWED,           /* of that, what has failed or is lost, by customer and age */
    EXPORT_MOVEMENTS,
    EXPORT_DECISIONS,
};

enum {
    EXPORT_METADATA_KEYS_MAX = 200,
};

struct export_source {
    PGconn *db;
    struct export_filter filter;
    json_t *metadata_headings; /* "metadata.KEY", once export_read_metadata_headings has run */
};

/* The caller begins the snapshot with db_begin_snapshot, and these read from it. */

/* Of more than EXPORT_METADATA_KEYS_MAX keys it takes the most frequent, and logs a warning. The
 * caller releases the headings. */
MUST_USE bool export_read_metadata_headings(struct export_source *source, struct error *error);

/* Gets a result of one row, whose columns export.sql names. */
typedef bool export_visitor(void *context, const PGresult *row, struct error *error);

/* In constant memory, until `visit` is false. */
MUST_USE bool export_stream(const struct export_source *source, enum export_list list,
                            export_visitor *visit, void *context, struct error *error);

/* The way from what was expected to what is left after fees. NULL when it failed; else the heading
 * of document.h and:
 *
 *     currencies        by currency, the lines of statement.h
 *     fees_refusal      why fees or payouts are not known, as a sentence; or null
 *     may_lack_events   whether refunds and disputes may be missing
 *     is_selection      whether the filter leaves payments of the run out
 */
json_t *export_read_summary(PGconn *db, struct export_filter filter, struct error *error);

/* The cell in the column of that name, or NULL. */
const char *export_cell(const PGresult *row, const char *column);

/* The value under one of the metadata headings in a payment's parsed metadata, or NULL. */
const char *export_metadata_value(const json_t *metadata, const json_t *heading);

/* An export as CSV or JSON Lines on standard output. */

struct export_style {
    bool json;
    bool bom;
};

/* CSV gets a column for each of the source's metadata headings. */
MUST_USE bool export_print(const struct export_source *source, enum export_list list,
                           struct export_style style, int64_t *rows, struct error *error);

/* Adds one cell of users' text, quoted where it needs to be. An apostrophe goes before whatever a
 * spreadsheet could run as a formula, also one that splits the line at semicolons or tabs. */
void export_add_csv_cell(struct buffer *line, const char *text);

/* An export as a workbook for finance: a summary, the payments and what is outstanding. */

/* The columns that the sheets need of the source's filter. */
#define WORKBOOK_EXTRAS (EXPORT_NET | EXPORT_FEES | EXPORT_METADATA)

/* `summary` is that of export_read_summary, from the source's snapshot. */
MUST_USE bool export_fill_workbook(struct spreadsheet *book, const struct export_source *source,
                                   const json_t *summary, int64_t *payments, struct error *error);
