/* A topic and a group that last for one trial: in librdkafka's mock cluster, or in the user's. */
#pragma once

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "perf/loadtest/workload.h"

/* Starts as {0}. */
struct broker {
    rd_kafka_t *kafka;
    rd_kafka_mock_cluster_t *mock;
    const char *name; /* of the topic and of the group; NULL while there is nothing to delete */
};

/* The plan's number of partitions, or more if the mock cluster, which forgets what passes 5 MiB in
 * one, needs them to keep the whole workload. False when no number will do. */
MUST_USE bool broker_count_partitions(const struct workload *workload, int *partitions,
                                      struct error *error);

/* Each borrows `name`. The first returns the address to connect to, or NULL. */
const char *broker_embed(struct broker *broker, const char *name, int partitions,
                         struct error *error);
MUST_USE bool broker_borrow(struct broker *broker, const struct settings *settings,
                            const char *name, int partitions, struct error *error);

/* The workers must have ended. Logs what it cannot remove. */
void broker_remove(struct broker *broker);
