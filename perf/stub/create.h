/* The requests that move money. Each answers the call, now or later. */
#pragma once

#include "perf/stub/stub.h"

/* POST /v1/payment_intents and /v1/charges */
void create_customer(struct stub *stub, struct call *call);
void create_payment(struct stub *stub, struct call *call);

/* POST /v1/refunds */
void create_refund(struct stub *stub, struct call *call);
