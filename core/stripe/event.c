#include "core/stripe/event.h"

#include "core/base/buffer.h"

static const struct {
    const char *name;
    enum cue_kind cue;
} types[] = {
    {"customer.updated", CUE_DEFAULT_CARD},
    {"payment_intent.succeeded", CUE_INTENT},
    {"payment_intent.payment_failed", CUE_INTENT},
    {"payment_intent.canceled", CUE_INTENT},
    {"charge.succeeded", CUE_CHARGE},
    {"charge.failed", CUE_CHARGE},
    {"refund.created", CUE_REFUND},
    {"refund.updated", CUE_REFUND},
    {"refund.failed", CUE_REFUND},
    {"charge.refund.updated", CUE_REFUND},
    {"charge.refunded", CUE_REFUNDS_OF_CHARGE},
    {"charge.dispute.created", CUE_DISPUTE},
    {"charge.dispute.updated", CUE_DISPUTE},
    {"charge.dispute.closed", CUE_DISPUTE},
    {"charge.dispute.funds_withdrawn", CUE_DISPUTE},
    {"charge.dispute.funds_reinstated", CUE_DISPUTE},
};
_Static_assert(COUNT_OF(types) <= 20, "Stripe filters by no more types");

char *stripe_event_filter(bool with_charges)
{
    struct buffer filter = {0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (with_charges || types[i].cue != CUE_CHARGE)
            buffer_format(&filter, "&types%%5B%%5D=%s", types[i].name);
    }
    return buffer_take(&filter);
}

static bool concerns_us(enum cue_kind cue, const struct stripe_event *event,
                        const char *ledger_name)
{
    const struct stripe_payment *object = &event->object;
    if (cue == CUE_INTENT || cue == CUE_CHARGE)
        return stripe_is_ours(object, ledger_name) && !object->payment_intent[0];
    return cue != CUE_DEFAULT_CARD || event->changes_default_card;
}

enum cue_kind stripe_event_cue(const struct stripe_event *event, const char *ledger_name)
{
    for (size_t i = 0; i < COUNT_OF(types) && event->object.id[0]; i++) {
        if (text_equal(event->type, types[i].name) && concerns_us(types[i].cue, event, ledger_name))
            return types[i].cue;
    }
    return CUE_NONE;
}
