#include "core/payment/caps.h"

#include <jansson.h>
#include <string.h>

#include "core/payment/money.h"

static const struct {
    const char *name;
    const char *flag;
    size_t offset;
} kinds[CAP_COUNT] = {
    [CAP_CHARGE] = {"cap_charge", "--cap-charge", offsetof(struct settings, cap_charge)},
    [CAP_CUSTOMER_DAY] = {"cap_customer_day", "--cap-customer-day",
                          offsetof(struct settings, cap_customer_day)},
    [CAP_RUN] = {"cap_run", "--cap-run", offsetof(struct settings, cap_run)},
    [CAP_DAY] = {"cap_day", "--cap-day", offsetof(struct settings, cap_day)},
};

const char *cap_name(enum cap cap)
{
    return kinds[cap].name;
}

/* caps->count when it is not there. */
static size_t place_of(const struct caps *caps, const char *currency)
{
    size_t place = 0;
    while (place < caps->count && strcmp(caps->currencies[place].currency, currency) != 0)
        place++;
    return place;
}

static bool set_limit(struct caps *caps, enum cap cap, const char currency[4], int64_t limit,
                      struct error *error)
{
    size_t place = place_of(caps, currency);
    if (place == CAP_CURRENCIES_MAX)
        return error_set(error, "caps can name at most %d currencies", CAP_CURRENCIES_MAX);
    struct currency_caps *entry = &caps->currencies[place];
    if (place == caps->count) {
        caps->count++;
        memcpy(entry->currency, currency, sizeof entry->currency);
        for (int i = 0; i < CAP_COUNT; i++)
            entry->limits[i] = CAP_NONE;
    }
    if (entry->limits[cap] != CAP_NONE)
        return error_set(error, "%s is given twice; keep one", currency);
    entry->limits[cap] = limit;
    return true;
}

static bool is_zero(const char *amount)
{
    return amount[0] == '0' && amount[strspn(amount, "0.,")] == '\0';
}

static bool parse_item(struct caps *caps, enum cap cap, const char *item, struct error *error)
{
    char code[4];
    char currency[4];
    text_copy(code, sizeof code, item);
    if (strcspn(item, "=") != 3 || item[3] != '=' || !money_parse_currency(code, currency))
        return error_set(error, "write a currency and an amount in major units, as in usd=500.00");
    const char *amount = item + 4;
    if (strchr(amount, '='))
        return error_set(error, "repeat the setting for each currency");
    int64_t limit = 0;
    return (is_zero(amount) || money_parse_major(amount, currency, &limit, error)) &&
           set_limit(caps, cap, currency, limit, error);
}

bool caps_parse(const struct settings *settings, struct caps *caps, struct error *error)
{
    caps->count = 0;
    for (int cap = 0; cap < CAP_COUNT; cap++) {
        const struct text_list *list = (const void *)((const char *)settings + kinds[cap].offset);
        for (size_t i = 0; i < list->count; i++) {
            if (!parse_item(caps, (enum cap)cap, list->items[i], error))
                return error_set(error, "%s %s: %s", kinds[cap].flag, list->items[i],
                                 error->message);
        }
    }
    return true;
}

int64_t caps_limit(const struct caps *caps, enum cap cap, const char *currency)
{
    size_t place = place_of(caps, currency);
    return place < caps->count ? caps->currencies[place].limits[cap] : CAP_NONE;
}

char *caps_to_json(const struct caps *caps)
{
    json_t *all = json_object();
    for (size_t i = 0; i < caps->count; i++) {
        const struct currency_caps *entry = &caps->currencies[i];
        json_t *limits = json_object();
        for (int cap = 0; cap < CAP_COUNT; cap++) {
            if (entry->limits[cap] != CAP_NONE)
                INVARIANT(!json_object_set_new(limits, kinds[cap].name,
                                               json_integer(entry->limits[cap])));
        }
        INVARIANT(!json_object_set_new(all, entry->currency, limits));
    }
    char *text = json_dumps(all, JSON_COMPACT);
    INVARIANT(text);
    json_decref(all);
    return text;
}
