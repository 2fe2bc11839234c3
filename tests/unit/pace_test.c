#include "core/payment/pace.h"

#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <stdio.h>

Test(pace, the_tightest_limit_decides)
{
    /* 10,000 payments at 500 ms a call, of which 6,000 read their customer. */
    static const struct {
        const char *name;
        int64_t stripe_rate, endpoint_rate, concurrency;
        int busy_from, busy_count;
        int64_t duration_ms;
        enum pace_limit limit;
    } cases[] = {
        {"reads share the account's rate", 100, 0, 1024, 0, 0, 160000, PACE_ACCOUNT_RATE},
        {"reads have an endpoint of their own", 400, 100, 1024, 0, 0, 100000, PACE_ENDPOINT_RATE},
        {"too few calls at once", 400, 100, 32, 0, 0, 250000, PACE_CONCURRENCY},
        {"a short line", 400, 100, 1024, 0, 100, 100000, PACE_ENDPOINT_RATE},
        {"a long line", 400, 100, 1024, 0, 501, 250010, PACE_CUSTOMER},
        {"a line that starts late", 400, 100, 1024, 9899, 101, 149000, PACE_CUSTOMER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pace pace = {cases[i].stripe_rate, cases[i].endpoint_rate, cases[i].concurrency,
                            .latency_ms = 500};
        for (int n = 0; n < 10000; n++) {
            char customer[20];
            bool is_busy = n >= cases[i].busy_from && n < cases[i].busy_from + cases[i].busy_count;
            snprintf(customer, sizeof customer, "cus_%d", is_busy ? -1 : n);
            pace_add(&pace, customer, n % 5 < 3);
        }
        enum pace_limit limit;
        cr_expect(epsilon_eq(dbl, (double)pace_duration_ms(&pace, &limit),
                             (double)cases[i].duration_ms, 20),
                  "%s", cases[i].name);
        cr_expect(eq(int, limit, cases[i].limit), "%s", cases[i].name);
        pace_free(&pace);
    }
}
