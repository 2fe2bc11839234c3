/* A policy as people type it and as the ledger keeps it: items, each a key and a value. The key of
 * a cap has its currency, so "cap-run=usd=500.00" is {"cap-run=usd": "500.00"}. */
#pragma once

#include <jansson.h>

#include "core/payment/policy.h"
#include "core/settings/settings.h"

/* Adds "NAME=VALUE". The error names the nearest name to one that is not known. */
MUST_USE bool policy_add(struct policy *policy, const char *item, struct error *error);

/* Reads "NAME" or, of a cap, "NAME=CURRENCY", and writes it as keys begin. */
enum {
    POLICY_KEY_SIZE = 40
};
MUST_USE bool policy_parse_key(const char *text, char key[POLICY_KEY_SIZE], struct error *error);

/* An object of all that is set, each value in one spelling. Release it. */
json_t *policy_to_items(const struct policy *policy);

/* The same as text. Free it. */
char *policy_to_text(const struct policy *policy);

/* From the text of such an object; NULL sets nothing. */
MUST_USE bool policy_from_text(const char *items, struct policy *policy, struct error *error);

/* A worker's own limits, from settings that have passed settings_check. */
struct policy policy_of_settings(const struct settings *settings);
