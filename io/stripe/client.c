#include "io/stripe/client.h"

#include <jansson.h>
#include <stdlib.h>

#include "core/base/backoff.h"
#include "core/settings/policy_text.h"
#include "core/stripe/cancel.h"
#include "core/stripe/pager.h"
#include "io/sys/clock.h"

enum {
    FAILURES_MAX = 4,
    THROTTLES_MAX = 8,
    BACKOFF_FIRST_MS = 100,
    BACKOFF_LONGEST_MS = 4000,
};

struct stripe_client {
    struct stripe_access access;
    CURL *handle;
    struct curl_slist *headers;
    struct buffer body;
    char failure[CURL_ERROR_SIZE];
    double rate;
    double next_turn_ms;
    uint64_t random;
};

struct stripe_client *stripe_client_create(const struct settings *settings, struct error *error)
{
    struct stripe_access access;
    if (!stripe_access_load(&access, settings, error))
        return NULL;
    struct stripe_client *client = must_alloc(1, sizeof *client);
    client->access = access;
    struct policy own = policy_of_settings(settings);
    client->rate = (double)policy_pace(&own);
    client->random = (uint64_t)clock_unix_ms();
    client->headers = curl_slist_append(NULL, access.authorization);
    client->headers = curl_slist_append(client->headers, "Stripe-Version: " STRIPE_API_VERSION);
    client->handle = stripe_access_handle(&client->access, &client->body);
    curl_easy_setopt(client->handle, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(client->handle, CURLOPT_ERRORBUFFER, client->failure);
    return client;
}

void stripe_client_destroy(struct stripe_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->handle);
    curl_slist_free_all(client->headers);
    buffer_free(&client->body);
    stripe_access_free(&client->access);
    free(client);
}

void stripe_client_set_rate(struct stripe_client *client, double rate)
{
    client->rate = rate;
}

static void wait_for_turn(struct stripe_client *client)
{
    if (client->rate <= 0)
        return;
    double now_ms = (double)clock_steady_ms();
    if (client->next_turn_ms > now_ms)
        clock_sleep_ms((int64_t)(client->next_turn_ms - now_ms));
    else
        client->next_turn_ms = now_ms;
    client->next_turn_ms += 1000 / client->rate;
}

/* libcurl would go on using an HTTP/2 connection that has died in silence. */
static void drop_connections(struct stripe_client *client)
{
    CURL *fresh = curl_easy_duphandle(client->handle);
    INVARIANT(fresh);
    curl_easy_cleanup(client->handle);
    client->handle = fresh;
}

static struct stripe_reply exchange(struct stripe_client *client)
{
    wait_for_turn(client);
    buffer_clear(&client->body);
    CURLcode code = curl_easy_perform(client->handle);
    if (code != CURLE_OK) {
        long sent = 0;
        curl_easy_getinfo(client->handle, CURLINFO_REQUEST_SIZE, &sent);
        if (code == CURLE_OPERATION_TIMEDOUT)
            drop_connections(client);
        return (struct stripe_reply){
            .delivery = sent > 0 ? DELIVERY_LOST : DELIVERY_UNSENT,
            .failure = *client->failure ? client->failure : curl_easy_strerror(code),
            .body = "",
        };
    }
    long status = 0;
    curl_easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
    return (struct stripe_reply){
        .delivery = DELIVERY_ANSWERED,
        .status = (int)status,
        .body = client->body.length > 0 ? client->body.data : "",
        .body_length = client->body.length,
    };
}

static struct stripe_reply perform(struct stripe_client *client, const char *path)
{
    char *url = must_format("%s%s", client->access.url, path);
    curl_easy_setopt(client->handle, CURLOPT_URL, url);
    free(url);
    int64_t started_ms = clock_steady_ms();
    for (int tries = 1;; tries++) {
        struct stripe_reply reply = exchange(client);
        struct error ignored;
        bool throttled = stripe_read_judge(&reply, &ignored) == REPLY_THROTTLED;
        bool failed = reply.delivery != DELIVERY_ANSWERED || reply.status >= 500;
        bool overdue = clock_steady_ms() - started_ms >= client->access.timeout_ms;
        if (!(throttled && tries < THROTTLES_MAX) && !(failed && tries < FAILURES_MAX && !overdue))
            return reply;
        clock_sleep_ms(backoff_jitter_ms(
            &client->random, backoff_ms(BACKOFF_FIRST_MS, tries - 1, BACKOFF_LONGEST_MS)));
    }
}

struct stripe_reply stripe_client_get(struct stripe_client *client, const char *path)
{
    curl_easy_setopt(client->handle, CURLOPT_HTTPGET, 1L);
    return perform(client, path);
}

enum reply_kind stripe_client_read(struct stripe_client *client, const char *stripe_id,
                                   struct stripe_payment *payment, struct error *error)
{
    char *path = stripe_payment_path(
        stripe_is_intent(stripe_id) ? STRIPE_PAYMENT_INTENTS : STRIPE_CHARGES, stripe_id);
    struct stripe_reply reply = stripe_client_get(client, path);
    free(path);
    return stripe_payment_read(&reply, payment, error);
}

/* It needs no idempotency key: a second cancel is refused and changes nothing. */
enum reply_kind stripe_client_cancel(struct stripe_client *client, const char *intent_id,
                                     struct stripe_payment *intent, struct error *error)
{
    char *path = stripe_cancel_path(intent_id);
    curl_easy_setopt(client->handle, CURLOPT_POSTFIELDS, "");
    struct stripe_reply reply = perform(client, path);
    free(path);
    if (stripe_payment_read(&reply, intent, error) == REPLY_OK && !stripe_is_payable(intent))
        return REPLY_OK;
    if (reply.status == 200)
        error_format(error, "Stripe's reply does not show it canceled");
    struct error unused;
    enum reply_kind kind = stripe_client_read(client, intent_id, intent, &unused);
    return kind == REPLY_OK && stripe_is_payable(intent) ? REPLY_UNCLEAR : kind;
}

bool stripe_client_list(struct stripe_client *client, struct stripe_listing listing,
                        struct stripe_page *page, bool (*go_on)(void *context), struct error *error)
{
    struct stripe_pager pager = {.listing = listing};
    do {
        char *path = stripe_pager_path(&pager);
        struct stripe_reply reply = stripe_client_get(client, path);
        free(path);
        if (stripe_pager_read(&pager, &reply, page, error) != REPLY_OK)
            return false;
    } while ((!go_on || go_on(page->context)) && !pager.is_done);
    return true;
}

enum reply_kind stripe_client_identify(struct stripe_client *client,
                                       struct stripe_identity *identity, struct error *error)
{
    *identity = (struct stripe_identity){.live = client->access.live};
    struct stripe_reply reply = stripe_client_get(client, "/v1/account");
    enum reply_kind verdict = stripe_read_judge(&reply, error);
    if (verdict == REPLY_FORBIDDEN)
        return reply.status == 403 ? REPLY_OK : REPLY_FORBIDDEN;
    if (verdict != REPLY_OK) {
        error_format(error, "cannot read the account at %s: %s", client->access.url,
                     error->message);
        return REPLY_UNCLEAR;
    }
    json_t *account = json_loadb(reply.body, reply.body_length, 0, NULL);
    text_copy(identity->account, sizeof identity->account,
              json_string_value(json_object_get(account, "id")));
    json_decref(account);
    if (*identity->account)
        return REPLY_OK;
    error_format(error, "%s does not answer as Stripe does; check --stripe-url",
                 client->access.url);
    return REPLY_UNCLEAR;
}
