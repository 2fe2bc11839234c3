/* POST /v1/payment_intents/ID/cancel */
#pragma once

#include "perf/stub/stub.h"

/* Answers the call, now or later. */
void cancel_handle(struct stub *stub, struct call *call);
