/* An amount that is accepted has exactly the digits that were written, at the right scale. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/payment/money.h"
#include "tests/fuzz/checks.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The digits without the zeros at either end, or an exponent. Free the result. */
static char *significant_digits(const char *text)
{
    char *digits = must_copy(text);
    size_t length = 0;
    for (; *text != '\0' && *text != '+'; text++) {
        if (is_digit(*text) && (length > 0 || *text != '0'))
            digits[length++] = *text;
    }
    while (length > 0 && digits[length - 1] == '0')
        length--;
    digits[length] = '\0';
    return digits;
}

static void check_same_digits(const char *a, const char *b)
{
    char *of_a = significant_digits(a);
    char *of_b = significant_digits(b);
    INVARIANT(text_equal(of_a, of_b));
    free(of_a);
    free(of_b);
}

static void check_major(const char *text, const char *currency, double unit)
{
    struct error error = {0};
    int64_t amount = 0;
    if (!money_parse_major(text, currency, &amount, &error)) {
        INVARIANT(amount == 0 && error.message[0] != '\0');
        return;
    }
    INVARIANT(amount > 0 && amount <= MONEY_AMOUNT_MAX && !strpbrk(text, "-("));
    char written[MONEY_TEXT_SIZE];
    int64_t again = 0;
    INVARIANT(money_parse_major(money_format(amount, currency, written), currency, &again, &error));
    INVARIANT(again == amount);
    check_same_digits(text, written);

    char *end;
    double plain = strtod(text, &end);
    if (*end == '\0')
        INVARIANT((int64_t)(plain * unit + 0.5) == amount);
}

static void check_minor(const char *text)
{
    struct error error;
    int64_t amount = 0;
    intmax_t expected = text[strspn(text, "0123456789")] == '\0' ? strtoimax(text, NULL, 10) : 0;
    bool valid = expected > 0 && expected <= MONEY_AMOUNT_MAX;
    INVARIANT(money_parse_minor(text, &amount, &error) == valid);
    INVARIANT(!valid || amount == expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    check_minor(text);
    check_major(text, "usd", 100);
    check_major(text, "eur", 100);
    check_major(text, "jpy", 1);
    check_major(text, "isk", 100);
    check_major(text, "kwd", 1000);
    free(text);
    return 0;
}
