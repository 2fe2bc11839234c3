#include "perf/stub/form.h"

#include "perf/stub/options.h"
#include "perf/stub/store.h"

#include <xxhash.h>

enum {
    METADATA_PAIRS_MAX = 50,
    METADATA_KEY_MAX = 40,
    METADATA_VALUE_MAX = 500,
    DESCRIPTION_MAX = 1000,
};

#define METADATA_PREFIX "metadata["

/* Parameters that Stripe takes and that change nothing here. */
static bool is_ignored(enum form_kind kind, const char *name)
{
    static const char *const intents[] = {"off_session",
                                          "automatic_payment_methods",
                                          "confirmation_method",
                                          "error_on_requires_action",
                                          "payment_method_options",
                                          "return_url",
                                          NULL};
    g_autofree char *stem = g_strndup(name, strcspn(name, "["));
    return (kind == FORM_INTENT && g_strv_contains(intents, stem)) ||
           ((kind & FORM_PAYMENT) && g_str_equal(stem, "shipping"));
}

static const struct parameter {
    const char *name;
    size_t offset;
    enum form_kind kinds;
} parameters[] = {
    {"amount", offsetof(struct form, amount), FORM_PAYMENT | FORM_REFUND},
    {"currency", offsetof(struct form, currency), FORM_PAYMENT},
    {"customer", offsetof(struct form, customer), FORM_PAYMENT},
    {"description", offsetof(struct form, description), FORM_PAYMENT},
    {"payment_method", offsetof(struct form, method), FORM_INTENT},
    {"source", offsetof(struct form, method), FORM_CHARGE},
    {"confirm", offsetof(struct form, confirm), FORM_INTENT},
    {"payment_intent", offsetof(struct form, intent), FORM_REFUND},
    {"charge", offsetof(struct form, charge), FORM_REFUND},
    {"reason", offsetof(struct form, reason), FORM_REFUND},
};

static char **member_named(struct form *form, enum form_kind kind, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++) {
        if ((parameters[i].kinds & kind) && g_str_equal(name, parameters[i].name))
            return G_STRUCT_MEMBER_P(form, parameters[i].offset);
    }
    return NULL;
}

/* Takes over `name` and `value`. */
static void take_pair(struct form *form, enum form_kind kind, char *name, char *value)
{
    size_t length = strlen(name);
    form->fingerprint += XXH3_64bits_withSeed(value, strlen(value), XXH3_64bits(name, length));

    char **member = member_named(form, kind, name);
    if (member) {
        g_free(*member);
        *member = *value ? g_steal_pointer(&value) : NULL;
    } else if (g_str_has_prefix(name, METADATA_PREFIX) && name[length - 1] == ']') {
        name[length - 1] = '\0';
        /* To Stripe, an empty value unsets the key. */
        if (*value)
            json_object_set_new(form->metadata, name + strlen(METADATA_PREFIX), json_string(value));
    } else if (!options_take(form, kind, name, value) && !form->unknown &&
               !is_ignored(kind, name)) {
        form->unknown = g_steal_pointer(&name);
    }
    g_free(name);
    g_free(value);
}

void form_read(struct form *form, enum form_kind kind, const GString *body)
{
    *form = (struct form){.metadata = json_object(), .fingerprint = kind};
    GUriParamsIter pairs;
    g_uri_params_iter_init(&pairs, body->str, (gssize)body->len, "&", G_URI_PARAMS_WWW_FORM);
    g_autoptr(GError) error = NULL;
    char *name;
    char *value;
    while (g_uri_params_iter_next(&pairs, &name, &value, &error))
        take_pair(form, kind, name, value);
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

bool form_amount(const struct form *form, int64_t *amount, struct call *call)
{
    if (!g_ascii_string_to_signed(form->amount, 10, 1, INT64_MAX, amount, NULL))
        return call_reject(call, 400, "parameter_invalid_integer", "amount",
                           "Invalid positive integer: %s", form->amount);
    return *amount <= AMOUNT_MAX ||
           call_reject(call, 400, "amount_too_large", "amount", "The amount is too large.");
}

bool form_check(const struct form *form, struct call *call)
{
    if (form->malformed)
        return call_reject(call, 400, NULL, NULL, "The body is not form-encoded UTF-8.");
    if (form->unknown)
        return call_reject(call, 400, "parameter_unknown", form->unknown,
                           "Received unknown parameter: %s", form->unknown);
    if (form->description && g_utf8_strlen(form->description, -1) > DESCRIPTION_MAX)
        return call_reject(call, 400, NULL, "description",
                           "The description can have up to %d characters.", DESCRIPTION_MAX);
    return check_metadata(form->metadata, call);
}

void form_clear(struct form *form)
{
    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
        g_clear_pointer(&G_STRUCT_MEMBER(char *, form, parameters[i].offset), g_free);
    g_free(form->unknown);
    json_decref(form->metadata);
    json_decref(form->options);
}
