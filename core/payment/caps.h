/* Limits on the money that may leave without an operator's release. */
#pragma once

#include "core/payment/command.h"

/* In the order in which a payment is checked against them. */
enum cap {
    CAP_CHARGE,
    CAP_CUSTOMER_DAY,
    CAP_RUN,
    CAP_DAY,
    CAP_REFUND_DAY, /* the only one for refunds, and only for them */
};
enum {
    CAP_COUNT = CAP_REFUND_DAY + 1,
    CAP_CURRENCIES_MAX = 200
};
#define CAP_NONE INT64_MAX

/* Starts as {0}. Holds no pointer, so there is nothing to free. */
struct caps {
    size_t count; /* 0: no cap is set */
    struct currency_caps {
        char currency[4];
        int64_t limits[CAP_COUNT];        /* in Stripe's smallest unit, or CAP_NONE */
    } currencies[2 * CAP_CURRENCIES_MAX]; /* room for caps_lower */
};

/* The reason given to a payment that the cap holds: "cap_charge", "cap_customer_day" and so on. */
const char *cap_name(enum cap cap);
const char *cap_words(enum cap cap); /* for somebody who has no terminal */

/* Adds a limit written as "usd=500.00". A limit of 0 holds everything. */
MUST_USE bool caps_add(struct caps *caps, enum cap cap, const char *item, struct error *error);

/* Lowers each limit to the other's, where that is lower. Both were filled by caps_add. */
void caps_lower(struct caps *caps, const struct caps *other);

/* A total may reach the limit and not pass it. A currency that the cap does not name has CAP_NONE.
 */
int64_t caps_limit(const struct caps *caps, enum cap cap, const char *currency);

/* Whose total the cap limits: the customer, the run, or "" for the whole day. NULL when it adds
 * nothing up for this payment. */
const char *cap_subject(enum cap cap, const struct command *command);

/* The name of the first cap that the payment would pass, or NULL. `used` has the totals so far, and
 * `waived` the bit 1 << cap of each that it is released from. This is `plan`'s forecast, which
 * needs no ledger. What holds a payment is chargeonce.spend_caps, and the differential test
 * compares the two. */
const char *caps_first_passed(const struct caps *caps, const struct command *command,
                              const int64_t used[CAP_COUNT], unsigned waived);

/* {"usd": {"cap_run": 50000}}, as the ledger reads it. Free the result. */
char *caps_to_json(const struct caps *caps);
