#include "perf/stub/limits.h"

void limits_init(struct limits *limits)
{
    *limits = (struct limits){.endpoints = g_hash_table_new(NULL, NULL)};
}

static struct usage *usage_of(struct limits *limits, const char *name)
{
    if (!g_hash_table_contains(limits->endpoints, name))
        g_hash_table_insert(limits->endpoints, (void *)name, g_new0(struct usage, 1));
    return g_hash_table_lookup(limits->endpoints, name);
}

static bool is_too_fast(struct usage *usage, json_int_t limit)
{
    if (limit == 0) {
        usage->taken = 0;
        return false;
    }
    double rate = (double)limit;
    int64_t now_us = g_get_monotonic_time();
    double refill = rate * (double)(now_us - usage->updated_us) / G_USEC_PER_SEC;
    usage->taken = MAX(MIN(usage->taken, rate) - refill, 0);
    usage->updated_us = now_us;
    return usage->taken + 1 > rate;
}

static bool is_full(const struct usage *usage, json_int_t limit)
{
    return limit > 0 && usage->running >= limit;
}

const char *limits_enter(struct limits *limits, const struct config *config, const char *name)
{
    struct usage *account = &limits->account;
    struct usage *endpoint = usage_of(limits, name);
    if (is_too_fast(account, config->rate_limit))
        return "global-rate";
    if (is_too_fast(endpoint, config->endpoint_rate_limit))
        return "endpoint-rate";
    if (is_full(account, config->concurrency_limit))
        return "global-concurrency";
    if (is_full(endpoint, config->endpoint_concurrency_limit))
        return "endpoint-concurrency";
    account->taken += config->rate_limit > 0;
    endpoint->taken += config->endpoint_rate_limit > 0;
    account->running++;
    endpoint->running++;
    return NULL;
}

void limits_leave(struct limits *limits, const char *name)
{
    limits->account.running--;
    usage_of(limits, name)->running--;
}
