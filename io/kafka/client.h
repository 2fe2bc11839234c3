/* Kafka clients set up the one safe way, and blocking calls for commands and background threads. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "core/settings.h"

enum kafka_role {
    KAFKA_WORKER,   /* a member of the group; commits only the offsets that are stored */
    KAFKA_READER,   /* has the group's id and never joins; commits only when told; reports EOF */
    KAFKA_PRODUCER, /* idempotent, partitioning as Java's does */
};

/* The role's configuration with the user's -X properties and our logging. NULL when refused. */
rd_kafka_conf_t *kafka_configure(const struct settings *settings, enum kafka_role role,
                                 struct error *error);

/* Takes the configuration, and waits a few seconds for a broker to answer. A NULL `conf` gives
 * NULL and keeps the error, so the two calls can be nested. */
rd_kafka_t *kafka_open(rd_kafka_conf_t *conf, enum kafka_role role, struct error *error);

/* Closes a consumer first. NULL is allowed. */
void kafka_close(rd_kafka_t *kafka);

/* Every partition of the topics. NULL when one does not exist. The caller destroys the list. */
rd_kafka_topic_partition_list_t *kafka_partitions(rd_kafka_t *kafka, const struct text_list *topics,
                                                  struct error *error);

/* Sets each partition's offset to the group's committed one, negative where there is none. */
MUST_USE bool kafka_committed(rd_kafka_t *kafka, rd_kafka_topic_partition_list_t *partitions,
                              struct error *error);
