/* What keeps a worker from charging and since when, for its heartbeat to publish. */
#pragma once

#include "batching/ledger_op.h"

/* Starts as {0}. */
struct health {
    enum trouble at_stripe;
    int64_t at_stripe_since_ms;
    int64_t down_at_ms; /* when the breaker was last seen open */
    struct {
        bool is_waiting;
        bool is_unanswered; /* also by an earlier connection */
        int64_t since_ms;
    } lanes[LANE_COUNT];
};

/* An outage begins, shows another cause, or ends with TROUBLE_NONE. */
void health_note_stripe(struct health *health, enum trouble trouble, int64_t now_ms);

void health_note_op_started(struct health *health, const struct ledger_op *op);
void health_note_op_done(struct health *health, const struct ledger_op *op);
void health_note_ledger_down(struct health *health);

/* Fills in the trouble of a heartbeat that is about to start. */
void health_tell(struct health *health, struct beat *beat, bool is_stripe_down, int64_t now_ms);
