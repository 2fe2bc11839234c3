#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "io/kafka/consumer_parts.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

enum {
    /* How long a transaction may hold up a partition before the log says so. */
    TRANSACTION_PATIENCE_MS = 1500,
    /* The longest that a rebalance takes by default. */
    FIRST_ASSIGNMENT_TIMEOUT_MS = 300000,
    /* Parsing a whole batch in one turn would leave the ledger idle with its answer unread. */
    POLL_RECORDS_MAX = 125,
    NUDGE_RECORDS = 8000,
    NUDGE_TIMEOUT_MS = 500,
};

static bool is_cooperative(const struct consumer *consumer)
{
    return text_equal(rd_kafka_rebalance_protocol(consumer->kafka), "COOPERATIVE");
}

static void log_refusal(rd_kafka_error_t *error)
{
    if (!error)
        return;
    log_line(LEVEL_WARN, "kafka_trouble", "Kafka: %s", rd_kafka_error_string(error));
    rd_kafka_error_destroy(error);
}

static void assign(struct consumer *consumer, const partition_list *partitions)
{
    if (is_cooperative(consumer))
        log_refusal(rd_kafka_incremental_assign(consumer->kafka, partitions));
    else
        rd_kafka_assign(consumer->kafka, partitions);
}

static void unassign(struct consumer *consumer, const partition_list *partitions)
{
    for (int i = 0; i < partitions->cnt; i++) {
        const rd_kafka_topic_partition_t *gone = &partitions->elems[i];
        rd_kafka_topic_partition_list_del(consumer->assigned, gone->topic, gone->partition);
        rd_kafka_topic_partition_list_del(consumer->ends, gone->topic, gone->partition);
        if (consumer->pipeline)
            pipeline_revoke(consumer->pipeline, gone->topic, gone->partition);
    }
    if (is_cooperative(consumer))
        log_refusal(rd_kafka_incremental_unassign(consumer->kafka, partitions));
    else
        rd_kafka_assign(consumer->kafka, NULL);
}

static void drop_offer(struct consumer *consumer)
{
    if (consumer->offer)
        rd_kafka_topic_partition_list_destroy(consumer->offer);
    free(consumer->hold_below);
    consumer->offer = NULL;
    consumer->hold_below = NULL;
}

/* A lost assignment needs no care of its own: a stored offset is safe to commit at any time. */
static void on_rebalance(rd_kafka_t *kafka, rd_kafka_resp_err_t code, partition_list *partitions,
                         void *context)
{
    struct consumer *consumer = context;
    drop_offer(consumer);
    consumer->rebalances++;
    /* What a cooperative member gives up has no owner until the round after the next assignment. */
    if (code != RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        consumer->is_handing_over = is_cooperative(consumer) && !rd_kafka_assignment_lost(kafka);
    if (consumer->pipeline)
        pipeline_set_assigned(consumer->pipeline, false);
    if (code != RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS)
        unassign(consumer, partitions);
    else if (consumer->pipeline)
        consumer->offer = rd_kafka_topic_partition_list_copy(partitions);
    else
        assign(consumer, partitions);
}

struct consumer *consumer_open(const struct settings *settings, struct error *error)
{
    rd_kafka_conf_t *conf = kafka_configure(settings, KAFKA_WORKER, error);
    if (!conf)
        return NULL;
    struct consumer *consumer = must_alloc(1, sizeof *consumer);
    rd_kafka_conf_set_opaque(conf, consumer);
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
    consumer->kafka = kafka_open(conf, KAFKA_WORKER, error);
    if (!consumer->kafka) {
        free(consumer);
        return NULL;
    }
    consumer->settings = settings;
    consumer->assigned = rd_kafka_topic_partition_list_new(0);
    consumer->ends = rd_kafka_topic_partition_list_new(0);
    consumer->events = rd_kafka_queue_get_consumer(consumer->kafka);
    consumer->records = rd_kafka_queue_new(consumer->kafka);
    consumer->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    INVARIANT(consumer->bell >= 0);
    static const uint64_t ring = 1;
    rd_kafka_queue_io_event_enable(consumer->events, consumer->bell, &ring, sizeof ring);
    rd_kafka_queue_io_event_enable(consumer->records, consumer->bell, &ring, sizeof ring);
    return consumer;
}

rd_kafka_t *consumer_client(const struct consumer *consumer)
{
    return consumer->kafka;
}

/* Before 2.3, librdkafka aborts when a cooperative member that has joined the group is destroyed
 * ahead of its first assignment. */
static void await_first_assignment(struct consumer *consumer)
{
    char assignors[128] = "";
    size_t size = sizeof assignors - 1;
    rd_kafka_conf_get(rd_kafka_conf(consumer->kafka), "partition.assignment.strategy", assignors,
                      &size);
    if (!consumer->has_subscribed || !strstr(assignors, "cooperative") ||
        rd_kafka_version() >= 0x02030000)
        return;
    int64_t deadline_ms = clock_steady_ms() + FIRST_ASSIGNMENT_TIMEOUT_MS;
    while (consumer->rebalances == 0 && clock_steady_ms() < deadline_ms) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(consumer->kafka, 50);
        if (message)
            rd_kafka_message_destroy(message);
    }
}

static void *close_now(void *context)
{
    struct consumer *consumer = context;
    await_first_assignment(consumer);
    /* The group waits for an answer to its offer, even from a member that is leaving. */
    if (consumer->offer)
        assign(consumer, consumer->offer);
    drop_offer(consumer);
    rd_kafka_consumer_close(consumer->kafka);
    rd_kafka_queue_destroy(consumer->records);
    rd_kafka_queue_destroy(consumer->events);
    rd_kafka_destroy(consumer->kafka);
    rd_kafka_topic_partition_list_destroy(consumer->assigned);
    rd_kafka_topic_partition_list_destroy(consumer->ends);
    if (consumer->check)
        rd_kafka_topic_partition_list_destroy(consumer->check);
    close(consumer->bell);
    free(consumer);
    return NULL;
}

/* Closing waits long for a broker that is away, and older librdkafka can hang in it. */
bool consumer_close(struct consumer *consumer, int64_t timeout_ms)
{
    if (!consumer)
        return true;
    INVARIANT(!consumer->pipeline);
    pthread_t thread;
    INVARIANT(pthread_create(&thread, NULL, close_now, consumer) == 0);
    int64_t deadline_ms = clock_unix_ms() + timeout_ms;
    struct timespec deadline = {deadline_ms / 1000, deadline_ms % 1000 * 1000000};
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

static void on_bell(evutil_socket_t bell, short events, void *context)
{
    (void)events, (void)context;
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

void consumer_attach(struct consumer *consumer, struct event_base *base, struct pipeline *pipeline)
{
    if (consumer->pipeline)
        return;
    consumer->pipeline = pipeline;
    consumer->has_subscribed = true;
    consumer->listener = event_new(base, consumer->bell, EV_READ | EV_PERSIST, on_bell, NULL);
    INVARIANT(consumer->listener);
    event_add(consumer->listener, NULL);
    const struct text_list *names = &consumer->settings->topics;
    partition_list *topics = rd_kafka_topic_partition_list_new(0);
    for (size_t i = 0; i < names->count; i++)
        rd_kafka_topic_partition_list_add(topics, names->items[i], RD_KAFKA_PARTITION_UA);
    consumer->last_error = rd_kafka_subscribe(consumer->kafka, topics);
    if (consumer->last_error)
        log_line(LEVEL_ERROR, "kafka_trouble", "Kafka: cannot subscribe: %s",
                 rd_kafka_err2str(consumer->last_error));
    rd_kafka_topic_partition_list_destroy(topics);
}

void consumer_detach(struct consumer *consumer)
{
    if (consumer->listener)
        event_free(consumer->listener);
    consumer->listener = NULL;
    consumer->pipeline = NULL;
}

bool consumer_has_offer(const struct consumer *consumer)
{
    return consumer->offer != NULL;
}

void consumer_accept(struct consumer *consumer)
{
    for (int i = 0; i < consumer->offer->cnt; i++) {
        rd_kafka_topic_partition_t *offered = &consumer->offer->elems[i];
        /* Only a partition that was never committed may start wherever its log does. */
        if (offered->offset < 0)
            offered->offset = RD_KAFKA_OFFSET_BEGINNING;
        rd_kafka_queue_t *queue =
            rd_kafka_queue_get_partition(consumer->kafka, offered->topic, offered->partition);
        INVARIANT(queue);
        rd_kafka_queue_forward(queue, consumer->records);
        rd_kafka_queue_destroy(queue);
        rd_kafka_topic_partition_list_add(consumer->assigned, offered->topic, offered->partition)
            ->offset = offered->offset;
        pipeline_assign(consumer->pipeline, offered->topic, offered->partition,
                        consumer->hold_below[i]);
    }
    assign(consumer, consumer->offer);
    drop_offer(consumer);
    pipeline_set_assigned(consumer->pipeline, !consumer->is_handing_over);
    consumer->is_handing_over = false;
    log_line(LEVEL_INFO, "assigned", "reading %s",
             output_count_of(consumer->assigned->cnt, "partition").text);
}

static bool survive_error(struct consumer *consumer, const rd_kafka_message_t *message,
                          struct error *error)
{
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        consumer_explain_gap(consumer, message, error);
        return false;
    /* After the last three, librdkafka would skip the records that it cannot read. */
    case RD_KAFKA_RESP_ERR__FATAL:
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__BAD_MSG:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
        return error_set(error, "cannot go on reading from Kafka: %s",
                         rd_kafka_message_errstr(message));
    default:
        if (message->err != consumer->last_error)
            log_line(LEVEL_WARN, "kafka_trouble", "Kafka: %s", rd_kafka_message_errstr(message));
        consumer->last_error = message->err;
        return true;
    }
}

static bool deliver(struct consumer *consumer, const rd_kafka_message_t *message, int64_t now_ms,
                    int64_t unix_ms)
{
    int64_t written_ms = rd_kafka_message_timestamp(message, NULL);
    struct record record = {
        .topic = rd_kafka_topic_name(message->rkt),
        .partition = message->partition,
        .offset = message->offset,
        .age_ms = written_ms > 0 ? unix_ms - written_ms : 0,
        .value = message->payload,
        .value_length = message->len,
    };
    consumer->since_nudge++;
    return pipeline_add_record(consumer->pipeline, &record, now_ms);
}

/* Reading stops at an open transaction, and committed records may lie behind it. So a partition has
 * not ended before it is read as far as its log went when it first seemed to. */
static void note_end(struct consumer *consumer, const rd_kafka_message_t *message, int64_t now_ms)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    int64_t low = 0;
    int64_t high = 0;
    rd_kafka_get_watermark_offsets(consumer->kafka, topic, message->partition, &low, &high);
    rd_kafka_topic_partition_t *end =
        rd_kafka_topic_partition_list_find(consumer->ends, topic, message->partition);
    if (!end) {
        end = rd_kafka_topic_partition_list_add(consumer->ends, topic, message->partition);
        end->offset = high;
    }
    bool is_short = message->offset < min_i64(end->offset, high);
    end->err = is_short ? RD_KAFKA_RESP_ERR__IN_PROGRESS : RD_KAFKA_RESP_ERR_NO_ERROR;
    if (is_short)
        consumer->explain_wait_at_ms = now_ms + TRANSACTION_PATIENCE_MS;
    else
        pipeline_partition_end(consumer->pipeline, topic, message->partition, message->offset);
}

static void explain_wait(struct consumer *consumer, int64_t now_ms)
{
    if (consumer->explain_wait_at_ms == 0 || now_ms < consumer->explain_wait_at_ms)
        return;
    consumer->explain_wait_at_ms = 0;
    for (int i = 0; i < consumer->ends->cnt; i++) {
        const rd_kafka_topic_partition_t *end = &consumer->ends->elems[i];
        if (end->err)
            log_line(LEVEL_INFO, "open_transaction",
                     "topic %s partition %" PRId32 " waits for a producer to end its transaction",
                     end->topic, end->partition);
    }
}

/* One message at a time: the calls that return a batch can lose records in a rebalance. */
static enum poll_result poll_records(struct consumer *consumer, struct error *error)
{
    size_t room = (size_t)min_i64((int64_t)pipeline_room(consumer->pipeline), POLL_RECORDS_MAX);
    if (room == 0)
        return POLL_DONE;
    int64_t now_ms = clock_steady_ms();
    int64_t unix_ms = clock_unix_ms();
    bool ok = true;
    for (; ok && room > 0; room--) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(consumer->records, 0);
        if (!message) {
            explain_wait(consumer, now_ms);
            return POLL_DONE;
        }
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            note_end(consumer, message, now_ms);
        else if (message->err)
            ok = survive_error(consumer, message, error);
        else if (!deliver(consumer, message, now_ms, unix_ms))
            room = 1;
        rd_kafka_message_destroy(message);
    }
    return ok ? POLL_MORE : POLL_FATAL;
}

enum poll_result consumer_poll(struct consumer *consumer, struct error *error)
{
    if (!consumer->pipeline)
        return POLL_DONE;
    for (rd_kafka_message_t *message; (message = rd_kafka_consumer_poll(consumer->kafka, 0));) {
        /* A record here would be out of its partition's order. */
        INVARIANT(message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF);
        bool ok = survive_error(consumer, message, error);
        rd_kafka_message_destroy(message);
        if (!ok)
            return POLL_FATAL;
    }
    return poll_records(consumer, error);
}

partition_list *consumer_needs_nudge(struct consumer *consumer)
{
    if (consumer->since_nudge < NUDGE_RECORDS / 2 || consumer->assigned->cnt == 0 ||
        rd_kafka_version() >= 0x02020000 ||
        rd_kafka_queue_length(consumer->records) > NUDGE_RECORDS)
        return NULL;
    consumer->since_nudge = 0;
    partition_list *request = rd_kafka_topic_partition_list_new(consumer->assigned->cnt);
    for (int i = 0; i < consumer->assigned->cnt; i++) {
        const rd_kafka_topic_partition_t *each = &consumer->assigned->elems[i];
        rd_kafka_topic_partition_list_add(request, each->topic, each->partition)->offset =
            RD_KAFKA_OFFSET_END;
    }
    return request;
}

void consumer_nudge(struct consumer *consumer, partition_list *request)
{
    rd_kafka_offsets_for_times(consumer->kafka, request, NUDGE_TIMEOUT_MS);
    rd_kafka_topic_partition_list_destroy(request);
}

void consumer_store(struct consumer *consumer, const struct checkpoint *checkpoint)
{
    if (consumer->is_void)
        return;
    partition_list *offsets = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(offsets, checkpoint->topic, checkpoint->partition)->offset =
        checkpoint->position;
    /* It fails only for a partition that has just gone, whose records then come again. */
    if (rd_kafka_offsets_store(consumer->kafka, offsets) || offsets->elems[0].err)
        log_line(LEVEL_DEBUG, "offset_not_stored", "%s [%" PRId32 "]: %s", checkpoint->topic,
                 checkpoint->partition, rd_kafka_err2str(offsets->elems[0].err));
    rd_kafka_topic_partition_list_destroy(offsets);
}

int64_t consumer_lag(const struct consumer *consumer)
{
    int64_t lag = consumer->pipeline && consumer->assigned->cnt > 0 ? 0 : -1;
    for (int i = 0; lag >= 0 && i < consumer->assigned->cnt; i++) {
        const rd_kafka_topic_partition_t *start = &consumer->assigned->elems[i];
        int64_t low = 0;
        int64_t high = 0;
        rd_kafka_get_watermark_offsets(consumer->kafka, start->topic, start->partition, &low,
                                       &high);
        lag += max_i64(
            max_i64(high, 0) - max_i64(consumer_position(consumer, start), max_i64(low, 0)), 0);
    }
    return lag;
}
