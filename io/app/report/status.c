#include "io/app/report/status.h"

#include <math.h>

#include "core/payment/timing.h"
#include "generated/sql.h"
#include "io/kafka/client.h"

enum {
    KAFKA_PATIENCE_MS = 2000
};

int64_t status_count(const json_t *status, enum state state)
{
    return document_integer(json_object_get(json_object_get(status, "states"), state_name(state)),
                            "count");
}

static int64_t books_sum(const json_t *status, const char *line, const char *measure)
{
    int64_t sum = 0;
    const char *currency;
    json_t *lines;
    json_object_foreach (json_object_get(status, "books"), currency, lines)
        sum += document_integer(json_object_get(lines, line), measure);
    return sum;
}

int64_t status_books_count(const json_t *status, const char *line)
{
    return books_sum(status, line, "count");
}

bool status_books_clear(const json_t *status, const char *line)
{
    /* No line is negative, so nothing cancels out across currencies. */
    return books_sum(status, line, "count") == 0 && books_sum(status, line, "amount") == 0;
}

static bool sum_lag(rd_kafka_t *kafka, const rd_kafka_topic_partition_list_t *committed,
                    int64_t *lag, struct error *error)
{
    for (int i = 0; i < committed->cnt; i++) {
        const rd_kafka_topic_partition_t *partition = &committed->elems[i];
        struct log_range range;
        if (!kafka_log_range(kafka, partition->topic, partition->partition, &range,
                             KAFKA_PATIENCE_MS, error))
            return false;
        *lag += max_i64(range.high - max_i64(partition->offset, range.low), 0);
    }
    return true;
}

static bool read_group_lag(const struct settings *settings, int64_t *lag, struct error *error)
{
    rd_kafka_t *kafka = kafka_open_within(kafka_configure(settings, KAFKA_READER, error),
                                          KAFKA_READER, KAFKA_PATIENCE_MS, error);
    rd_kafka_topic_partition_list_t *partitions =
        kafka ? kafka_partitions(kafka, &settings->topics, error) : NULL;
    bool ok = partitions && kafka_committed(kafka, partitions, error) &&
              sum_lag(kafka, partitions, lag, error);
    if (partitions)
        rd_kafka_topic_partition_list_destroy(partitions);
    kafka_close(kafka);
    return ok;
}

/* Workers know their lag at once, but one that is paused or still joining has no partitions. */
static void add_lag(json_t *status, const struct settings *settings)
{
    bool paused = document_length(status, "pauses") > 0;
    if (paused)
        json_object_set_new(status, "lag", json_null());
    json_object_set_new(status, "lag_error", json_null());
    if (!settings->brokers || document_integer(status, "lag") > 0)
        return;
    struct error error;
    int64_t lag = 0;
    if (read_group_lag(settings, &lag, &error))
        json_object_set_new(status, "lag", json_integer(lag));
    else
        json_object_set_new(status, "lag_error", json_string(error.message));
}

static void add_time_left(json_t *status)
{
    int64_t unread = json_is_object(json_object_get(status, "books"))
                         ? status_books_count(status, "never_received")
                         : document_integer(status, "lag");
    int64_t left = unread + status_count(status, STATE_QUEUED);
    double rate = json_number_value(json_object_get(status, "rate"));
    bool moving = rate > 0 && left > 0 && document_length(status, "workers") > 0 &&
                  document_length(status, "pauses") == 0;
    json_object_set_new(status, "seconds_left",
                        moving ? json_integer(llround(ceil((double)left / rate))) : json_null());
}

static bool is_closed(const json_t *status)
{
    bool exists = document_integer(status, "payments") > 0 ||
                  json_is_object(json_object_get(status, "books"));
    return exists && document_integer(status, "open") == 0 &&
           document_integer(status, "dead_letters") == 0 &&
           document_integer(status, "mismatches") == 0 &&
           status_books_clear(status, "never_received") && status_books_clear(status, "unexpected");
}

static bool needs_person(const json_t *status)
{
    return status_count(status, STATE_UNKNOWN) > 0 || status_count(status, STATE_HELD) > 0 ||
           document_integer(status, "dead_letters") > 0 ||
           document_integer(status, "mismatches") > 0 || document_length(status, "pauses") > 0;
}

json_t *status_read(PGconn *db, const struct settings *settings, const char *run,
                    struct error *error)
{
    json_t *status =
        document_query(db, sql_status, DB_PARAMS(run, db_number(WORKER_DEAD_MS).text), error);
    if (!status)
        return NULL;
    add_lag(status, settings);
    add_time_left(status);
    json_object_set_new(status, "closed", run ? json_boolean(is_closed(status)) : json_null());
    json_object_set_new(status, "attention",
                        json_boolean(run ? !is_closed(status) : needs_person(status)));
    return status;
}

json_t *status_read_progress(PGconn *db, const json_t *status, struct error *error)
{
    return document_query(db, sql_status_progress,
                          DB_PARAMS(document_text(status, "run"), document_text(status, "first_at"),
                                    document_text(status, "last_at")),
                          error);
}

bool status_count_open_matters(const struct settings *settings, struct open_matters *open,
                               struct error *error)
{
    PGconn *db = db_connect(settings->database, error);
    PGresult *row = db ? db_query(db, sql_status_open_matters, DB_NO_PARAMS, error) : NULL;
    PQfinish(db);
    if (!row)
        return false;
    *open = (struct open_matters){db_integer(row, 0, 0), db_integer(row, 0, 1),
                                  db_integer(row, 0, 2), db_integer(row, 0, 3)};
    PQclear(row);
    return true;
}
