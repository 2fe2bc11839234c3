#include "core/payment/caps.h"

#include <jansson.h>
#include <string.h>

#include "core/payment/money.h"

const char *cap_name(enum cap cap)
{
    static const char *const names[CAP_COUNT] = {"cap_charge", "cap_customer_day", "cap_run",
                                                 "cap_day", "cap_refund_day"};
    return names[cap];
}

const char *cap_words(enum cap cap)
{
    static const char *const words[CAP_COUNT] = {"the limit for one payment",
                                                 "a customer's daily limit", "the limit for a run",
                                                 "the daily limit", "the daily limit for refunds"};
    return words[cap];
}

/* The currency's place among the limits, or caps->count when it has none. */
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

bool caps_add(struct caps *caps, enum cap cap, const char *item, struct error *error)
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

void caps_lower(struct caps *caps, const struct caps *other)
{
    for (size_t i = 0; i < other->count; i++) {
        const struct currency_caps *theirs = &other->currencies[i];
        size_t place = place_of(caps, theirs->currency);
        INVARIANT(place < COUNT_OF(caps->currencies));
        struct currency_caps *ours = &caps->currencies[place];
        if (place == caps->count) {
            caps->count++;
            *ours = *theirs;
        }
        for (int cap = 0; cap < CAP_COUNT; cap++)
            ours->limits[cap] = min_i64(ours->limits[cap], theirs->limits[cap]);
    }
}

int64_t caps_limit(const struct caps *caps, enum cap cap, const char *currency)
{
    size_t place = place_of(caps, currency);
    return place < caps->count ? caps->currencies[place].limits[cap] : CAP_NONE;
}

const char *cap_subject(enum cap cap, const struct command *command)
{
    const char *const subjects[CAP_COUNT] = {
        [CAP_CUSTOMER_DAY] = command->customer_id, [CAP_RUN] = command->run_id, [CAP_DAY] = ""};
    return subjects[cap];
}

const char *caps_first_passed(const struct caps *caps, const struct command *command,
                              const int64_t used[CAP_COUNT], unsigned waived)
{
    for (enum cap cap = 0; cap <= CAP_DAY; cap++) {
        bool applies = (cap == CAP_CHARGE || cap_subject(cap, command)) && !(waived & 1U << cap);
        if (applies && used[cap] > caps_limit(caps, cap, command->currency) - command->amount)
            return cap_name(cap);
    }
    return NULL;
}

char *caps_to_json(const struct caps *caps)
{
    json_t *all = json_object();
    for (size_t i = 0; i < caps->count; i++) {
        const struct currency_caps *entry = &caps->currencies[i];
        json_t *limits = json_object();
        for (int cap = 0; cap < CAP_COUNT; cap++) {
            if (entry->limits[cap] != CAP_NONE)
                INVARIANT(!json_object_set_new(limits, cap_name((enum cap)cap),
                                               json_integer(entry->limits[cap])));
        }
        INVARIANT(!json_object_set_new(all, entry->currency, limits));
    }
    char *text = json_dumps(all, JSON_COMPACT);
    INVARIANT(text);
    json_decref(all);
    return text;
}
