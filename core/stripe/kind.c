#include "core/stripe/kind.h"

#include "core/stripe/match.h"

static const char *customer_of(const struct command *command)
{
    return command->customer_id;
}

static struct stripe_listing list_customer(enum stripe_api api, const struct command *command,
                                           int64_t first_sent_unix_ms)
{
    return (struct stripe_listing){
        .api = api,
        .customer_id = command->customer_id,
        .created_from_s = max_i64(first_sent_unix_ms / 1000 - STRIPE_MATCH_MARGIN_S, 0),
    };
}

static enum state meaning(const char *status, bool has_last_error)
{
    if (text_equal(status, "canceled") || text_equal(status, "failed") ||
        (text_equal(status, "requires_payment_method") && has_last_error))
        return STATE_DECLINED;
    return text_equal(status, "succeeded") ? STATE_SUCCEEDED : STATE_PROCESSING;
}

/* Every one, whatever its age: together they say how much is left. */
static struct stripe_listing list_refunds(enum stripe_api api, const struct command *refund,
                                          int64_t first_sent_unix_ms)
{
    (void)first_sent_unix_ms;
    return (struct stripe_listing){.api = api, .paid_id = refund->paid_id};
}

static const struct stripe_kind kinds[] = {
    {STRIPE_PAYMENT_INTENTS, "payment_intents", "/v1/payment_intents", "payment_intent",
     stripe_charge_body, key_derive, stripe_charge_judge, customer_of, list_customer, meaning},
    {STRIPE_CHARGES, "charges", "/v1/charges", "charge", stripe_charge_body, key_derive,
     stripe_charge_judge, customer_of, list_customer, meaning},
    {STRIPE_REFUNDS, "refunds", "/v1/refunds", "refund", stripe_refund_body, NULL,
     stripe_refund_judge, customer_of, list_refunds, meaning},
};

const struct stripe_kind *stripe_kind(enum stripe_api api)
{
    INVARIANT(kinds[api].api == api);
    return &kinds[api];
}

const struct stripe_kind *stripe_kind_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(kinds[i].name, name))
            return &kinds[i];
    }
    return NULL;
}

const struct stripe_kind *stripe_kind_of_object(const char *object)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(kinds[i].object, object))
            return &kinds[i];
    }
    return NULL;
}
