/* Stripe's events. One is only a cue to read its object: it may be old, and its copy of the object
 * is in the account's own API version. */
#pragma once

#include "core/stripe/reply.h"

/* What there is to read. Refunds and disputes come after the payments that they belong to. */
enum cue_kind {
    CUE_DEFAULT_CARD, /* of a customer */
    CUE_INTENT,
    CUE_CHARGE, /* that belongs to no PaymentIntent */
    CUE_REFUND,
    CUE_DISPUTE,
    CUE_REFUNDS_OF_CHARGE,
    CUE_NONE,
};

struct stripe_event {
    char id[256];
    char type[64];
    int64_t created_s;
    bool changes_default_card;
    /* As far as the object, of whatever kind, has a payment's fields. The state is not set. */
    struct stripe_payment object;
    char charge_id[256]; /* of a refund or a dispute */
};

/* The filter of a listing of the events that can be cues. Every PaymentIntent repeats its events as
 * a Charge, so the outcomes of those are left out unless asked for. Free the result. */
char *stripe_event_filter(bool with_charges);

/* CUE_NONE for an outcome that does not bear the ledger's name, too. */
enum cue_kind stripe_event_cue(const struct stripe_event *event, const char *ledger_name);
