/* The services of one trial, and the settings that lead to them. These start from the defaults and
 * take from the user's only what sets the pace, so no configuration can bring in a real topic,
 * ledger or Stripe. */
#pragma once

#include "perf/loadtest/broker.h"
#include "perf/loadtest/database.h"
#include "perf/loadtest/stub.h"

/* Starts as {0}. */
struct rig {
    char name[48]; /* of the topic, the group and the database */
    char *directory;
    int partitions;
    struct stub stub;
    struct database database;
    struct broker broker;
    struct settings settings;
    struct text_list variables; /* the same settings, for a worker's environment */
};

/* Must come before any thread, for it removes the user's settings from the environment. `tuning`
 * gives the concurrency, batch size, Stripe endpoint and timeout, caps and, for the user's own
 * brokers, the Kafka properties. Call rig_close whatever this returns. */
MUST_USE bool rig_open(struct rig *rig, const struct workload *workload,
                       const struct settings *tuning, struct error *error);
void rig_close(struct rig *rig);

/* Starts `chargeonce run` on the rig. */
MUST_USE bool rig_start_worker(const struct rig *rig, struct child *worker, int64_t number,
                               struct error *error);
