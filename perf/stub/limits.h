/* Stripe's limits on rate and concurrency, for the account and for each endpoint. */
#pragma once

#include "perf/stub/config.h"

/* What the account, or one endpoint, has used. */
struct usage {
    /* A token bucket, kept as what has been taken so that it starts full at any rate. */
    double taken;
    int64_t updated_us;
    int64_t running;
};

struct limits {
    struct usage account;
    GHashTable *endpoints; /* by their names, which last */
};

void limits_init(struct limits *limits);

/* Counts a request as running and returns NULL, or returns Stripe's name for the limit it met. */
const char *limits_enter(struct limits *limits, const struct config *config, const char *name);

void limits_leave(struct limits *limits, const char *name);
