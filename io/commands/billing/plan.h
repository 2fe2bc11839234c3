/* A plan: what a file or the backlog would charge. plan_read makes the whole document; the
 * text, the JSON and the page only render it. */
#pragma once

#include "core/payment/policy.h"
#include "io/commands/billing/comparison.h"
#include "io/commands/billing/forecast.h"
#include "io/commands/billing/stated.h"
#include "io/kafka/scan.h"
#include "io/kafka/topic_reader.h"

enum latency_source {
    LATENCY_GIVEN,
    LATENCY_MEASURED, /* by this ledger's workers */
    LATENCY_ASSUMED,
};

/* The caller fills the first part; the rest starts as 0. */
struct plan {
    const struct settings *settings;
    const char *path;         /* NULL for the backlog */
    const char *run;          /* may be NULL */
    struct stated stated;     /* by --expect */
    size_t top;               /* the length of each list */
    int64_t given_latency_ms; /* 0: what the workers have measured, or else a guess */
    bool has_page;
    const char *given_previous; /* the run to compare with; may be NULL */

    int64_t made_ms; /* Unix time */
    bool has_ledger;
    struct policy policy; /* in force */
    struct forecast forecast;
    struct file_notes notes;
    struct topic_reader backlog;
    struct hidden hidden;
    enum latency_source latency_source;
    int64_t duration_ms; /* negative when there is neither a rate nor a known latency to go by */
    enum pace_limit duration_limit;
    bool is_as_stated; /* also when nothing is stated */
    struct error difference;
    struct comparison comparison; /* with has_page */
};

/* Changes nothing, and creates no ledger where there is none. Call plan_free either way. */
MUST_USE bool plan_read(struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

bool plan_has_bad_commands(const struct plan *plan);
bool plan_is_in_doubt(const struct plan *plan);
bool plan_holds_any(const struct plan *plan);

/* In plan_view.c. The text and the JSON go to standard output. */
void plan_print_text(const struct plan *plan);
void plan_print_json(const struct plan *plan);
MUST_USE bool plan_write_page(const struct plan *plan, const char *path, struct error *error);
