/* Steps laid down in advance for a payment id, a customer or a payment method. */
#pragma once

#include "perf/stub/step.h"

/* In order of precedence. */
enum script_match {
    MATCH_ID,
    MATCH_CUSTOMER,
    MATCH_METHOD,
    MATCH_COUNT,
};

struct scripts {
    GHashTable *by_match[MATCH_COUNT];
};

void scripts_init(struct scripts *scripts);

/* Adds the script in `body`, in place of an earlier one. On failure, sets the call's error. */
bool scripts_add(struct scripts *scripts, json_t *body, struct call *call);

/* The values by which scripts match a request about this payment. */
void scripts_values_of(const struct payment *payment, const char *values[MATCH_COUNT]);

/* Takes the next step for a request with these values (NULL where absent). False if none. */
bool scripts_take(struct scripts *scripts, const char *const values[MATCH_COUNT],
                  struct step *step);
