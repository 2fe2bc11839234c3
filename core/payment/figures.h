/* Numbers and money as people write them. */
#pragma once

#include "core/base/base.h"

/* Returned by value: `.text` lasts until the end of the statement that makes the call. */
struct short_text {
    char text[80];
};

/* "-1234.50" becomes "-1,234.50". */
struct short_text figures_group(const char *number);

/* "1,234.50 USD", as chargeonce.money_text writes it in the ledger. */
struct short_text figures_money(int64_t amount, const char *currency);
