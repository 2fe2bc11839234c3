/* The console's pages and actions. routes.c gives each its path. */
#pragma once

#include "io/console/layout.h"

enum {
    ROWS_ON_A_PAGE = 50
};

/* Whether charging goes on, what stands in its way, and its pace. For a status that is not whole,
 * it is all that there is to show. */
MUST_USE bool page_add_state(struct visit *visit, const json_t *status);

/* What a form to resume carries, so that it ends no pause that was made after it. It is of the
 * visit's run, or else of the ledger, and is read before the status. A string, or NULL. */
json_t *page_read_pauses(struct visit *visit);

page_writer page_overview;
page_writer page_run, page_run_workbook, action_pause, action_resume;
page_writer page_search, page_customer, page_payment;
page_writer page_approvals, action_approve;
page_writer page_books, page_books_workbook;

struct route {
    const char *path; /* if it is longer than "/" and ends in one, an id follows */
    page_writer *write;
    enum route_kind {
        ROUTE_PAGE,
        ROUTE_DOWNLOAD,
        ROUTE_DECISION, /* these two are posted */
        ROUTE_APPROVAL,
    } kind;
};

/* NULL for an unknown path. */
const struct route *route_find(const char *path);
