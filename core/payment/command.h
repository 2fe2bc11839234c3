/* A payment command. */
#pragma once

#include "core/payment/refusal.h"

enum {
    COMMAND_ID_BYTES_MAX = 255,
    COMMAND_SCOPED_ID_BYTES_MAX = 500, /* what a value of Stripe's metadata holds */
    COMMAND_KEY_BYTES_MAX = 240,       /* leaves room for "-n" */
};

/* One allocation that holds its own strings: release it with free(). Absent fields are NULL. */
struct command {
    const char *id;       /* in the ledger: the order id, or "customer|order" when ids are scoped */
    const char *order_id; /* as given: orderId, else eventId. The Stripe key derives from this */
    const char *event_id;
    const char *customer_id;
    int64_t amount;   /* in Stripe's smallest unit */
    char currency[4]; /* lower case */
    const char *payment_method;
    const char *idempotency_key; /* the producer's own */
    const char *run_id;
    const char *description;
    const char *metadata; /* a compact JSON object of strings */
    const char *options;  /* as stripe_options_read gives them */
};

/* A deep copy, for a command whose strings are borrowed. */
struct command *command_copy(const struct command *command);

/* The command as plain JSON, which command_parse reads back as an equal one. Free the result. */
char *command_to_json(const struct command *command);

/* What makes a command with a known id a duplicate rather than a conflict. */
struct terms {
    const char *customer_id;
    int64_t amount;
    const char *currency;
};

/* True, with the refusal (code "conflict") showing both, when the recorded terms differ.
 * A recorded term that is NULL or 0 is not known and differs from nothing. */
bool command_conflicts(const struct command *command, const struct terms *recorded,
                       struct refusal *refusal);
