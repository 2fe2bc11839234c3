#include "core/stripe/cancel.h"

#include <stdlib.h>
#include <string.h>

bool stripe_is_intent(const char *stripe_id)
{
    return strncmp(stripe_id, "pi_", strlen("pi_")) == 0;
}

enum stripe_api stripe_api_of(const char *stripe_id)
{
    /* A refund of anything but a card has the second prefix. */
    if (strncmp(stripe_id, "re_", strlen("re_")) == 0 ||
        strncmp(stripe_id, "pyr_", strlen("pyr_")) == 0)
        return STRIPE_REFUNDS;
    return stripe_is_intent(stripe_id) ? STRIPE_PAYMENT_INTENTS : STRIPE_CHARGES;
}

bool stripe_is_payable(const struct stripe_payment *payment)
{
    return !payment->paid_id[0] && (text_equal(payment->status, "requires_payment_method") ||
                                    text_equal(payment->status, "requires_confirmation") ||
                                    text_equal(payment->status, "requires_action"));
}

char *stripe_cancel_path(const char *intent_id)
{
    char *intent = stripe_payment_path(STRIPE_PAYMENT_INTENTS, intent_id);
    char *path = must_format("%s/cancel", intent);
    free(intent);
    return path;
}
