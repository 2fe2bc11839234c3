/* Publishing a workload: all at once, or each command at its own time, from a thread that nothing
 * else delays. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "io/kafka/producer.h"
#include "perf/loadtest/workload.h"

/* Starts as {0}. */
struct feed {
    const struct workload *workload;
    const char *topic;
    struct producer *producer;
    int64_t origin_ms; /* the Unix time at which the first command is due */
    pthread_t thread;
    bool has_thread;
    atomic_bool stopping;
    atomic_bool ended;
    bool ok; /* with the error, valid once it has ended */
    struct error error;
};

MUST_USE bool feed_open(struct feed *feed, const struct workload *workload,
                        const struct settings *settings, struct error *error);

/* A backlog is in the topic when this returns, and counts as due then. Steady arrivals go on. */
MUST_USE bool feed_start(struct feed *feed, struct error *error);

/* False once publishing has failed. */
MUST_USE bool feed_check(const struct feed *feed, struct error *error);

void feed_close(struct feed *feed);
