/* Asks Stripe about a payment's earlier attempts, before it is sent again or declared unpaid. */
#pragma once

#include "io/app/decide/decide.h"

/* Passes when none has moved money, and adds the change to `changes`. For a retry, the card must be
 * allowed and every earlier PaymentIntent is canceled first. Money that contradicts an end state is
 * kept as a mismatch, except that an attempt which the customer completed adds its own change. */
enum check earlier_check(struct decider *decider, const struct stored_payment *payment,
                         struct change change, json_t *changes, struct error *why);
