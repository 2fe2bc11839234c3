#include <criterion/criterion.h>

#include "perf/loadtest/bottleneck.h"

Test(bottleneck, names_the_stage_that_is_near_its_ceiling)
{
    const struct {
        const char *stage;
        struct plan plan;
        struct pace pace;
    } cases[] = {
        {"unclear",
         {.stripe_rate = 200, .stub_limit = 200, .stub_latency_ms = 100},
         {.seconds = 10}},
        {"unclear", {.stripe_rate = 100}, {.seconds = 0.1}},
        {"arrivals", {.stripe_rate = 100}, {.seconds = 10, .arrival_seconds = 10}},
        {"stripe_rate", {.stripe_rate = 100}, {.seconds = 10, .arrival_seconds = 5}},
        {"stub_limit",
         {.stripe_rate = 100, .stub_limit = 90},
         {.seconds = 10, .rate_limited = 100}},
        {"stub_endpoint_limit",
         {.stripe_endpoint_rate = 70, .stub_endpoint_limit = 60},
         {.seconds = 10, .creates = 700, .attempts = 600, .rate_limited = 100}},
        {"stripe_endpoint_rate",
         {.stripe_rate = 400, .stripe_endpoint_rate = 60, .stub_endpoint_limit = 60},
         {.seconds = 10, .creates = 600, .attempts = 600}},
        {"concurrency", {.stub_latency_ms = 600}, {.seconds = 10}},
        {"customer", {.stub_latency_ms = 100}, {.seconds = 10, .busiest_customer_payments = 95}},
        {"customer", {0}, {.seconds = 8, .busiest_customer_payments = 10000, .machine_busy = 1}},
        {"customer",
         {.stripe_rate = 120, .stub_latency_ms = 100},
         {.seconds = 10, .busiest_customer_payments = 95}},
        {"stripe_rate",
         {.stripe_rate = 102, .stub_latency_ms = 100},
         {.seconds = 10, .busiest_customer_payments = 85}},
        {"workers", {0}, {.seconds = 10, .worker_cpu_s = 9, .machine_busy = 1}},
        {"stub", {0}, {.seconds = 10, .stub_cpu_s = 9}},
        {"machine", {0}, {.seconds = 10, .machine_busy = 0.95, .active_statements = 2}},
        {"postgresql", {.workers = 2}, {.seconds = 10, .active_statements = 2}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pace pace = cases[i].pace;
        pace.requests = 1000;
        pace.concurrency = 64;
        cr_expect_str_eq(bottleneck_find(&cases[i].plan, &pace).stage, cases[i].stage, "case %zu",
                         i);
    }
}
