#include "io/kafka/sample.h"

enum {
    ANSWER_TIMEOUT_MS = 5000,
};

struct mark kafka_mark_of(const rd_kafka_message_t *message)
{
    return mark_of_record(message->offset, rd_kafka_message_timestamp(message, NULL),
                          message->payload, message->len);
}

/* From an offset that is out of range, a sampler reads the log's first record. */
static bool read_first(rd_kafka_t *sampler, const char *topic, int32_t partition, int64_t from,
                       struct mark *found, struct error *error)
{
    rd_kafka_topic_partition_list_t *start = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(start, topic, partition)->offset = from;
    rd_kafka_resp_err_t code = rd_kafka_assign(sampler, start);
    rd_kafka_topic_partition_list_destroy(start);
    rd_kafka_message_t *message = code ? NULL : rd_kafka_consumer_poll(sampler, ANSWER_TIMEOUT_MS);
    if (!code)
        code = message ? message->err : RD_KAFKA_RESP_ERR__TIMED_OUT;
    *found = code ? (struct mark){.kind = MARK_EMPTY} : kafka_mark_of(message);
    if (message)
        rd_kafka_message_destroy(message);
    rd_kafka_assign(sampler, NULL);
    /* The rest of the record's batch stays in memory until it is polled for. */
    while ((message = rd_kafka_consumer_poll(sampler, 0)))
        rd_kafka_message_destroy(message);
    return !code || code == RD_KAFKA_RESP_ERR__PARTITION_EOF ||
           error_set(error, "cannot read %s partition %d: %s", topic, partition,
                     rd_kafka_err2str(code));
}

bool kafka_sample(rd_kafka_t *sampler, const char *topic, int32_t partition, struct mark mark,
                  struct log_sample *sample, struct error *error)
{
    struct log_range *range = &sample->range;
    sample->found = (struct mark){.kind = MARK_EMPTY};
    if (!kafka_log_range(sampler, topic, partition, range, ANSWER_TIMEOUT_MS, error))
        return false;
    if (mark.kind != MARK_UNKNOWN) {
        int64_t from = max_i64(mark.kind == MARK_RECORD ? mark.offset : 0, range->low);
        return from >= range->high ||
               read_first(sampler, topic, partition, from, &sample->found, error);
    }
    /* A log may end in any number of transaction markers and aborted records. */
    for (int64_t from = range->high, step = 1;
         from > range->low && sample->found.kind == MARK_EMPTY; step *= 2) {
        from = max_i64(from - step, range->low);
        if (!read_first(sampler, topic, partition, from, &sample->found, error))
            return false;
    }
    return true;
}
