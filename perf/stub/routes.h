/* The endpoints of Stripe's API that the stub serves. */
#pragma once

#include "perf/stub/stub.h"

struct route {
    const char *name; /* the method and the path, where ID stands for an object's id */
    enum scope scope;
    enum endpoint endpoint; /* how payments are shown */
    /* For a GET, sets the answer of an admitted call. For a POST, admits and answers it too. */
    void (*handle)(struct stub *stub, struct call *call);
};

/* Sets the call's route and object id. False for an unknown path. */
bool routes_match(struct call *call);
