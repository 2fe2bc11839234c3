/* POST /v1/payment_intents and /v1/charges: the only place where a request moves money. */
#pragma once

#include "perf/stub/stub.h"

/* Answers the call, now or later. */
void create_handle(struct stub *stub, struct call *call);
