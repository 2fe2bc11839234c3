/* What Stripe answers, reduced to the fields that decide. No raw body leaves this module: bodies
 * hold secrets and billing details. Every string is valid UTF-8 and "" when absent. */
#pragma once

#include "core/state.h"
#include "core/stripe_request.h"

enum delivery {
    DELIVERY_UNSENT,   /* no byte of the request left */
    DELIVERY_LOST,     /* it may have arrived, and no whole reply came back */
    DELIVERY_ANSWERED, /* a whole reply */
};

/* One HTTP exchange, as the transport saw it. The pointers are borrowed. */
struct stripe_reply {
    enum delivery delivery;
    bool resent;   /* the transport sent it more than once, and this answers only the last */
    int status;    /* HTTP */
    bool replayed; /* Idempotent-Replayed: true */
    const char *request_id; /* Request-Id; may be NULL */
    const char *failure;    /* the transport's words when not answered; may be NULL */
    const char *body;
    size_t body_length;
};

/* A PaymentIntent or a Charge. */
struct stripe_payment {
    char id[256];
    /* SUCCEEDED; DECLINED for canceled, failed, or requires_payment_method with a
     * last_payment_error; PROCESSING for every other status, known or not. */
    enum state state;
    char status[48];
    char reason[64]; /* of a decline: decline_code, else code, else the status */
    char customer_id[256];
    int64_t amount;
    char currency[4];
    int64_t created_s;
    char payment_intent[256]; /* of a Charge that belongs to one */
    char ledger_name[128];    /* metadata[chargeonce_ledger] */
    char payment_id[512];     /* metadata[chargeonce_id] */
    int attempt;              /* metadata[chargeonce_attempt]; 0 when absent */
    char extra[2048];         /* metadata[extra_key], for stripe_page_read */
};

/* Only Stripe's own error object can say that no money moved. */
enum verdict {
    /* Stripe ran the request. */
    VERDICT_OUTCOME, /* a 200 with a payment, a 402, or a replayed refusal: see `state` */
    /* This send moved no money; it says nothing about an earlier one. Never when `resent`. */
    VERDICT_INVALID,   /* a 400, or a 404 with a code, that is not a replay */
    VERDICT_THROTTLED, /* 429, or the code rate_limit or lock_timeout */
    VERDICT_FORBIDDEN, /* 401, 403, a fault of the account, or a URL that Stripe does not know */
    VERDICT_UNSENT,
    /* Money may have moved. */
    VERDICT_UNCLEAR,   /* lost, 5xx, a redirect, a body that is not Stripe's, or anything else */
    VERDICT_BUSY,      /* 409: the key's first request still runs */
    VERDICT_STUCK,     /* a replayed 5xx or other unclear error, which no resend changes */
    VERDICT_KEY_TAKEN, /* idempotency_error: somebody else used the key */
};

struct charge_answer {
    enum verdict verdict;
    enum state state; /* for VERDICT_OUTCOME: succeeded, processing, declined or rejected */
    char stripe_id[256];
    char reason[64];  /* a code, such as "insufficient_funds", "http_500"; "" for a success */
    char detail[320]; /* Stripe's message and advice, never that of a 401 or 403; or `failure` */
};

/* Judges the reply to a POST that creates a payment. */
void stripe_charge_judge(const struct stripe_reply *reply, struct charge_answer *answer);

enum read_verdict {
    READ_OK,
    READ_MISSING,   /* Stripe's own resource_missing */
    READ_THROTTLED, /* as for a charge */
    READ_FORBIDDEN,
    READ_FAILED, /* anything else, a body that is cut or of the wrong shape included */
};

/* Judges the status of a GET. Unless it is READ_OK, the error says what happened. */
enum read_verdict stripe_read_judge(const struct stripe_reply *reply, struct error *error);

/* Each of these judges the status first, and then reads the body. */
enum read_verdict stripe_payment_read(const struct stripe_reply *reply,
                                      struct stripe_payment *payment, struct error *error);

/* The method to charge, "" when there is none: invoice_settings.default_payment_method (not for
 * STRIPE_CHARGES), else default_source. A deleted customer is READ_MISSING. */
enum read_verdict stripe_customer_read(const struct stripe_reply *reply, enum stripe_api api,
                                       char method[256], struct error *error);

struct stripe_page {
    const char *extra_key; /* in: a metadata key to copy into `extra`; may be NULL */
    void (*visit)(void *context, const struct stripe_payment *payment); /* in */
    void *context;                                                      /* in */
    bool has_more;                                                      /* out */
    char last_id[256]; /* out: `starting_after` for the next page */
};

/* Visits a list's payments, newest first. After a failure, discard what was visited. */
enum read_verdict stripe_page_read(const struct stripe_reply *reply, struct stripe_page *page,
                                   struct error *error);
