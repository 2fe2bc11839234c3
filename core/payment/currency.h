/* What is known of currencies beyond their decimals. Each is given as three letters in lower case.
 * Only files are held to this: on the topic, Stripe is the judge. */
#pragma once

#include "core/base/base.h"

/* Whether ISO 4217 has it, or had it lately. */
bool currency_is_known(const char *currency);

/* In upper case. */
struct currency_code {
    char text[4];
};
struct currency_code currency_code(const char *currency);

/* The known currency that was most likely meant; empty when none is close. */
struct currency_code currency_suggest(const char *typed);

/* In the smallest unit, for an account that settles in this currency; 0 when not known. */
int64_t currency_usual_minimum(const char *currency);
