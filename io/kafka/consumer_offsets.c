/* Where a consumer's partitions start, and the ways in which an offset can skip records. */
#include <inttypes.h>
#include <stdlib.h>

#include "io/app/recovery/witness.h"
#include "io/kafka/consumer_parts.h"

enum {
    RANGE_TIMEOUT_MS = 5000,
    CHECK_TIMEOUT_MS = 1000,
};

int64_t consumer_position(const struct consumer *consumer,
                          const rd_kafka_topic_partition_t *assigned)
{
    return max_i64(pipeline_position(consumer->pipeline, assigned->topic, assigned->partition),
                   assigned->offset);
}

/* `range` is NULL when it is not known. */
static void describe_gap(const char *topic, int32_t partition, int64_t wanted,
                         const struct log_range *range, struct error *error)
{
    if (!range)
        error_format(error, "Kafka no longer has offset %" PRId64, wanted);
    else if (wanted < range->low)
        error_format(error, "retention has removed offsets %" PRId64 " to %" PRId64 " unread",
                     wanted, range->low - 1);
    else
        error_format(error, "the group is at offset %" PRId64 " and the log ends at %" PRId64,
                     wanted, range->high);
    error_format(error,
                 "topic %s partition %" PRId32 ": %s. Have the producer publish the missing "
                 "commands again, which is safe, and go on with `chargeonce resume "
                 "--accept-offsets`",
                 topic, partition, error->message);
}

void consumer_explain_gap(struct consumer *consumer, const rd_kafka_message_t *message,
                          struct error *error)
{
    const char *topic = rd_kafka_topic_name(message->rkt);
    int64_t wanted = message->offset;
    const rd_kafka_topic_partition_t *assigned =
        rd_kafka_topic_partition_list_find(consumer->assigned, topic, message->partition);
    if (wanted < 0 && assigned)
        wanted = consumer_position(consumer, assigned);
    struct log_range range;
    bool is_known = kafka_log_range(consumer->kafka, topic, message->partition, &range,
                                    RANGE_TIMEOUT_MS, error);
    describe_gap(topic, message->partition, wanted, is_known ? &range : NULL, error);
}

/* Kafka forgets the offsets of a group that is empty for a week, and the ledger does not. Its
 * checkpoint is still no place to start from, as the topic may be a new one of the same name. */
static enum admission admit_uncommitted(struct consumer *consumer,
                                        const rd_kafka_topic_partition_t *offered,
                                        int64_t checkpoint, struct error *error)
{
    struct log_range range;
    if (!kafka_log_range(consumer->kafka, offered->topic, offered->partition, &range,
                         RANGE_TIMEOUT_MS, error))
        return ADMISSION_FAILED;
    if (checkpoint >= range.low)
        return ADMISSION_GRANTED;
    describe_gap(offered->topic, offered->partition, checkpoint, &range, error);
    return ADMISSION_GAP;
}

static enum admission apply_checkpoints(struct consumer *consumer, PGconn *db, struct error *error)
{
    PGresult *rows = db_query(db,
                              "SELECT topic, partition, position, hold_below"
                              " FROM chargeonce.checkpoints WHERE group_id = $1",
                              DB_PARAMS(consumer->settings->group), error);
    enum admission admission = rows ? ADMISSION_GRANTED : ADMISSION_FAILED;
    free(consumer->hold_below);
    consumer->hold_below = must_alloc((size_t)consumer->offer->cnt, sizeof *consumer->hold_below);
    for (int i = 0; admission == ADMISSION_GRANTED && i < PQntuples(rows); i++) {
        const rd_kafka_topic_partition_t *offered = rd_kafka_topic_partition_list_find(
            consumer->offer, db_text(rows, i, 0), (int32_t)db_integer(rows, i, 1));
        if (!offered)
            continue;
        consumer->hold_below[offered - consumer->offer->elems] = db_integer(rows, i, 3);
        if (offered->offset < 0)
            admission = admit_uncommitted(consumer, offered, db_integer(rows, i, 2), error);
    }
    PQclear(rows);
    return admission;
}

enum admission consumer_admit(struct consumer *consumer, PGconn *db, struct error *error)
{
    if ((consumer->offer->cnt > 0 && !kafka_committed(consumer->kafka, consumer->offer, error)) ||
        !witness_check_offsets(db, consumer->kafka, consumer->settings, error))
        return ADMISSION_FAILED;
    bool is_paused = false;
    if (!db_read_exists(db, "SELECT FROM chargeonce.pauses", DB_NO_PARAMS, &is_paused, error))
        return ADMISSION_FAILED;
    return is_paused ? ADMISSION_PAUSED : apply_checkpoints(consumer, db, error);
}

bool consumer_check_begin(struct consumer *consumer)
{
    if (consumer->assigned->cnt == 0 || consumer->is_void)
        return false;
    consumer->check = rd_kafka_topic_partition_list_copy(consumer->assigned);
    consumer->check_rebalances = consumer->rebalances;
    return true;
}

void consumer_check_ask(struct consumer *consumer)
{
    consumer->check_error = rd_kafka_committed(consumer->kafka, consumer->check, CHECK_TIMEOUT_MS);
}

/* What is stored would be committed for the new topic, at the latest on leaving. */
static void void_positions(struct consumer *consumer)
{
    partition_list *starts = rd_kafka_topic_partition_list_copy(consumer->assigned);
    for (int i = 0; i < starts->cnt; i++)
        starts->elems[i].offset = RD_KAFKA_OFFSET_INVALID;
    rd_kafka_offsets_store(consumer->kafka, starts);
    rd_kafka_topic_partition_list_destroy(starts);
    consumer->is_void = true;
}

/* Kafka deletes a group's offsets with their topic, and in no other way while it has members. */
bool consumer_check_end(struct consumer *consumer, struct error *error)
{
    bool is_current = !consumer->check_error && consumer->check_rebalances == consumer->rebalances;
    for (int i = 0; is_current && !consumer->is_void && i < consumer->check->cnt; i++) {
        const rd_kafka_topic_partition_t *now = &consumer->check->elems[i];
        rd_kafka_topic_partition_t *before =
            rd_kafka_topic_partition_list_find(consumer->assigned, now->topic, now->partition);
        if (now->err || !before)
            continue;
        if (now->offset >= 0) {
            before->offset = now->offset;
        } else if (before->offset >= 0) {
            error_format(error,
                         "topic %s seems to have been deleted: the group's offsets in it are gone. "
                         "Have the producer publish its commands again, which is safe; the next "
                         "worker reads the topic from its start",
                         now->topic);
            void_positions(consumer);
        }
    }
    rd_kafka_topic_partition_list_destroy(consumer->check);
    consumer->check = NULL;
    return !consumer->is_void;
}
