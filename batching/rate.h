/* Paces one worker's requests to its share of the rate limit, and below that while Stripe's 429s
 * say that the real limit is lower. */
#pragma once

#include "core/base/base.h"

struct rate {
    double share;   /* requests a second; infinite when unlimited */
    double ceiling; /* learnt from 429s; infinite while there are none */
    double tokens;
    int64_t filled_at_ms;

    int64_t window_start_ms;
    int64_t window_answers;
    int64_t window_throttled;
};

void rate_init(struct rate *rate, bool limited);

/* Requests a second; may be 0 or infinite. */
double rate_current(const struct rate *rate);

/* When the next request may start: `now_ms`, or later. */
int64_t rate_ready_at(struct rate *rate, int64_t now_ms);
void rate_spend(struct rate *rate);

void rate_note_answer(struct rate *rate, bool throttled, int64_t now_ms);
