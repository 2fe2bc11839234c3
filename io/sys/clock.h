/* The two clocks. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t clock_read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Never goes back, and counts on while the machine sleeps, as Stripe's key expiry does. */
static inline int64_t clock_steady_ms(void)
{
    return clock_read_ms(CLOCK_BOOTTIME);
}

static inline int64_t clock_unix_ms(void)
{
    return clock_read_ms(CLOCK_REALTIME);
}

static inline void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec duration = {duration_ms / 1000, duration_ms % 1000 * 1000000};
    nanosleep(&duration, NULL);
}
