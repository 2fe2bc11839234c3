/* How a status is laid out, in the terminal and on a page. Both only read the document. */
#pragma once

#include "io/commands/report/status.h"
#include "io/commands/report/status_reader.h"

/* The line that goes with document_title. Free it. */
char *status_subtitle(const json_t *status);

/* The tables of a status, in the order in which they are shown. */
enum status_section {
    SECTION_STATES,
    SECTION_MONEY,
    SECTION_BOOKS,
    SECTION_REASONS,
    SECTION_MESSAGES,
    SECTION_COLLECTION,
    SECTION_DISPUTES,
    SECTION_REFUNDS,
    SECTION_FAILED_REFUNDS,
    SECTION_OVERDRAWN,
    SECTION_UNREFUNDED,
    SECTION_COUNT,
};

/* Its first row is the heading, and a table without other rows is not shown. Free it. */
struct table status_table(const json_t *status, enum status_section section);

/* Pairs of a label and a value, with no heading. A page leaves out the records that were skipped.
 * Free it. */
struct table status_activity_table(const json_t *status, bool for_page);

/* What to call the payments that a run lacks, which depends on whether Kafka holds any. */
const char *status_missing_label(const json_t *status);

/* The first line: whether charging is going on. */
void status_explain_charging(const json_t *status, struct status_reader reader);

/* The verdict, then each thing that stands in the way and what to do about it. */
void status_explain(const json_t *status, struct status_reader reader);

void status_print(const json_t *status);

/* Parts of a page: the sentences above, and one section. Payments are links after the prefix,
 * unless that is NULL. */
void status_add_notices(struct buffer *page, const json_t *status);
void status_add_section(struct buffer *page, const json_t *status, enum status_section section,
                        const char *prefix);

/* For these two the status must have been read for a page. */
void status_add_figures(struct buffer *page, const json_t *status, const char *prefix);
MUST_USE bool status_write_page(const json_t *status, const char *path, struct error *error);
