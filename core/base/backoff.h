/* Waits that double. */
#pragma once

#include "core/base/base.h"
#include "core/base/random.h"

static inline int64_t backoff_ms(int64_t first_ms, int doublings, int64_t max_ms)
{
    return min_i64(first_ms << min_i64(doublings, 30), max_ms);
}

/* From half of the wait to all of it, so that what failed together does not return together. */
static inline int64_t backoff_jitter_ms(uint64_t *random, int64_t wait_ms)
{
    return random_between(random, wait_ms / 2, wait_ms);
}
