#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/settings/settings.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        (const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))                   \
    }

static struct caps caps;
static struct error error;

Test(caps, each_limit_is_in_its_currency_s_smallest_unit)
{
    struct settings settings = {.cap_charge = LIST("USD=500.50", "jpy=500"),
                                .cap_day = LIST("usd=0.00")};
    cr_assert(settings_caps(&settings, &caps, &error), "%s", error.message);
    cr_expect(eq(i64, caps_limit(&caps, CAP_CHARGE, "jpy"), 500));
    cr_expect(eq(i64, caps_limit(&caps, CAP_DAY, "jpy"), CAP_NONE));
    cr_expect(eq(i64, caps_limit(&caps, CAP_CHARGE, "eur"), CAP_NONE));
    char *json = caps_to_json(&caps);
    cr_expect(eq(str, json,
                 "{\"usd\":{\"cap_charge\":50050,\"cap_day\":0},\"jpy\":{\"cap_charge\":500}}"));
    free(json);
}

Test(caps, an_item_that_is_not_one_currency_and_amount_is_refused)
{
    const char *items[] = {"", "us", "usd", "usd=", "usdx=5", "u5d=5", "=5", "usd=-5", "jpy=0.5"};
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        struct settings settings = {.cap_run = {&items[i], 1}};
        cr_assert(not(settings_caps(&settings, &caps, &error)), "%s", items[i]);
        cr_expect(strstr(error.message, "--cap-run") != NULL);
    }
}
