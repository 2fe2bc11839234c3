#include "io/kafka/consumer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"
#include "io/recovery/witness.h"

typedef rd_kafka_topic_partition_list_t partition_list;

enum {
    NUDGE_RECORDS = 8000,
    NUDGE_TIMEOUT_MS = 500,
};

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
    partition_list *assigned; /* with the offsets that they started from */
    rd_kafka_resp_err_t last_error;
    int64_t since_nudge; /* records */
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
    (void)kafka;
    struct consumer *consumer = context;
    drop_offer(consumer);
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

static void *close_now(void *context)
{
    struct consumer *consumer = context;
    /* The group waits for an answer to its offer, even from a member that is leaving. */
    if (consumer->offer)
        assign(consumer, consumer->offer);
    drop_offer(consumer);
    rd_kafka_consumer_close(consumer->kafka);
    rd_kafka_queue_destroy(consumer->records);
    rd_kafka_queue_destroy(consumer->events);
    rd_kafka_destroy(consumer->kafka);
    rd_kafka_topic_partition_list_destroy(consumer->assigned);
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

static void apply_holds(struct consumer *consumer, const PGresult *holds)
{
    free(consumer->hold_below);
    consumer->hold_below = must_alloc((size_t)consumer->offer->cnt, sizeof *consumer->hold_below);
    for (int i = 0; i < PQntuples(holds); i++) {
        const rd_kafka_topic_partition_t *offered = rd_kafka_topic_partition_list_find(
            consumer->offer, db_text(holds, i, 0), (int32_t)db_integer(holds, i, 1));
        if (offered)
            consumer->hold_below[offered - consumer->offer->elems] = db_integer(holds, i, 2);
    }
}

bool consumer_admit(struct consumer *consumer, PGconn *db, bool *paused, struct error *error)
{
    if ((consumer->offer->cnt > 0 && !kafka_committed(consumer->kafka, consumer->offer, error)) ||
        !witness_check_offsets(db, consumer->kafka, consumer->settings, error))
        return false;
    PGresult *holds = db_query(db,
                               "SELECT topic, partition, hold_below FROM chargeonce.checkpoints"
                               " WHERE group_id = $1 AND hold_below > 0",
                               DB_PARAMS(consumer->settings->group), error);
    PGresult *pauses =
        holds ? db_query(db, "SELECT FROM chargeonce.pauses", DB_NO_PARAMS, error) : NULL;
    bool ok = pauses != NULL;
    apply_holds(consumer, holds);
    *paused = PQntuples(pauses) > 0;
    PQclear(holds);
    PQclear(pauses);
    return ok;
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
    pipeline_set_assigned(consumer->pipeline, true);
    log_line(LEVEL_INFO, "assigned", "reading %d partitions", consumer->assigned->cnt);
}

static int64_t position_of(const struct consumer *consumer, const rd_kafka_topic_partition_t *start)
{
    return max_i64(pipeline_position(consumer->pipeline, start->topic, start->partition),
                   start->offset);
}

/* The worker is about to stop, so it may block to get the message right. */
static void explain_gap(struct consumer *consumer, const rd_kafka_message_t *message,
                        struct error *error)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    int64_t low = 0;
    int64_t high = 0;
    int64_t wanted = message->offset;
    const rd_kafka_topic_partition_t *start =
        rd_kafka_topic_partition_list_find(consumer->assigned, topic, message->partition);
    if (wanted < 0 && start)
        wanted = position_of(consumer, start);
    if (rd_kafka_query_watermark_offsets(consumer->kafka, topic, message->partition, &low, &high,
                                         5000))
        error_format(error, "Kafka no longer has offset %" PRId64, wanted);
    else if (wanted < low)
        error_format(error, "retention has removed offsets %" PRId64 " to %" PRId64 " unread",
                     wanted, low - 1);
    else
        error_format(error, "the group is at offset %" PRId64 " and the log ends at %" PRId64,
                     wanted, high);
    error_format(error,
                 "topic %s partition %" PRId32 ": %s. Have the producer publish the missing "
                 "commands again, which is safe, and go on with `chargeonce resume "
                 "--accept-offsets`",
                 topic, message->partition, error->message);
}

static bool survive_error(struct consumer *consumer, const rd_kafka_message_t *message,
                          struct error *error)
{
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        explain_gap(consumer, message, error);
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

/* One message at a time: the calls that return a batch can lose records in a rebalance. */
static enum poll_result poll_records(struct consumer *consumer, struct error *error)
{
    size_t room = pipeline_room(consumer->pipeline);
    if (room == 0)
        return POLL_DONE;
    int64_t now_ms = clock_steady_ms();
    int64_t unix_ms = clock_unix_ms();
    bool ok = true;
    for (; ok && room > 0; room--) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(consumer->records, 0);
        if (!message)
            return POLL_DONE;
        if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
            pipeline_partition_end(consumer->pipeline, rd_kafka_topic_name(message->rkt),
                                   message->partition, message->offset);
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
        lag +=
            max_i64(max_i64(high, 0) - max_i64(position_of(consumer, start), max_i64(low, 0)), 0);
    }
    return lag;
}
