#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <stdlib.h>
#include <string.h>

#include "core/settings/policy_text.h"

/* Items apart by spaces. */
static bool add_all(struct policy *policy, const char *items, struct error *error)
{
    char *words = must_copy(items);
    char *rest = words;
    bool ok = true;
    for (char *item; ok && (item = strtok_r(rest, " ", &rest));)
        ok = policy_add(policy, item, error);
    free(words);
    return ok;
}

static struct policy parse(const char *items)
{
    struct policy policy = POLICY_EMPTY;
    struct error error;
    cr_assert(add_all(&policy, items, &error), "%s", error.message);
    return policy;
}

static void expect_same(const struct policy *found, const struct policy *expected)
{
    json_t *a = policy_to_items(found);
    json_t *b = policy_to_items(expected);
    char *text = policy_to_text(found);
    cr_expect(json_equal(a, b), "it is %s", text);
    free(text);
    json_decref(a);
    json_decref(b);
}

Test(policy, a_rate_replaces_the_workers_own_and_the_lower_cap_or_age_holds)
{
    static const char *const cases[][3] = {
        /* The worker's own, the fleet's, in force. */
        {"stripe-rate=20", "", "stripe-rate=20"},
        {"stripe-rate=20", "stripe-rate=100", "stripe-rate=100"},
        {"stripe-rate=20", "stripe-rate=0", "stripe-rate=0"},
        {"stripe-rate=0", "stripe-rate=5", "stripe-rate=5"},
        {"stripe-rate=20 stripe-endpoint-rate=9", "stripe-endpoint-rate=25",
         "stripe-rate=20 stripe-endpoint-rate=25"},
        {"", "approval=on", "approval=on"},
        {"max-age=0", "", "max-age=0"},
        {"max-age=0", "max-age=2d", "max-age=2d"},
        {"max-age=1d", "", "max-age=1d"},
        {"max-age=1d", "max-age=0", "max-age=1d"},
        {"max-age=1d", "max-age=2d", "max-age=1d"},
        {"max-age=3d", "max-age=2d", "max-age=2d"},
        {"", "retry-after=24h,3d", "retry-after=1d,3d"},
        {"", "cap-run=usd=5", "cap-run=usd=5"},
        {"cap-run=usd=5", "", "cap-run=usd=5"},
        {"cap-run=usd=5", "cap-run=usd=9", "cap-run=usd=5"},
        {"cap-run=usd=5", "cap-run=usd=0", "cap-run=usd=0"},
        {"cap-run=usd=5 cap-day=jpy=7", "cap-run=eur=9 cap-charge=usd=1",
         "cap-run=usd=5 cap-day=jpy=7 cap-run=eur=9 cap-charge=usd=1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy own = parse(cases[i][0]);
        struct policy fleet = parse(cases[i][1]);
        struct policy expected = parse(cases[i][2]);
        struct policy in_force = policy_combine(&own, &fleet);
        expect_same(&in_force, &expected);
    }
}

Test(policy, the_pace_of_one_endpoint_is_the_lower_rate)
{
    static const int64_t cases[][3] = {{0, 0, 0}, {20, 0, 20}, {0, 9, 9}, {20, 9, 9}, {5, 9, 5}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy policy = {.stripe_rate = cases[i][0], .endpoint_rate = cases[i][1]};
        cr_expect(eq(i64, policy_pace(&policy), cases[i][2]));
    }
}

Test(policy, is_stored_in_one_spelling_and_read_back_whole)
{
    struct policy typed = parse("Stripe_Rate=080 max-age=1h30m cap-day=JPY=700 cap-run=eur=9,5");
    char *text = policy_to_text(&typed);
    cr_expect(eq(str, text,
                 "{\"stripe-rate\":\"80\",\"cap-run=eur\":\"9.50\",\"cap-day=jpy\":\"700\","
                 "\"max-age\":\"90m\"}"));
    struct policy stored;
    struct error error;
    cr_assert(policy_from_text(text, &stored, &error), "%s", error.message);
    expect_same(&stored, &typed);
    free(text);
}

Test(policy, a_bad_item_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"stripe-rat=5", "did you mean stripe-rate?"},
        {"colour=red", "it has stripe-rate, "},
        {"=5", "it has stripe-rate, "},
        {"stripe-rate", "stripe-rate=VALUE"},
        {"stripe-rate=", "whole number"},
        {"stripe-rate=-1", "whole number"},
        {"stripe-rate=5 stripe-rate=6", "twice"},
        {"max-age=7", "with its unit"},
        {"retry-after=", "1d,3d,7d"},
        {"retry-after=1,3,7", "not \"1\""},
        {"retry-after=1d,,3d", "not \"\""},
        {"retry-after=0", "policy unset"},
        {"retry-after=91d", "up to 90d"},
        {"retry-after=1d,1d,1d,1d,1d,1d,1d,1d,1d,1d,1d,1d,1d,1d,1d", "at most 14"},
        {"cap-run=500.00", "usd=500.00"},
        {"cap-run=usd=5 cap-run=USD=6", "twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy policy = POLICY_EMPTY;
        struct error error = {""};
        cr_expect(not(add_all(&policy, cases[i][0], &error)), "%s", cases[i][0]);
        cr_expect(strstr(error.message, cases[i][1]) != NULL, "%s", error.message);
    }
}
