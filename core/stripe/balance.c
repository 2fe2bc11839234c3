#include "core/stripe/balance.h"

#include <jansson.h>

static const char *text_of(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static bool add_transaction(json_t *item, json_t *rows)
{
    json_int_t amount = 0;
    json_int_t fee = 0;
    const char *currency = NULL;
    json_t *source = NULL;
    if (json_unpack(item, "{sI sI ss so}", "amount", &amount, "fee", &fee, "currency", &currency,
                    "source", &source) != 0)
        return false;
    const char *kind = text_of(source, "object");
    bool is_charge = text_equal(kind, "charge");
    const char *paid_id = text_of(source, "payment_intent");
    if (!paid_id)
        paid_id = text_of(source, is_charge ? "id" : "charge");
    if (!paid_id || !(is_charge || text_equal(kind, "refund") || text_equal(kind, "dispute")))
        return true;
    json_t *row =
        json_pack("{ss ss ss sb sI sI ss}", "id", text_of(item, "id"), "paid_id", paid_id,
                  "source_id", text_of(source, "id"), "is_charge", is_charge && amount > 0,
                  "amount", amount, "fee", fee, "currency", currency);
    return json_array_append_new(rows, row) == 0;
}

static bool add_payout(json_t *item, json_t *rows)
{
    if (!json_is_true(json_object_get(item, "automatic")) ||
        !text_equal(text_of(item, "reconciliation_status"), "completed"))
        return true;
    json_t *row =
        json_pack("{ss ss sO}", "id", text_of(item, "id"), "status", text_of(item, "status"),
                  "arrives_s", json_object_get(item, "arrival_date"));
    return json_array_append_new(rows, row) == 0;
}

static bool read_list(const struct stripe_reply *reply, struct stripe_page *page, const char *kind,
                      bool (*add)(json_t *item, json_t *rows))
{
    json_t *list = json_loadb(reply->body, reply->body_length, JSON_ALLOW_NUL, NULL);
    json_t *items = json_object_get(list, "data");
    json_t *has_more = json_object_get(list, "has_more");
    page->has_more = json_is_true(has_more);
    bool ok = json_is_array(items) && json_is_boolean(has_more) &&
              (json_array_size(items) > 0 || !page->has_more);
    for (size_t i = 0; ok && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        text_copy(page->last_id, sizeof page->last_id, text_of(item, "id"));
        ok = page->last_id[0] && text_equal(text_of(item, "object"), kind) &&
             add(item, page->context);
    }
    json_decref(list);
    return ok;
}

bool stripe_transactions_read(const struct stripe_reply *reply, struct stripe_page *page)
{
    return read_list(reply, page, "balance_transaction", add_transaction);
}

bool stripe_payouts_read(const struct stripe_reply *reply, struct stripe_page *page)
{
    return read_list(reply, page, "payout", add_payout);
}
