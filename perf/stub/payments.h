/* The changes of a payment's state after its creation. */
#pragma once

#include "perf/stub/stub.h"

/* Ends a payment that is open, books it and emits its events. `decline` and `method` last, and
 * replace the payment's unless NULL. */
void payment_end(struct stub *stub, struct payment *payment, enum payment_state state,
                 const struct decline *decline, const char *method);
