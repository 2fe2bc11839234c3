/* The inside of a consumer. */
#pragma once

#include "io/kafka/consumer.h"

typedef rd_kafka_topic_partition_list_t partition_list;

struct consumer {
    const struct settings *settings;
    rd_kafka_t *kafka;
    rd_kafka_queue_t *events;
    rd_kafka_queue_t *records;
    int bell;
    struct event *listener;
    struct pipeline *pipeline; /* NULL while detached */
    partition_list *offer;
    int64_t *hold_below;      /* for each partition of the offer */
    partition_list *assigned; /* with the group's offsets, as last seen */
    bool has_subscribed;
    bool is_handing_over;
    uint64_t rebalances;
    rd_kafka_resp_err_t last_error;
    int64_t since_nudge; /* records */

    /* How far each log went when its partition first seemed to end; `err` while it falls short. */
    partition_list *ends;
    int64_t explain_wait_at_ms; /* 0: nothing to explain */

    /* Between consumer_check_begin and consumer_check_end. */
    partition_list *check;
    uint64_t check_rebalances;
    rd_kafka_resp_err_t check_error;
    bool is_void; /* its positions are those of a deleted topic */
};

/* consumer_offsets.c */
int64_t consumer_position(const struct consumer *consumer,
                          const rd_kafka_topic_partition_t *assigned);
/* Blocks. Puts an offset that is out of range into words. */
void consumer_explain_gap(struct consumer *consumer, const rd_kafka_message_t *message,
                          struct error *error);
