#include "perf/stub/store.h"

#include <inttypes.h>

static const char *const id_prefixes[ENDPOINT_COUNT] = {"pi_", "ch_"};

void store_init(struct store *store)
{
    *store = (struct store){
        .payments = g_ptr_array_new(),
        .customers = g_hash_table_new(g_str_hash, g_str_equal),
        .text = g_string_chunk_new((size_t)1 << 20),
    };
}

struct customer *store_customer(struct store *store, const char *id)
{
    struct customer *customer = g_hash_table_lookup(store->customers, id);
    if (!customer) {
        size_t size = strlen(id) + 1;
        customer = g_malloc0(sizeof *customer + size);
        customer->method = DEFAULT_METHOD;
        g_strlcpy(customer->id, id, size);
        g_hash_table_insert(store->customers, customer->id, customer);
    }
    return customer;
}

struct customer *store_peek_customer(const struct store *store, const char *id)
{
    static struct customer unmentioned = {.method = DEFAULT_METHOD};
    struct customer *customer = g_hash_table_lookup(store->customers, id);
    return customer ? customer : &unmentioned;
}

const char *store_intern(struct store *store, const char *text)
{
    return text ? g_string_chunk_insert_const(store->text, text) : NULL;
}

static int compare_age(const struct payment *a, const struct payment *b)
{
    if (a->created != b->created)
        return a->created < b->created ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static int compare_slots(const void *left, const void *right)
{
    return compare_age(*(struct payment *const *)left, *(struct payment *const *)right);
}

static void timeline_add(struct timeline *timeline, struct payment *payment)
{
    if (!timeline->payments)
        timeline->payments = g_ptr_array_new();
    else if (compare_age(payment, timeline->payments->pdata[timeline->payments->len - 1]) < 0)
        timeline->unsorted = true;
    g_ptr_array_add(timeline->payments, payment);
}

/* Every confirmed PaymentIntent has a Charge; a legacy Charge has no PaymentIntent. */
static bool shows_at(const struct payment *payment, enum endpoint endpoint)
{
    return endpoint == ENDPOINT_CHARGES ? !payment->has_no_charge
                                        : payment->endpoint == ENDPOINT_INTENTS;
}

struct payment *store_add(struct store *store, const struct payment *draft)
{
    struct payment *payment = g_memdup2(draft, sizeof *draft);
    g_ptr_array_add(store->payments, payment);
    payment->serial = store->payments->len;
    for (enum endpoint endpoint = 0; endpoint < ENDPOINT_COUNT; endpoint++) {
        if (shows_at(payment, endpoint))
            timeline_add(&store->timelines[endpoint], payment);
    }
    if (payment->customer)
        timeline_add(&payment->customer->timeline, payment);
    return payment;
}

struct payment *store_find(const struct store *store, enum endpoint endpoint, const char *id)
{
    const char *prefix = id_prefixes[endpoint];
    guint64 serial = 0;
    if (store->payments->len == 0 || strlen(id) != STRIPE_ID_SIZE - 1 ||
        !g_str_has_prefix(id, prefix) ||
        !g_ascii_string_to_unsigned(id + strlen(prefix), 10, 1, store->payments->len, &serial,
                                    NULL))
        return NULL;
    struct payment *payment = store->payments->pdata[serial - 1];
    return shows_at(payment, endpoint) ? payment : NULL;
}

/* How many payments of a sorted timeline are old enough for the query's page. */
static size_t count_old_enough(const GPtrArray *payments, const struct list_query *query)
{
    size_t low = 0;
    size_t high = payments->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct payment *payment = payments->pdata[middle];
        if (payment->created <= query->created_max &&
            (!query->after || compare_age(payment, query->after) < 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t store_list(struct store *store, const struct list_query *query, const struct payment **page,
                  size_t capacity)
{
    struct timeline *timeline =
        query->customer ? &query->customer->timeline : &store->timelines[query->endpoint];
    if (!timeline->payments)
        return 0;
    if (timeline->unsorted)
        g_ptr_array_sort(timeline->payments, compare_slots);
    timeline->unsorted = false;

    size_t count = 0;
    for (size_t i = count_old_enough(timeline->payments, query); i > 0 && count < capacity; i--) {
        const struct payment *payment = timeline->payments->pdata[i - 1];
        if (payment->created < query->created_min)
            break;
        if (shows_at(payment, query->endpoint))
            page[count++] = payment;
    }
    return count;
}

const char *payment_stripe_id(const struct payment *payment, enum endpoint endpoint,
                              char id[STRIPE_ID_SIZE])
{
    g_snprintf(id, STRIPE_ID_SIZE, "%s%024" PRIu32, id_prefixes[endpoint], payment->serial);
    return id;
}

bool payment_is_payable(const struct payment *payment)
{
    return payment->endpoint == ENDPOINT_INTENTS &&
           (payment->state == PAYMENT_DECLINED || payment->state == PAYMENT_UNCONFIRMED ||
            (payment->state == PAYMENT_PROCESSING &&
             g_strcmp0(payment->processing_status, "requires_action") == 0));
}

bool payment_set_currency(struct payment *payment, const char *text)
{
    for (size_t i = 0; i < 3; i++) {
        if (!g_ascii_isalpha(text[i]))
            return false;
        payment->currency[i] = g_ascii_tolower(text[i]);
    }
    return text[3] == '\0';
}
