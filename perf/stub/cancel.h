/* POST /v1/payment_intents/ID/cancel */
#pragma once

#include "perf/stub/stub.h"

/* False when the path is another. */
bool cancel_handle(struct stub *stub, struct call *call);
