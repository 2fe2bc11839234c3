/* A PaymentIntent that failed can still be paid by its customer, until it is canceled. */
#pragma once

#include "core/stripe/reply.h"

/* Otherwise it is a Charge. */
bool stripe_is_intent(const char *stripe_id);
enum stripe_api stripe_api_of(const char *stripe_id);

/* Whether it waits for its customer. A status that is not known counts as processing instead. */
bool stripe_is_payable(const struct stripe_payment *payment);

/* For a POST without a body. Free the result. */
char *stripe_cancel_path(const char *intent_id);
