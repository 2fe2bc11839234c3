/* The parameters of a create request. */
#pragma once

#include "perf/stub/call.h"
#include "perf/stub/store.h"

/* Text members are NULL when absent or empty. */
struct form {
    char *amount;
    char *currency;
    char *customer;
    char *method;
    char *confirm;
    char *description;
    char *unknown; /* the name of a parameter that the endpoint does not take */
    json_t *metadata;
    uint64_t fingerprint; /* of the endpoint and all parameters, in any order */
    bool malformed;
};

/* Never fails: even a request that is refused is counted under its payment id. */
void form_read(struct form *form, enum endpoint endpoint, const GString *body);

/* Validates the form and sets the draft's amount and currency, or else the call's error. */
bool form_check(const struct form *form, struct payment *draft, struct call *call);

void form_clear(struct form *form);
