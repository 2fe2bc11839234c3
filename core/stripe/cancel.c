#include "core/stripe/cancel.h"

#include <stdlib.h>
#include <string.h>

bool stripe_is_intent(const char *stripe_id)
{
    return strncmp(stripe_id, "pi_", strlen("pi_")) == 0;
}

bool stripe_is_payable(const struct stripe_payment *payment)
{
    return text_equal(payment->status, "requires_payment_method") ||
           text_equal(payment->status, "requires_confirmation") ||
           text_equal(payment->status, "requires_action");
}

char *stripe_cancel_path(const char *intent_id)
{
    char *intent = stripe_payment_path(STRIPE_PAYMENT_INTENTS, intent_id);
    char *path = must_format("%s/cancel", intent);
    free(intent);
    return path;
}
