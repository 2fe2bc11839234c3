/* The GET requests of Stripe's API. Each sets the call's answer. */
#pragma once

#include "perf/stub/stub.h"

/* These serve both one object and a list. */
void read_payments(struct stub *stub, struct call *call);
void read_refunds(struct stub *stub, struct call *call);
void read_disputes(struct stub *stub, struct call *call);
void read_events(struct stub *stub, struct call *call);

void read_customer(struct stub *stub, struct call *call);
void read_account(struct stub *stub, struct call *call);
void read_transactions(struct stub *stub, struct call *call);
void read_payouts(struct stub *stub, struct call *call);
