#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <string.h>

#include "core/settings/settings.h"

static struct settings settings;
static struct error error;

static void fill(void)
{
    settings_fill_defaults(settings_table, &settings);
}

static void clear(void)
{
    settings_clear(settings_table, &settings);
}

static bool store(const char *name, const char *text)
{
    return setting_store(setting_find(settings_table, name), &settings, text, &error);
}

TestSuite(settings, .init = fill, .fini = clear);

Test(settings, the_defaults_are_the_documented_ones_and_pass_the_check)
{
    cr_expect(settings_check(&settings, &error), "%s", error.message);
    cr_expect(text_equal(settings.topics.items[0], "payment-commands"));
    cr_expect(eq(i64, settings.stripe_rate, 20));
    cr_expect(eq(i64, settings.key_window_ms, 23 * 3600 * 1000));
    cr_expect(settings.brokers == NULL);
}

Test(settings, every_row_is_found_by_its_own_name_and_has_help)
{
    for (const struct setting *row = settings_table; row->name; row++) {
        cr_expect(setting_find(settings_table, row->name) == row, "%s", row->name);
        cr_expect(row->help && (row->value || row->kind == SETTING_SWITCH), "%s", row->name);
    }
    cr_expect(setting_find(settings_table, "BATCH_SIZE") ==
              setting_find(settings_table, "batch-size"));
    cr_expect(setting_find(settings_table, "batch") == NULL);
}

Test(settings, durations_need_units)
{
    static const struct {
        const char *text;
        int64_t ms;
    } valid[] = {{"0", 0},       {"500ms", 500},     {"80s", 80000},
                 {"5m", 300000}, {"1h30m", 5400000}, {"7d", 604800000}};
    static const char *const invalid[] = {
        "",     "5",   "h",    "1.5h",        "-1s",
        "1h30", "1 h", "5min", "9999999999d", "99999999999999999999ms"};
    int64_t ms;
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        cr_expect(duration_parse(valid[i].text, &ms) && ms == valid[i].ms, "%s", valid[i].text);
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        cr_expect(not(duration_parse(invalid[i], &ms)), "%s", invalid[i]);
}

Test(settings, a_refused_number_leaves_the_old_one)
{
    static const char *const invalid[] = {"",    "0",     "10001", "-1",
                                          "1e3", "1,000", "0x10",  "99999999999999999999"};
    cr_assert(store("batch-size", "10000"));
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        cr_expect(not(store("batch-size", invalid[i])), "%s", invalid[i]);
        cr_expect(strstr(error.message, "--batch-size takes a whole number from 1 to 10000") !=
                  NULL);
    }
    cr_expect(eq(i64, settings.batch_size, 10000));
}

Test(settings, the_key_window_ends_before_stripe_forgets_keys)
{
    cr_expect(store("key-window", "23h59m59s999ms"));
    cr_expect(not(store("key-window", "24h")));
    cr_expect(strstr(error.message, "less than 1d") != NULL, "%s", error.message);
}

Test(settings, a_choice_is_matched_whole)
{
    cr_expect(store("stripe-api", "Charges"));
    cr_expect(eq(int, settings.stripe_api, STRIPE_CHARGES));
    cr_expect(not(store("stripe-api", "charge")));
    cr_expect(not(store("stripe-api", "payment-intents|charges")));
}

Test(settings, only_names_are_split_at_commas)
{
    cr_assert(store("topic", " a, b ,"));
    cr_assert(eq(sz, settings.topics.count, 3));
    cr_expect(text_equal(settings.topics.items[2], "b"));
    cr_assert(store("cap-charge", "eur=79,99"));
    cr_expect(text_equal(settings.cap_charge.items[0], "eur=79,99"));
}

Test(settings, a_text_with_a_default_cannot_be_unset)
{
    cr_expect(store("currency", "usd") && store("currency", ""));
    cr_expect(settings.currency == NULL);
    cr_expect(not(store("group", "")));
}

Test(settings, the_check_refuses_what_would_fail_later)
{
    static const char *const wrong[][2] = {
        {"topic", "payment-commands"},
        {"topic", "^pay.*"},
        {"results-topic", "payment-commands"},
        {"ledger-name", "eu "},
        {"currency", "dollar"},
        {"field", "colour=x"},
        {"cap-run", "usd"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        cr_assert(store(wrong[i][0], wrong[i][1]));
        cr_expect(not(settings_check(&settings, &error)), "%s", wrong[i][1]);
        cr_expect(strstr(error.message, wrong[i][0]) != NULL, "%s", error.message);
        clear();
        fill();
    }
}

static const char *suggested_for(const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    suggestion_offer_table(&suggestion, settings_table);
    return suggestion.name;
}

Test(settings, a_near_name_is_suggested_and_a_far_one_is_not)
{
    cr_expect(text_equal(suggested_for("borkers"), "brokers"));
    cr_expect(text_equal(suggested_for("batchsize"), "batch-size"));
    cr_expect(text_equal(suggested_for("rate"), "stripe-rate"));
    cr_expect(suggested_for("colour") == NULL);
}
