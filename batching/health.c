#include "batching/health.h"

enum {
    /* A statement usually takes milliseconds. */
    STALLED_AFTER_MS = 3000,
    /* Only a charge ends an outage. When Stripe answers again and no payment has come to try it for
     * so long, there is nothing left to report. */
    UNTRIED_FOR_MS = 60000,
};

void health_note_stripe(struct health *health, enum trouble trouble, int64_t now_ms)
{
    if (health->at_stripe == TROUBLE_NONE)
        health->at_stripe_since_ms = now_ms;
    health->at_stripe = trouble;
    health->down_at_ms = now_ms;
}

void health_note_op_started(struct health *health, const struct ledger_op *op)
{
    if (!health->lanes[op->lane].is_unanswered)
        health->lanes[op->lane].since_ms = op->started_at_ms;
    health->lanes[op->lane].is_waiting = health->lanes[op->lane].is_unanswered = true;
}

void health_note_op_done(struct health *health, const struct ledger_op *op)
{
    health->lanes[op->lane].is_waiting = health->lanes[op->lane].is_unanswered = false;
}

void health_note_ledger_down(struct health *health)
{
    for (int i = 0; i < LANE_COUNT; i++)
        health->lanes[i].is_waiting = false;
}

void health_tell(struct health *health, struct beat *beat, bool is_stripe_down, int64_t now_ms)
{
    if (is_stripe_down)
        health->down_at_ms = now_ms;
    int64_t waited_ms = 0;
    for (int i = 0; i < LANE_COUNT; i++) {
        if (health->lanes[i].is_waiting)
            waited_ms = max_i64(waited_ms, now_ms - health->lanes[i].since_ms);
    }
    if (waited_ms >= STALLED_AFTER_MS) {
        beat->trouble = TROUBLE_DATABASE_STALLED;
        beat->trouble_age_ms = waited_ms;
    } else if (health->at_stripe != TROUBLE_NONE && now_ms - health->down_at_ms < UNTRIED_FOR_MS) {
        beat->trouble = health->at_stripe;
        beat->trouble_age_ms = now_ms - health->at_stripe_since_ms;
    }
}
