/* The account's payments and customers. Nothing is ever removed, so pointers stay valid. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define STRIPE_ID_SIZE sizeof "pi_000000000000000000000001"
#define AMOUNT_MAX INT64_C(999999999999)
#define DEFAULT_METHOD "pm_card_visa"
#define DEFAULT_SOURCE "card_visa"

enum endpoint {
    ENDPOINT_INTENTS,
    ENDPOINT_CHARGES,
    ENDPOINT_COUNT,
};

enum payment_state {
    PAYMENT_SUCCEEDED,
    PAYMENT_DECLINED,
    PAYMENT_PROCESSING,
    PAYMENT_UNCONFIRMED,
    PAYMENT_CANCELED,
};

enum customer_state {
    CUSTOMER_DEFAULT,
    CUSTOMER_NO_METHOD,
    CUSTOMER_SOURCE_ONLY,
    CUSTOMER_DELETED,
    CUSTOMER_MISSING,
};

/* Payments by creation time. Backdated ones put off the sorting until the next list. */
struct timeline {
    GPtrArray *payments;
    bool unsorted;
};

struct customer {
    struct timeline timeline;
    enum customer_state state;
    uint32_t creates_in_flight;
    const char *method;
    char id[];
};

/* A NULL member stands for the usual code. */
struct decline {
    const char *code;
    const char *decline_code;
    const char *advice_code;
};

/* Bodies are rendered from this on demand: it is a tenth of their size. */
struct payment {
    int64_t amount;
    int64_t created;
    struct customer *customer; /* may be NULL, as may the pointers below but `metadata` */
    struct tally *tally;
    const char *method;
    const char *description;
    const char *metadata; /* a JSON object */
    const char *key;
    const char *processing_status;
    const struct decline *decline;
    uint32_t serial;
    enum payment_state state;
    enum endpoint endpoint;
    char currency[4];
    bool livemode;
    bool inserted;
    bool has_no_charge; /* a PaymentIntent that was never confirmed */
};

struct store {
    GPtrArray *payments; /* by serial, from 1 */
    struct timeline timelines[ENDPOINT_COUNT];
    GHashTable *customers;
    GStringChunk *text;
};

struct list_query {
    enum endpoint endpoint;
    struct customer *customer;   /* NULL for the whole account */
    const struct payment *after; /* NULL for the first page */
    int64_t created_min;
    int64_t created_max;
};

void store_init(struct store *store);

/* Creates the customer on first mention. */
struct customer *store_customer(struct store *store, const char *id);

/* The customer as it reads, which for one never mentioned is the default. Creates nothing. */
struct customer *store_peek_customer(const struct store *store, const char *id);

/* A copy that lasts, shared among equal texts. NULL gives NULL. */
const char *store_intern(struct store *store, const char *text);

/* Keeps a copy of `draft` under the next serial number. Its strings must last. */
struct payment *store_add(struct store *store, const struct payment *draft);

/* The payment that `endpoint` shows under this id, or NULL. */
struct payment *store_find(const struct store *store, enum endpoint endpoint, const char *id);

/* Fills `page` with up to `capacity` payments, newest first. Returns how many. */
size_t store_list(struct store *store, const struct list_query *query, const struct payment **page,
                  size_t capacity);

/* Writes the id that `endpoint` shows for the payment, and returns it. */
const char *payment_stripe_id(const struct payment *payment, enum endpoint endpoint,
                              char id[STRIPE_ID_SIZE]);

/* Whether it is a PaymentIntent that waits for its customer, who can pay it until it is canceled.
 */
bool payment_is_payable(const struct payment *payment);

/* False unless `text` is three letters. */
bool payment_set_currency(struct payment *payment, const char *text);
