/* The GET requests of Stripe's API. Each sets the call's answer. */
#pragma once

#include "perf/stub/stub.h"

void read_payments(struct stub *stub, struct call *call);
void read_payment(struct stub *stub, struct call *call);
void read_customer(struct stub *stub, struct call *call);
void read_account(struct stub *stub, struct call *call);
