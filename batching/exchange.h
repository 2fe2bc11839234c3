/* A slot's call as a request to Stripe, and Stripe's reply as an answer. */
#pragma once

#include "batching/pipeline.h"
#include "batching/slot.h"

/* Fills slot->call. */
void exchange_request(struct slot *slot, const struct pipeline_config *config);

/* The error says why a read failed. */
void exchange_answer(struct slot *slot, const struct pipeline_config *config,
                     const struct stripe_reply *reply, struct answer *answer, struct error *error);
