/* How long a topic keeps its records. */
#pragma once

#include "io/kafka/client.h"

struct retention {
    bool compacts;
    int64_t time_ms; /* negative: no limit */
    int64_t bytes;   /* likewise */
};

/* Needs the right to DescribeConfigs on the topic. */
MUST_USE bool retention_read(rd_kafka_t *kafka, const char *topic, struct retention *retention,
                             struct error *error);

/* A format, for the topic's name. */
#define RETENTION_COMPACTED                                                                        \
    "%s is compacted, so a command can be replaced by a later one with its key before it is "      \
    "read; set cleanup.policy=delete"
