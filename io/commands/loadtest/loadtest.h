/* What `demo` and `loadtest` share with the program that carries them out, perf/loadtest. */
#pragma once

#include "core/settings/settings.h"

#define LOADTEST_PROGRAM "chargeonce-loadtest"

/* What a trial is to do. Borrows its strings. */
struct plan {
    const char *file; /* of payments, in place of generated ones; may be NULL */
    int64_t count;
    int64_t duplicates_percent;
    int64_t declines_percent;
    int64_t debits_percent;
    int64_t default_cards_percent;
    int64_t customers; /* 0: one for each payment */
    int64_t skew_percent;
    int64_t large_customer; /* how many of the first commands are one customer's */
    struct text_list currencies;
    int64_t seed;
    int64_t arrival_rate; /* commands a second; 0 is a backlog */

    int64_t workers;
    int64_t partitions; /* at least */
    int64_t stripe_rate;
    int64_t stripe_endpoint_rate;
    bool kill;
    int64_t patience_ms;

    int64_t stub_latency_ms;
    int64_t stub_spread_ms;
    int64_t stub_limit;
    int64_t stub_endpoint_limit;
    const char *stub_faults;
    bool tls;

    /* NULL for an embedded service. */
    const char *brokers;
    const char *database;
};

struct loadtest_options {
    struct plan plan;
    const char *stripe_url;
    bool json;
    const char *html;
};

struct demo_options {
    bool console;
    const char *columns;
};
