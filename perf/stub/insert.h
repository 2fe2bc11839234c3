/* POST /_stub/payments: payments that somebody else made, one or millions. */
#pragma once

#include "perf/stub/stub.h"

void insert_payments(struct stub *stub, struct call *call, json_t *body);
