#include "batching/budget.h"

#include <math.h>

enum {
    /* Shorter times say little of a rate. */
    REPORT_MIN_MS = 50
};

void budgets_init(struct budgets *budgets)
{
    *budgets = (struct budgets){0};
    for (int i = 0; i < BUDGET_COUNT; i++)
        rate_init(&budgets->rates[i], false);
}

void budgets_set(struct budgets *budgets, const struct facts *facts,
                 const double shares[BUDGET_COUNT])
{
    for (int i = 0; i < BUDGET_COUNT; i++) {
        double limit = (double)(i == BUDGET_ACCOUNT ? facts->stripe_rate : facts->endpoint_rate);
        budgets->limits[i] = limit;
        budgets->rates[i].share = limit > 0 ? limit * shares[i] : INFINITY;
    }
}

static int64_t ready_at(struct budgets *budgets, int budget, int64_t now_ms)
{
    int64_t at_ms = rate_ready_at(&budgets->rates[budget], now_ms);
    budgets->waited[budget] |= at_ms > now_ms;
    return at_ms;
}

int64_t budgets_ready_at(struct budgets *budgets, enum call_kind call, int64_t now_ms)
{
    return max_i64(ready_at(budgets, call, now_ms), ready_at(budgets, BUDGET_ACCOUNT, now_ms));
}

void budgets_spend(struct budgets *budgets, enum call_kind call)
{
    const int both[] = {call, BUDGET_ACCOUNT};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        rate_spend(&budgets->rates[both[i]]);
        budgets->spent[both[i]]++;
    }
}

void budgets_note_answer(struct budgets *budgets, enum call_kind call, bool is_throttled,
                         enum stripe_limit limit, int64_t now_ms)
{
    rate_note_answer(&budgets->rates[call], is_throttled && limit == STRIPE_LIMIT_ENDPOINT, now_ms);
    rate_note_answer(&budgets->rates[BUDGET_ACCOUNT], is_throttled && limit == STRIPE_LIMIT_ACCOUNT,
                     now_ms);
}

double budgets_rate(const struct budgets *budgets, enum call_kind call)
{
    return fmin(rate_current(&budgets->rates[call]), rate_current(&budgets->rates[BUDGET_ACCOUNT]));
}

bool budgets_report(struct budgets *budgets, struct beat *beat, int64_t now_ms)
{
    double elapsed_s = (double)max_i64(now_ms - budgets->reported_at_ms, REPORT_MIN_MS) / 1000;
    bool has_waited = false;
    /* Customers are read in bursts, and a share that lapsed between two would delay the charges. */
    budgets->waited[CALL_CUSTOMER] |= budgets->waited[CALL_CHARGE];
    for (int i = 0; i < BUDGET_COUNT; i++) {
        double limit = budgets->limits[i];
        beat->budgets[i] = (struct budget_use){
            .is_limited = limit > 0,
            .waits = budgets->waited[i],
            .used = limit > 0 ? (double)budgets->spent[i] / elapsed_s / limit : 0,
        };
        has_waited |= budgets->waited[i];
        budgets->spent[i] = 0;
        budgets->waited[i] = false;
    }
    budgets->reported_at_ms = now_ms;
    return has_waited;
}
