/* The GET requests of Stripe's API. */
#pragma once

#include "perf/stub/stub.h"

/* Answers the call, now or later. False, with the call untouched, for an unknown path. */
bool read_handle(struct stub *stub, struct call *call);
