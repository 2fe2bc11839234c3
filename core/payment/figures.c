#include "core/payment/figures.h"

#include <stdio.h>
#include <string.h>

#include "core/payment/currency.h"
#include "core/payment/money.h"

struct short_text figures_group(const char *number)
{
    struct short_text result = {0};
    size_t whole = strcspn(number, ".");
    char *to = result.text;
    for (size_t i = 0; number[i]; i++) {
        if (i > 0 && i < whole && number[i - 1] != '-' && (whole - i) % 3 == 0)
            *to++ = ',';
        *to++ = number[i];
    }
    return result;
}

struct short_text figures_money(int64_t amount, const char *currency)
{
    char digits[MONEY_TEXT_SIZE];
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.64s %.3s",
             figures_group(money_format(amount, currency, digits)).text,
             currency_code(currency).text);
    return result;
}
