#include "batching/rate.h"

#include <math.h>

enum {
    WINDOW_MS = 1000
};

/* Enough to make up for a late timer, and too little for Stripe to see a burst. */
static const double BURST_S = 0.1;

void rate_init(struct rate *rate, bool limited)
{
    *rate = (struct rate){.share = limited ? 0 : INFINITY, .ceiling = INFINITY, .tokens = 1};
}

double rate_current(const struct rate *rate)
{
    return fmin(rate->share, rate->ceiling);
}

int64_t rate_ready_at(struct rate *rate, int64_t now_ms)
{
    double per_s = rate_current(rate);
    double elapsed_s = (double)(now_ms - rate->filled_at_ms) / 1000;
    rate->filled_at_ms = now_ms;
    rate->tokens = isinf(per_s) ? 1 : fmin(rate->tokens + elapsed_s * per_s, 1 + per_s * BURST_S);
    if (rate->tokens >= 1)
        return now_ms;
    return now_ms + (int64_t)fmin(ceil((1 - rate->tokens) * 1000 / fmax(per_s, 1e-3)), WINDOW_MS);
}

void rate_spend(struct rate *rate)
{
    rate->tokens -= 1;
}

/* Falls to what Stripe accepted, and climbs back while nothing is refused. A few 429s are locks on
 * single objects, which going slower would not help. */
static void close_window(struct rate *rate, int64_t now_ms)
{
    double length_s = (double)(now_ms - rate->window_start_ms) / 1000;
    double accepted_per_s = (double)(rate->window_answers - rate->window_throttled) / length_s;
    if (rate->window_throttled >= 2 && rate->window_throttled * 10 > rate->window_answers) {
        double floor = isinf(rate_current(rate)) ? 20 : fmax(rate_current(rate) / 2, 1);
        rate->ceiling = fmax(accepted_per_s * 0.95, floor);
    } else if (rate->window_throttled * 20 <= rate->window_answers) {
        rate->ceiling = rate->ceiling * (rate->window_throttled ? 1.02 : 1.1) + 0.5;
    }
    rate->window_answers = 0;
    rate->window_throttled = 0;
}

void rate_note_answer(struct rate *rate, bool throttled, int64_t now_ms)
{
    if (rate->window_answers == 0)
        rate->window_start_ms = now_ms;
    rate->window_answers++;
    rate->window_throttled += throttled;
    if (now_ms - rate->window_start_ms >= WINDOW_MS)
        close_window(rate, now_ms);
}
