#include "perf/stub/form.h"

#include <xxhash.h>

enum {
    METADATA_PAIRS_MAX = 50,
    METADATA_KEY_MAX = 40,
    METADATA_VALUE_MAX = 500,
    DESCRIPTION_MAX = 1000,
};

#define METADATA_PREFIX "metadata["

/* Parameters that Stripe takes and that change nothing here. */
static bool is_ignored(enum endpoint endpoint, const char *name)
{
    static const char *const both[] = {"receipt_email",        "shipping",
                                       "statement_descriptor", "statement_descriptor_suffix",
                                       "transfer_group",       NULL};
    static const char *const intents[] = {"off_session",
                                          "automatic_payment_methods",
                                          "confirmation_method",
                                          "error_on_requires_action",
                                          "mandate",
                                          "payment_method_options",
                                          "return_url",
                                          NULL};
    g_autofree char *stem = g_strndup(name, strcspn(name, "["));
    return (endpoint == ENDPOINT_INTENTS && g_strv_contains(intents, stem)) ||
           g_strv_contains(both, stem);
}

static char **member_named(struct form *form, enum endpoint endpoint, const char *name)
{
    if (g_str_equal(name, "amount"))
        return &form->amount;
    if (g_str_equal(name, "currency"))
        return &form->currency;
    if (g_str_equal(name, "customer"))
        return &form->customer;
    if (g_str_equal(name, "description"))
        return &form->description;
    if (g_str_equal(name, endpoint == ENDPOINT_INTENTS ? "payment_method" : "source"))
        return &form->method;
    if (g_str_equal(name, "confirm") && endpoint == ENDPOINT_INTENTS)
        return &form->confirm;
    return NULL;
}

/* Takes over `name` and `value`. */
static void take_pair(struct form *form, enum endpoint endpoint, char *name, char *value)
{
    size_t length = strlen(name);
    form->fingerprint += XXH3_64bits_withSeed(value, strlen(value), XXH3_64bits(name, length));

    char **member = member_named(form, endpoint, name);
    if (member) {
        g_free(*member);
        *member = *value ? g_steal_pointer(&value) : NULL;
    } else if (g_str_has_prefix(name, METADATA_PREFIX) && name[length - 1] == ']') {
        name[length - 1] = '\0';
        /* To Stripe, an empty value unsets the key. */
        if (*value)
            json_object_set_new(form->metadata, name + strlen(METADATA_PREFIX), json_string(value));
    } else if (!form->unknown && !is_ignored(endpoint, name)) {
        form->unknown = g_steal_pointer(&name);
    }
    g_free(name);
    g_free(value);
}

void form_read(struct form *form, enum endpoint endpoint, const GString *body)
{
    *form = (struct form){.metadata = json_object(), .fingerprint = endpoint};
    GUriParamsIter pairs;
    g_uri_params_iter_init(&pairs, body->str, (gssize)body->len, "&", G_URI_PARAMS_WWW_FORM);
    g_autoptr(GError) error = NULL;
    char *name;
    char *value;
    while (g_uri_params_iter_next(&pairs, &name, &value, &error))
        take_pair(form, endpoint, name, value);
    form->malformed = error != NULL;
}

static bool check_metadata(json_t *metadata, struct call *call)
{
    if (json_object_size(metadata) > METADATA_PAIRS_MAX)
        return call_reject(call, 400, NULL, "metadata", "Metadata can have up to %d keys.",
                           METADATA_PAIRS_MAX);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (!*key || strpbrk(key, "[]") || g_utf8_strlen(key, -1) > METADATA_KEY_MAX ||
            g_utf8_strlen(json_string_value(value), -1) > METADATA_VALUE_MAX)
            return call_reject(call, 400, NULL, "metadata",
                               "Invalid metadata[%s]: keys have up to %d characters and no "
                               "brackets, values up to %d.",
                               key, METADATA_KEY_MAX, METADATA_VALUE_MAX);
    }
    return true;
}

static bool check_money(const struct form *form, struct payment *draft, struct call *call)
{
    if (!form->amount || !form->currency) {
        const char *name = form->amount ? "currency" : "amount";
        return call_reject(call, 400, "parameter_missing", name, "Missing required param: %s.",
                           name);
    }
    gint64 amount = 0;
    if (!g_ascii_string_to_signed(form->amount, 10, 1, INT64_MAX, &amount, NULL))
        return call_reject(call, 400, "parameter_invalid_integer", "amount",
                           "Invalid positive integer: %s", form->amount);
    if (amount > AMOUNT_MAX)
        return call_reject(call, 400, "amount_too_large", "amount", "The amount is too large.");
    draft->amount = amount;
    return payment_set_currency(draft, form->currency) ||
           call_reject(call, 400, NULL, "currency", "Invalid currency: %s", form->currency);
}

bool form_check(const struct form *form, struct payment *draft, struct call *call)
{
    if (form->malformed)
        return call_reject(call, 400, NULL, NULL, "The body is not form-encoded UTF-8.");
    if (form->unknown)
        return call_reject(call, 400, "parameter_unknown", form->unknown,
                           "Received unknown parameter: %s", form->unknown);
    if (form->description && g_utf8_strlen(form->description, -1) > DESCRIPTION_MAX)
        return call_reject(call, 400, NULL, "description",
                           "The description can have up to %d characters.", DESCRIPTION_MAX);
    if (!check_money(form, draft, call) || !check_metadata(form->metadata, call))
        return false;
    /* Stripe's Python client writes True. */
    bool confirmed = form->confirm && g_ascii_strcasecmp(form->confirm, "true") == 0;
    return confirmed || draft->endpoint == ENDPOINT_CHARGES ||
           call_reject(call, 400, NULL, "confirm", "The stub needs confirm=true.");
}

void form_clear(struct form *form)
{
    g_free(form->amount);
    g_free(form->currency);
    g_free(form->customer);
    g_free(form->method);
    g_free(form->confirm);
    g_free(form->description);
    g_free(form->unknown);
    json_decref(form->metadata);
}
