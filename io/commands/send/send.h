/* Checking a file of payments and publishing it, or only stating what a run must add up to. */
#pragma once

#include "core/files/file_notes.h"
#include "io/commands/billing/stated.h"
#include "io/ledger/db.h"

/* What one run must add up to in one currency. */
struct run_total {
    const char *run_id;
    const char *currency;
    int64_t count;
    int64_t amount;
    bool is_stated; /* by --expect without a file; else it is counted from the run's files */
};

/* The caller fills the first part; the rest starts as 0. */
struct send {
    struct settings *settings;
    const char *path;   /* NULL when a run's totals are only stated */
    const char *run;    /* may be NULL */
    const char *reason; /* may be NULL */
    struct stated stated;
    bool may_ask;
    void (*tell_bad_row)(const struct error *problem);
    /* Called when the file has passed its checks, before anything is recorded or published. */
    bool (*agrees)(const struct send *send, struct error *error);
    /* Called between the recording and the publishing. May be NULL. */
    bool (*prepare)(const struct send *send, struct error *error);

    struct totals payments; /* each id once */
    struct digest digest;   /* of those */
    bool is_in_doubt;
    int64_t rows;
    int64_t bad_rows;
    int64_t repeats;
    bool needs_approval;
    int64_t known;
    int64_t in_other_runs;
    struct file_notes notes;      /* the caller accepts doubts here */
    struct run_total *run_totals; /* of each run that it named, with what was sent before */
    size_t run_total_count;
    PGresult *run_total_rows; /* holds their strings */
};

/* Publishes nothing if a row is bad, or the file differs from what is stated or is in doubt. */
MUST_USE bool send_perform(struct send *send, struct error *error);
void send_free(struct send *send);
