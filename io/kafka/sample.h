/* Reads the one record that shows whether a log is the one that a mark was taken from. */
#pragma once

#include "io/kafka/client.h"

struct mark kafka_mark_of(const rd_kafka_message_t *message);

/* Blocks. `sampler` has the role KAFKA_SAMPLER. */
MUST_USE bool kafka_sample(rd_kafka_t *sampler, const char *topic, int32_t partition,
                           struct mark mark, struct log_sample *sample, struct error *error);
