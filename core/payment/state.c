#include "core/payment/state.h"

#include <string.h>

#define TO(state) STATE_BIT(STATE_##state)
#define OUTCOMES (TO(PROCESSING) | TO(SUCCEEDED) | TO(DECLINED) | TO(REJECTED))
/* A new attempt, `close`, or the customer completes a PaymentIntent that failed. */
#define AFTER_FAILURE (TO(QUEUED) | TO(HELD) | TO(CANCELED) | TO(SUCCEEDED))

static const struct {
    const char *name;
    unsigned next;
} states[STATE_COUNT] = {
    [STATE_HELD] = {"held", TO(QUEUED) | TO(CANCELED)},
    /* Rejected without a send: the customer is gone or has no payment method. */
    [STATE_QUEUED] = {"queued", TO(SENDING) | TO(HELD) | TO(CANCELED) | TO(REJECTED)},
    [STATE_SENDING] = {"sending", OUTCOMES | TO(UNKNOWN) | TO(QUEUED) | TO(HELD)},
    [STATE_UNKNOWN] = {"unknown", OUTCOMES},
    /* Rejected by a person, when Stripe has lost it. */
    [STATE_PROCESSING] = {"processing", TO(SUCCEEDED) | TO(DECLINED) | TO(REJECTED)},
    [STATE_SUCCEEDED] = {"succeeded", 0},
    [STATE_DECLINED] = {"declined", AFTER_FAILURE},
    [STATE_REJECTED] = {"rejected", AFTER_FAILURE},
    [STATE_CANCELED] = {"canceled", 0},
    [STATE_IMPORTED] = {"imported", 0},
};

const char *state_name(enum state state)
{
    return states[state].name;
}

bool state_parse(const char *name, enum state *state)
{
    for (int i = 0; i < STATE_COUNT; i++) {
        if (strcmp(name, states[i].name) == 0) {
            *state = (enum state)i;
            return true;
        }
    }
    return false;
}

bool state_may_move(enum state from, enum state to)
{
    return from == to || (states[from].next & STATE_BIT(to)) != 0;
}

bool state_is_open(enum state state)
{
    return state <= STATE_PROCESSING;
}
