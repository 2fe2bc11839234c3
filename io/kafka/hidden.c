#include "io/kafka/hidden.h"

#include "io/sys/clock.h"
#include "io/sys/output.h"

enum {
    ANSWER_MS = 10000,
    /* A healthy producer ends its transaction sooner. */
    PATIENCE_MS = 2000,
    POLL_MS = 100,
};

rd_kafka_t *hidden_open_observer(const struct settings *settings, int timeout_ms,
                                 struct error *error)
{
    rd_kafka_conf_t *conf = kafka_configure(settings, KAFKA_READER, error);
    if (conf)
        INVARIANT(rd_kafka_conf_set(conf, "isolation.level", "read_uncommitted", NULL, 0) ==
                  RD_KAFKA_CONF_OK);
    return kafka_open_within(conf, KAFKA_READER, timeout_ms, error);
}

static bool read_ends(rd_kafka_t *observer, rd_kafka_topic_partition_list_t *ends,
                      struct error *error)
{
    for (rd_kafka_topic_partition_t *at = ends->elems; at < ends->elems + ends->cnt; at++) {
        struct log_range range;
        if (!kafka_log_range(observer, at->topic, at->partition, &range, ANSWER_MS, error))
            return false;
        at->offset = range.high;
    }
    return true;
}

static bool await_ends(rd_kafka_t *reader, const rd_kafka_topic_partition_list_t *ends,
                       struct hidden *hidden, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_MS;
    for (const rd_kafka_topic_partition_t *at = ends->elems; at < ends->elems + ends->cnt; at++) {
        struct log_range range;
        for (;; clock_sleep_ms(POLL_MS)) {
            if (!kafka_log_range(reader, at->topic, at->partition, &range, ANSWER_MS, error))
                return false;
            if (range.high >= at->offset || clock_steady_ms() >= deadline_ms)
                break;
        }
        if (range.high >= at->offset)
            continue;
        hidden->records += at->offset - range.high;
        error_format(&hidden->warning,
                     "a producer's open transaction, as in %s partition %d, hides up to %s, which "
                     "this report lacks; try again when it has ended",
                     at->topic, at->partition, output_count_of(hidden->records, "record").text);
    }
    return true;
}

bool hidden_find(const struct settings *settings, struct hidden *hidden, struct error *error)
{
    *hidden = (struct hidden){0};
    rd_kafka_t *reader =
        kafka_open(kafka_configure(settings, KAFKA_READER, error), KAFKA_READER, error);
    rd_kafka_t *observer = reader ? hidden_open_observer(settings, ANSWER_MS, error) : NULL;
    rd_kafka_topic_partition_list_t *ends =
        observer ? kafka_partitions(observer, &settings->topics, error) : NULL;
    bool ok = ends && read_ends(observer, ends, error) && await_ends(reader, ends, hidden, error);
    if (ends)
        rd_kafka_topic_partition_list_destroy(ends);
    kafka_close(observer);
    kafka_close(reader);
    return ok;
}
