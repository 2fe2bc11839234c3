#include "core/base/totals.h"

#include <stdlib.h>
#include <string.h>

#include "core/payment/money.h"

enum {
    COUNT_DIGITS_MAX = 12
};

static size_t place_of(const struct totals *totals, const char *currency)
{
    size_t place = 0;
    while (place < totals->currency_count &&
           strcmp(totals->currencies[place].currency, currency) < 0)
        place++;
    return place;
}

const struct total *totals_find(const struct totals *totals, const char *currency)
{
    size_t place = place_of(totals, currency);
    bool found =
        place < totals->currency_count && strcmp(totals->currencies[place].currency, currency) == 0;
    return found ? &totals->currencies[place] : NULL;
}

void totals_add(struct totals *totals, const char *currency, int64_t count, int64_t amount)
{
    size_t place = place_of(totals, currency);
    if (!totals_find(totals, currency)) {
        size_t later = totals->currency_count++ - place;
        totals->currencies =
            must_resize(totals->currencies, totals->currency_count, sizeof(struct total));
        struct total *added = &totals->currencies[place];
        memmove(added + 1, added, later * sizeof *added);
        *added = (struct total){0};
        text_copy(added->currency, sizeof added->currency, currency);
    }
    struct total *total = &totals->currencies[place];
    totals->count += count;
    total->count += count;
    if (__builtin_add_overflow(total->amount, amount, &total->amount))
        total->amount = INT64_MAX;
}

bool totals_parse(struct totals *totals, const char *text, struct error *error)
{
    char code[4];
    char currency[4];
    text_copy(code, sizeof code, text);
    bool named = money_parse_currency(code, currency) && text[3] == '=';
    size_t digits = named ? strspn(text + 4, "0123456789") : 0;
    if (digits == 0 || digits > COUNT_DIGITS_MAX || text[4 + digits] != ':')
        return error_set(error, "write CURRENCY=COUNT:TOTAL, such as usd=1200:59988.00");
    if (totals_find(totals, currency))
        return error_set(error, "%s is given twice", currency);
    int64_t count = strtoll(text + 4, NULL, 10);
    const char *sum = text + 4 + digits + 1;
    int64_t amount = 0;
    if (count == 0 && sum[strspn(sum, "0.,")])
        return error_set(error, "no payments cannot add up to %s", sum);
    if (count > 0 && !money_parse_major(sum, currency, &amount, error))
        return error_set(error, "the total %s", error->message);
    totals_add(totals, currency, count, amount);
    return true;
}

void totals_free(struct totals *totals)
{
    free(totals->currencies);
    *totals = (struct totals){0};
}
