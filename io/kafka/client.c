#include "io/kafka/client.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "io/kafka/oauth.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"

enum {
    ANSWER_TIMEOUT_MS = 8000,
    COMMIT_RETRY_MS = 250,
    QUIET_MS = 60000,
    SCRAM_FIXED_IN = 0x02060100,
    DESCRIBE_TIMEOUT_MS = 10000,
};

/* librdkafka reports from its own threads, and its opaque pointer is the caller's. All clients of
 * a process talk to one cluster, so they share this. */
static struct {
    pthread_mutex_t lock;
    int opening; /* clients whose failure kafka_open is about to report */
    int64_t quiet_until_ms;
    char last[400];
} trouble = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_trouble(const char *message, bool names_cause)
{
    int64_t now_ms = clock_steady_ms();
    pthread_mutex_lock(&trouble.lock);
    if (names_cause || !*trouble.last)
        text_copy(trouble.last, sizeof trouble.last, message);
    bool is_news = trouble.opening == 0 && now_ms >= trouble.quiet_until_ms;
    if (is_news)
        trouble.quiet_until_ms = now_ms + QUIET_MS;
    pthread_mutex_unlock(&trouble.lock);
    log_line(is_news ? LEVEL_WARN : LEVEL_DEBUG, "kafka_trouble", "Kafka: %s", message);
}

static void on_log(const rd_kafka_t *kafka, int level, const char *facility, const char *message)
{
    (void)kafka;
    bool failure = text_equal(facility, "FAIL");
    /* CONFWARN is about producers' properties in a consumer: one configuration serves both. GETPID
     * is a producer's wait for its id, which a broker that has just started makes. */
    if (level < LOG_DEBUG && (failure || level <= LOG_WARNING) &&
        !text_equal(facility, "CONFWARN") && !text_equal(facility, "GETPID"))
        note_trouble(message, failure);
    else
        log_line(LEVEL_DEBUG, "kafka", "%s: %s", facility, message);
}

static void on_error(rd_kafka_t *kafka, int code, const char *reason, void *opaque)
{
    (void)opaque;
    char cause[512];
    /* Every other error has been through on_log already. */
    if (code == RD_KAFKA_RESP_ERR__FATAL && rd_kafka_fatal_error(kafka, cause, sizeof cause))
        log_line(LEVEL_ERROR, "kafka_fatal", "Kafka: %s", cause);
    else
        log_line(LEVEL_DEBUG, "kafka", "%s", reason);
}

void kafka_route_logs(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
}

static void count_opening(int change)
{
    pthread_mutex_lock(&trouble.lock);
    trouble.opening += change;
    pthread_mutex_unlock(&trouble.lock);
}

static void read_property(rd_kafka_t *kafka, const char *name, char *value, size_t size)
{
    if (rd_kafka_conf_get(rd_kafka_conf(kafka), name, value, &size) != RD_KAFKA_CONF_OK)
        *value = '\0';
}

static void explain_silence(rd_kafka_t *kafka, rd_kafka_resp_err_t code, struct error *error)
{
    char brokers[128] = "";
    char mechanism[32] = "";
    char cause[sizeof trouble.last];
    read_property(kafka, "bootstrap.servers", brokers, sizeof brokers - 1);
    read_property(kafka, "sasl.mechanisms", mechanism, sizeof mechanism - 1);
    pthread_mutex_lock(&trouble.lock);
    text_copy(cause, sizeof cause, *trouble.last ? trouble.last : rd_kafka_err2str(code));
    pthread_mutex_unlock(&trouble.lock);
    if (strstr(mechanism, "SCRAM") && strstr(cause, "SASL") && rd_kafka_version() < SCRAM_FIXED_IN)
        error_format(
            error,
            "cannot log in to Kafka at %s: %s; against Kafka 4, SCRAM fails even with the "
            "right password before librdkafka 2.6.1, and this is %s; use the container image, or "
            "build with deploy/build-with-librdkafka.sh",
            brokers, cause, rd_kafka_version_str());
    else if (strstr(mechanism, "OAUTHBEARER") && strstr(cause, "SASL"))
        error_format(
            error, "cannot log in to Kafka at %s: %s; check the token's audience, issuer and scope",
            brokers, cause);
    else
        error_format(error, "cannot reach Kafka at %s: %s; check --brokers and -X", brokers, cause);
}

static bool hears_broker(rd_kafka_t *kafka, int timeout_ms, struct error *error)
{
    const struct rd_kafka_metadata *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka, 0, NULL, &metadata, timeout_ms);
    if (code)
        explain_silence(kafka, code, error);
    else
        rd_kafka_metadata_destroy(metadata);
    return !code;
}

static rd_kafka_t *connect_client(rd_kafka_conf_t *conf, enum kafka_role role, int timeout_ms,
                                  struct error *error)
{
    char cause[512];
    rd_kafka_type_t type = role == KAFKA_PRODUCER ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER;
    rd_kafka_t *kafka = rd_kafka_new(type, conf, cause, sizeof cause);
    if (!kafka) {
        rd_kafka_conf_destroy(conf);
        error_format(error, "Kafka's settings are refused: %s; check -X", cause);
        return NULL;
    }
    if (!oauth_start(kafka, error) || !hears_broker(kafka, timeout_ms, error)) {
        rd_kafka_destroy_flags(kafka, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
        return NULL;
    }
    if (type == RD_KAFKA_CONSUMER)
        rd_kafka_poll_set_consumer(kafka);
    return kafka;
}

rd_kafka_t *kafka_open_within(rd_kafka_conf_t *conf, enum kafka_role role, int timeout_ms,
                              struct error *error)
{
    if (!conf)
        return NULL;
    count_opening(1);
    rd_kafka_t *kafka = connect_client(conf, role, timeout_ms, error);
    count_opening(-1);
    return kafka;
}

rd_kafka_t *kafka_open(rd_kafka_conf_t *conf, enum kafka_role role, struct error *error)
{
    return kafka_open_within(conf, role, ANSWER_TIMEOUT_MS, error);
}

void kafka_close(rd_kafka_t *kafka)
{
    if (!kafka)
        return;
    if (rd_kafka_type(kafka) == RD_KAFKA_CONSUMER)
        rd_kafka_consumer_close(kafka);
    rd_kafka_destroy(kafka);
}

static bool add_partitions(rd_kafka_t *kafka, const char *name,
                           rd_kafka_topic_partition_list_t *partitions, struct error *error)
{
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    const struct rd_kafka_metadata *metadata = NULL;
    rd_kafka_resp_err_t code =
        topic ? rd_kafka_metadata(kafka, 0, topic, &metadata, ANSWER_TIMEOUT_MS)
              : rd_kafka_last_error();
    if (metadata) {
        code = metadata->topic_cnt == 1 ? metadata->topics->err
                                        : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        if (!code)
            rd_kafka_topic_partition_list_add_range(partitions, name, 0,
                                                    metadata->topics->partition_cnt - 1);
        rd_kafka_metadata_destroy(metadata);
    }
    if (topic)
        rd_kafka_topic_destroy(topic);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
        return error_set(error, "Kafka has no topic \"%s\"; create it or check --topic", name);
    return !code || error_set(error, "cannot read the partitions of topic \"%s\": %s", name,
                              rd_kafka_err2str(code));
}

rd_kafka_topic_partition_list_t *kafka_partitions(rd_kafka_t *kafka, const struct text_list *topics,
                                                  struct error *error)
{
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(8);
    for (size_t i = 0; i < topics->count; i++) {
        if (!add_partitions(kafka, topics->items[i], partitions, error)) {
            rd_kafka_topic_partition_list_destroy(partitions);
            return NULL;
        }
    }
    return partitions;
}

bool kafka_log_range(rd_kafka_t *kafka, const char *topic, int32_t partition,
                     struct log_range *range, int timeout_ms, struct error *error)
{
    rd_kafka_resp_err_t code = rd_kafka_query_watermark_offsets(
        kafka, topic, partition, &range->low, &range->high, timeout_ms);
    return !code ||
           error_set(error,
                     "cannot read the offsets of %s partition %d: %s; check that it has a leader",
                     topic, partition, rd_kafka_err2str(code));
}

bool kafka_committed(rd_kafka_t *kafka, rd_kafka_topic_partition_list_t *partitions,
                     struct error *error)
{
    /* A new cluster creates its offsets topic at the first such request. */
    int64_t deadline_ms = clock_steady_ms() + 2 * ANSWER_TIMEOUT_MS;
    rd_kafka_resp_err_t code;
    for (;; clock_sleep_ms(100)) {
        int64_t left_ms = deadline_ms - clock_steady_ms();
        code = rd_kafka_committed(kafka, partitions, (int)max_i64(left_ms, 1));
        for (int i = 0; !code && i < partitions->cnt; i++)
            code = partitions->elems[i].err;
        if (left_ms <= 0 || (code != RD_KAFKA_RESP_ERR_NOT_COORDINATOR &&
                             code != RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE &&
                             code != RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS))
            break;
    }
    return !code || error_set(error, "cannot read the group's offsets from Kafka: %s",
                              rd_kafka_err2str(code));
}

/* A commit that fails for some partitions only is reported as a success, so read each result. */
static rd_kafka_resp_err_t commit_once(rd_kafka_t *kafka,
                                       const rd_kafka_topic_partition_list_t *offsets)
{
    rd_kafka_resp_err_t code = rd_kafka_commit(kafka, offsets, 0);
    rd_kafka_topic_partition_list_t *stored = rd_kafka_topic_partition_list_copy(offsets);
    if (!code)
        code = rd_kafka_committed(kafka, stored, ANSWER_TIMEOUT_MS);
    for (int i = 0; !code && i < stored->cnt; i++) {
        if (stored->elems[i].offset != offsets->elems[i].offset)
            code = RD_KAFKA_RESP_ERR__PARTIAL;
    }
    rd_kafka_topic_partition_list_destroy(stored);
    return code;
}

bool kafka_commit(rd_kafka_t *kafka, const rd_kafka_topic_partition_list_t *offsets,
                  int64_t patience_ms, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + patience_ms;
    for (int tries = 0;; tries++, clock_sleep_ms(COMMIT_RETRY_MS)) {
        rd_kafka_resp_err_t code = commit_once(kafka, offsets);
        bool has_members = code == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
                           code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
                           code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
        if (!has_members || patience_ms == 0)
            return !code || error_set(error, "%s", rd_kafka_err2str(code));
        if (clock_steady_ms() > deadline_ms)
            return error_set(error, "it has members; stop them and try again");
        if (tries == 0)
            log_line(LEVEL_INFO, "group_in_use", "waiting for the group's members to leave");
    }
}

struct record_content kafka_content_of(const rd_kafka_message_t *message, struct buffer *packed)
{
    rd_kafka_headers_t *headers = NULL;
    size_t count = rd_kafka_message_headers(message, &headers) ? 0 : rd_kafka_header_cnt(headers);
    buffer_clear(packed);
    for (size_t i = 0; i < count; i++) {
        struct header header;
        const void *value;
        rd_kafka_header_get_all(headers, i, &header.key, &value, &header.length);
        header.value = value;
        headers_add(packed, header);
    }
    return (struct record_content){
        .value = message->payload,
        .length = message->len,
        .headers = headers_of(packed),
        .topic = rd_kafka_topic_name(message->rkt),
        .published_unix_ms = record_written_ms(rd_kafka_message_timestamp(message, NULL)),
    };
}

rd_kafka_headers_t *kafka_headers_from(struct headers headers)
{
    rd_kafka_headers_t *list = headers.length > 0 ? rd_kafka_headers_new(1) : NULL;
    for (struct header header; headers_next(&headers, &header);)
        rd_kafka_header_add(list, header.key, -1, header.value, (ssize_t)header.length);
    return list;
}

static struct retention retention_from(const rd_kafka_ConfigResource_t *resource)
{
    struct retention retention = {.time_ms = -1, .bytes = -1};
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigEntry_name(entries[i]);
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value && text_equal(name, "cleanup.policy"))
            retention.compacts = strstr(value, "compact") != NULL;
        else if (value && text_equal(name, "retention.ms"))
            retention.time_ms = strtoll(value, NULL, 10);
        else if (value && text_equal(name, "retention.bytes"))
            retention.bytes = strtoll(value, NULL, 10);
    }
    return retention;
}

static bool take_retention(rd_kafka_event_t *event, struct retention *retention,
                           struct error *error)
{
    if (rd_kafka_event_error(event))
        return error_set(error, "%s", rd_kafka_event_error_string(event));
    size_t count = 0;
    const rd_kafka_ConfigResource_t **resources = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(event), &count);
    rd_kafka_resp_err_t code =
        count == 1 ? rd_kafka_ConfigResource_error(resources[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (code)
        return error_set(error, "%s", rd_kafka_err2str(code));
    *retention = retention_from(resources[0]);
    return true;
}

bool kafka_retention(rd_kafka_t *kafka, const char *topic, struct retention *retention,
                     struct error *error)
{
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_DescribeConfigs(kafka, &resource, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, DESCRIBE_TIMEOUT_MS);
    bool ok = event ? take_retention(event, retention, error) : error_set(error, "no answer");
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    rd_kafka_ConfigResource_destroy(resource);
    return ok;
}
