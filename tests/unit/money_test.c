#include <inttypes.h>
#include <string.h>

#include <criterion/criterion.h>

#include "core/base/random.h"
#include "core/payment/money.h"

Test(money, a_currency_is_three_letters)
{
    char currency[4];
    cr_expect(money_parse_currency("UsD", currency) && text_equal(currency, "usd"));
    static const char *const bad[] = {"", "u", "us", "usdd", "us1", "u d", "€", "us@", "us["};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_expect_not(money_parse_currency(bad[i], currency), "%s", bad[i]);
}

Test(money, minor_units_are_digits_and_are_never_rescaled)
{
    int64_t amount;
    struct error error;
    cr_expect(money_parse_minor("007999", &amount, &error) && amount == 7999);
    cr_expect(money_parse_minor("999999999999", &amount, &error) && amount == MONEY_AMOUNT_MAX);
    static const char *const bad[][2] = {
        {"", "empty"},
        {"0", "zero"},
        {"-1", "negative"},
        {"79.99", "whole"},
        {"79.00", "whole"},
        {"1,000", "whole"},
        {"+1", "whole"},
        {"1e3", "whole"},
        {"1000000000000", "too large"},
        {"18446744073709551617", "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        cr_expect(!money_parse_minor(bad[i][0], &amount, &error) &&
                      strstr(error.message, bad[i][1]),
                  "%s", bad[i][0]);
}

Test(money, major_units_convert_exactly)
{
    static const struct {
        const char *text, *currency;
        int64_t amount;
    } cases[] = {
        {"79.99", "usd", 7999},
        {"79,99", "eur", 7999},
        {"79.9", "usd", 7990},
        {"79", "usd", 7900},
        {".5", "usd", 50},
        {"0.29", "usd", 29},
        {"79.9900", "usd", 7999},
        {"0,500", "eur", 50},
        {"1,234.56", "usd", 123456},
        {"1.234,56", "eur", 123456},
        {"1,234,567", "usd", 123456700},
        {"1 234,56", "eur", 123456},
        {"1\u202F234", "eur", 123400},
        {"1’234.50", "chf", 123450},
        {"1,23,456.78", "inr", 12345678},
        {" $79.99 ", "usd", 7999},
        {"79,99\u00A0€", "eur", 7999},
        {"EUR 5", "eur", 500},
        {"9999999999.99", "usd", MONEY_AMOUNT_MAX},
        {"500", "jpy", 500},
        {"500.00", "jpy", 500},
        {"4,500", "jpy", 4500},
        {"1.230E+01", "usd", 1230},
        {"4.500e+03", "jpy", 4500},
        {"¥98,000", "jpy", 98000},
        {"98,000円", "jpy", 98000},
        {"1.234,000", "jpy", 1234},
        {"4,500", "isk", 450000},
        {"500", "isk", 50000},
        {"500", "ugx", 50000},
        {"500.25", "huf", 50025},
        {"1.250", "kwd", 1250},
        {"1,25", "kwd", 1250},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t amount = 0;
        struct error error = {0};
        cr_expect(money_parse_major(cases[i].text, cases[i].currency, &amount, &error) &&
                      amount == cases[i].amount,
                  "%s: %" PRId64 " %s", cases[i].text, amount, error.message);
    }
}

Test(money, what_could_be_read_two_ways_is_refused_with_its_cause)
{
    static const char *const cases[][3] = {
        {"1,234", "usd", "two ways"},
        {"1.234", "eur", "two ways"},
        {"79.999", "usd", "two ways"},
        {"500.000", "jpy", "two ways"},
        {"4,50", "jpy", "more decimals"},
        {"1,250", "kwd", "two ways"},
        {"1.2E+3", "usd", "scientific"},
        {"1.23E+01", "usd", "scientific"},
        {"0.999", "usd", "more decimals"},
        {"1,234.567", "usd", "more decimals"},
        {"500.5", "jpy", "more decimals"},
        {"500.50", "isk", "more decimals"},
        {"1,23,4", "usd", "separators"},
        {"12 34", "usd", "separators"},
        {"1.2.3", "usd", "separators"},
        {"1,234 567.00", "usd", "separators"},
        {"-5", "usd", "negative"},
        {"(5.00)", "usd", "negative"},
        {"0.00", "usd", "zero"},
        {" ", "usd", "empty"},
        {"€5", "usd", "not an amount in usd"},
        {"5 EUR", "usd", "not an amount"},
        {"5.00-", "usd", "not an amount"},
        {"NaN", "usd", "not an amount"},
        {"10000000000", "usd", "too large"},
        {"184467440737095516.17", "usd", "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t amount;
        struct error error = {0};
        cr_expect(!money_parse_major(cases[i][0], cases[i][1], &amount, &error) &&
                      strstr(error.message, cases[i][2]),
                  "%s: %s", cases[i][0], error.message);
    }
}

Test(money, totals_show_in_their_currencys_decimals)
{
    char text[MONEY_TEXT_SIZE];
    cr_expect_str_eq(money_format(123450, "usd", text), "1234.50");
    cr_expect_str_eq(money_format(0, "usd", text), "0.00");
    cr_expect_str_eq(money_format(-5, "usd", text), "-0.05");
    cr_expect_str_eq(money_format(500, "jpy", text), "500");
    cr_expect_str_eq(money_format(1005, "kwd", text), "1.005");
    cr_expect_str_eq(money_format(50000, "isk", text), "500");
    cr_expect_str_eq(money_format(50050, "isk", text), "500.50");
    cr_expect_str_eq(money_format(INT64_MIN, "usd", text), "-92233720368547758.08");
}

Test(money, every_shown_amount_reads_back)
{
    static const char *const currencies[] = {"usd", "jpy", "kwd"};
    uint64_t random = 1;
    for (size_t i = 0; i < 30000; i++) {
        const char *currency = currencies[i % COUNT_OF(currencies)];
        int64_t amount = random_between(&random, 1, MONEY_AMOUNT_MAX >> (i % 37));
        int64_t read = 0;
        char text[MONEY_TEXT_SIZE];
        struct error error;
        if (!money_parse_major(money_format(amount, currency, text), currency, &read, &error) ||
            read != amount)
            cr_assert_fail("%s %s reads as %" PRId64, text, currency, read);
    }
}
