#include "io/commands/report/status.h"

#include <math.h>

#include "core/payment/timing.h"
#include "io/commands/report/export.h"
#include "io/commands/report/status.sql.h"
#include "io/kafka/scan.h"
#include "io/ledger/policy.h"
#include "io/ledger/rows.h"
#include "io/ledger/workers.h"

enum {
    KAFKA_PATIENCE_MS = 2000,
    /* Rows of a run's files among which its largest customers are looked for. */
    SAMPLE_ROWS = 50000,
};

json_t *status_to_json(json_t *status)
{
    json_t *copy = json_copy(status);
    json_object_del(copy, "internal");
    return copy;
}

int64_t status_count(const json_t *status, enum state state)
{
    return document_integer(json_object_get(json_object_get(status, "states"), state_name(state)),
                            "count");
}

int64_t status_count_awaiting_customer(const json_t *status)
{
    int64_t count = 0;
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(status, "reasons"), i, row)
        if (text_equal(document_text(row, "state"), "processing") &&
            state_awaits_customer(STATE_PROCESSING, document_text(row, "reason")))
            count += document_integer(row, "count");
    return count;
}

int64_t status_count_refunds(const json_t *status, enum state state)
{
    return status_count(json_object_get(status, "refunds"), state);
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
    rd_kafka_t *kafka = kafka_open_observer(settings, KAFKA_PATIENCE_MS, error);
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

static bool has_books(const json_t *status)
{
    return document_has(status, "books");
}

static int64_t count_under_way(const json_t *status)
{
    return status_count(status, STATE_QUEUED) + status_count(status, STATE_SENDING) +
           status_count_refunds(status, STATE_QUEUED) + status_count_refunds(status, STATE_SENDING);
}

/* Of the payments that a run lacks, as many may be in Kafka as that holds unread. */
static int64_t count_unread(const json_t *status)
{
    int64_t lag = document_integer(status, "lag");
    return has_books(status) ? min_i64(lag, status_books_count(status, "never_received")) : lag;
}

static double rate_of(const json_t *part)
{
    return json_number_value(json_object_get(part, "rate"));
}

/* JSON's null when nothing moves. */
static json_t *seconds_left(const json_t *status)
{
    const json_t *internal = status_internal(status);
    /* The lag includes the payments that workers have claimed. */
    int64_t left = has_books(status)
                       ? status_books_count(status, "never_received") + count_under_way(status)
                       : document_integer(status, "lag") +
                             document_integer(internal, "unclaimed_payments") +
                             document_integer(internal, "unclaimed_refunds");
    const char *charging = document_text(json_object_get(status, "charging"), "state");
    if (rate_of(status) <= 0 || left == 0 || !text_equal(charging, "running"))
        return json_null();
    /* One customer's payments go one at a time, whatever the rate. */
    int64_t line_ms =
        document_integer(internal, "longest_line") * document_integer(status, "latency_ms");
    return json_integer(
        llround(ceil(fmax((double)left / rate_of(status), (double)line_ms / 1000))));
}

static void add_difference(void *list, const struct policy_difference *difference)
{
    if (difference->has_effect)
        json_array_append_new(list, json_pack("{s:s, s:s?, s:s, s:s}", "name", difference->key,
                                              "policy", difference->policy, "workers",
                                              difference->workers, "text", difference->text));
}

static bool add_differences(PGconn *db, json_t *status, struct error *error)
{
    json_t *list = json_array();
    json_object_set_new(status, "differences", list);
    return policy_find_differences(db, add_difference, list, error);
}

/* Adds the statements of status.sql in turn. Later ones take the totals that earlier ones have put
 * into the document, so that the payments are read once. */
static bool add_figures(PGconn *db, json_t *status, const char *run, struct error *error)
{
    if (!document_add_heading(db, status, run, error) ||
        !document_add(db, status, SQL(status_payments, .run = run), error))
        return false;
    const json_t *internal = status_internal(status);
    return document_add(
               db, status,
               SQL(status_money, .run = run, .charged = document_text(internal, "charged")),
               error) &&
           document_add(db, status,
                        SQL(status_books, .run = run,
                            .received = document_text(internal, "received"),
                            .ids_differ = db_flag(document_flag(internal, "ids_differ")),
                            .open = db_number(document_integer(status, "open")).text),
                        error) &&
           document_add(db, status, SQL(status_collection, .run = run), error) &&
           document_add(db, status, SQL(status_refunds, .run = run), error) &&
           document_add(
               db, status,
               SQL(status_alarms, .run = run, .first_at = document_text(status, "first_at")),
               error) &&
           document_add(db, status,
                        SQL(status_workers, .dead_ms = db_number(WORKER_DEAD_MS).text,
                            .non_sender = db_number(WORKERS_NON_SENDER).text,
                            .last_at = document_text(status, "last_at"),
                            .failing_since = document_text(internal, "failing_since"),
                            .retry_overdue_since = document_text(internal, "retry_overdue_since")),
                        error);
}

/* Refunds share the workers, so they count in the rate. The busiest customer bears only on the time
 * left, which needs a rate. */
static bool add_pace(PGconn *db, json_t *status, const char *run, struct error *error)
{
    double rate = rate_of(status) + rate_of(json_object_get(status, "refunds"));
    json_object_set_new(status, "rate", json_real(rate));
    int64_t one_in = 1 + status_books_count(status, "expected") / SAMPLE_ROWS;
    return rate <= 0 ||
           document_add(db, status,
                        SQL(status_busiest, .run = run, .one_in = db_number(one_in).text), error);
}

static bool is_behind(const json_t *status)
{
    return document_flag(json_object_get(status, "recovery"), "paused");
}

static bool add_recovery(PGconn *db, json_t *status, const char *run, struct error *error)
{
    int64_t stopped = status_count(status, STATE_HELD) + status_count(status, STATE_UNKNOWN) +
                      document_integer(json_object_get(status, "refunds"), "open");
    if (!document_add(db, status, SQL(status_loss, .has_stopped = db_flag(stopped > 0)), error))
        return false;
    if (!document_has(status, "recovery"))
        return true;
    const json_t *recovery = json_object_get(status, "recovery");
    if (!document_add(db, status,
                      SQL(status_recovery, .run = run,
                          .is_rebuilt = db_flag(!document_text(recovery, "cause")),
                          .recovered_at = document_text(recovery, "recovered_at")),
                      error))
        return false;
    if (!is_behind(status) && !document_flag(status_internal(status), "awaits_review"))
        json_object_set_new(status, "recovery", json_null());
    return true;
}

static bool add_page_parts(PGconn *db, json_t *status, const char *run, struct error *error)
{
    json_t *summary = export_read_summary(db, (struct export_filter){.run = run}, error);
    if (!summary)
        return false;
    json_object_set_new(status_internal(status), "summary", summary);
    return document_add(db, status,
                        SQL(status_progress, .run = run,
                            .first_at = document_text(status, "first_at"),
                            .last_at = document_text(status, "last_at")),
                        error);
}

/* NULL when it failed. The snapshot has ended either way. */
static json_t *read_ledger(PGconn *db, const char *run, bool for_page, struct error *error)
{
    json_t *status = json_object();
    if (document_begin_impatient(db, error) && add_figures(db, status, run, error) &&
        add_pace(db, status, run, error) && add_differences(db, status, error) &&
        add_recovery(db, status, run, error) &&
        (!for_page || add_page_parts(db, status, run, error)) && db_commit(db, error))
        return status;
    db_rollback(db);
    json_decref(status);
    return NULL;
}

static bool do_refunds_need_person(const json_t *status)
{
    const json_t *refunds = json_object_get(status, "refunds");
    return status_count_refunds(status, STATE_HELD) > 0 ||
           status_count_refunds(status, STATE_UNKNOWN) > 0 ||
           status_count_refunds(status, STATE_PROCESSING) > 0 ||
           document_integer(refunds, "without_payment") > 0 ||
           document_integer(json_object_get(refunds, "failed"), "count") > 0 ||
           document_integer(json_object_get(refunds, "overdrawn"), "count") > 0 ||
           document_integer(json_object_get(refunds, "reversal"), "unsettled") > 0;
}

static bool is_closed(const json_t *status)
{
    bool exists = document_integer(status, "payments") > 0 || has_books(status);
    return exists && !is_behind(status) && document_integer(status, "open") == 0 &&
           document_integer(json_object_get(status, "refunds"), "open") == 0 &&
           !do_refunds_need_person(status) && document_integer(status, "dead_letters") == 0 &&
           document_integer(status, "mismatches") == 0 &&
           document_length(status, "rejected_runs") == 0 &&
           status_books_clear(status, "never_received") && status_books_clear(status, "unexpected");
}

static bool has_lapse(const json_t *status)
{
    size_t i;
    json_t *lapse;
    json_array_foreach (json_object_get(status, "lapses"), i, lapse)
        if (document_flag(lapse, "needs_person"))
            return true;
    return false;
}

static bool needs_person(const json_t *status)
{
    bool is_stuck = document_flag(json_object_get(status, "charging"), "stuck");
    if (has_lapse(status) ||
        document_integer(json_object_get(status, "disputes_to_answer"), "count") > 0)
        return true;
    /* Without an expected total, what is stuck may be this run's. */
    if (document_text(status, "run"))
        return !is_closed(status) ||
               (is_stuck && (!has_books(status) || document_integer(status, "retries_due") > 0));
    return is_stuck || do_refunds_need_person(status) || status_count(status, STATE_UNKNOWN) > 0 ||
           status_count(status, STATE_HELD) > 0 || document_integer(status, "dead_letters") > 0 ||
           document_integer(status, "mismatches") > 0 || document_length(status, "pauses") > 0 ||
           document_length(status, "rejected_runs") > 0 ||
           status_count_awaiting_customer(status) > 0;
}

static json_t *short_report(json_t *charging)
{
    return json_pack("{s:o, s:b}", "charging", charging, "attention", true);
}

/* The report of a ledger that a lock keeps from being read. NULL when no lock is in the way. */
static json_t *read_lock(PGconn *db)
{
    struct error ignored;
    json_t *lock = document_query(db, SQL(status_lock), &ignored);
    json_t *status = json_is_object(lock) ? short_report(charging_locked_out(lock)) : NULL;
    json_decref(lock);
    return status;
}

json_t *status_of_failure(const struct error *error)
{
    const struct ailment *ailment = ailment_named_in(error->message);
    return ailment ? short_report(charging_ailing(ailment)) : NULL;
}

bool status_is_whole(const json_t *status)
{
    return json_object_get(status, "states") != NULL;
}

json_t *status_read(PGconn *db, const struct settings *settings, const char *run, bool for_page,
                    struct error *error)
{
    struct server_health server;
    if (!health_examine_server(db, &server, error))
        return NULL;
    json_t *status = read_ledger(db, run, for_page, error);
    if (!status)
        return read_lock(db);
    /* Kafka may take seconds to answer, so it is asked after the snapshot has ended. */
    add_lag(status, settings);
    json_object_set_new(status, "not_yet_read",
                        has_books(status) && document_has(status, "lag")
                            ? json_integer(count_unread(status))
                            : json_null());
    int64_t waiting = count_under_way(status) + count_unread(status) +
                      document_integer(status, "retries_due") +
                      document_integer(status_internal(status), "woken_refunds");
    json_object_set_new(status_internal(status), "waiting", json_integer(waiting));
    json_object_set_new(status, "charging", charging_judge(status, &server, waiting));
    json_object_set_new(status, "seconds_left", seconds_left(status));
    json_object_set_new(status, "closed", run ? json_boolean(is_closed(status)) : json_null());
    json_object_set_new(
        status, "attention",
        json_boolean(server.is_disk_full || server.is_read_only || needs_person(status)));
    return status;
}

bool status_count_open_matters(const struct settings *settings, struct open_matters *open,
                               struct error *error)
{
    static const struct row_field fields[] = {
        ROW_FIELD(struct open_matters, unknown),
        ROW_FIELD(struct open_matters, held),
        ROW_FIELD(struct open_matters, awaiting_customer),
        ROW_FIELD(struct open_matters, dead_letters),
        ROW_FIELD(struct open_matters, mismatches),
        ROW_FIELD(struct open_matters, failed_refunds),
        {0},
    };
    PGconn *db = db_connect(settings->database, error);
    PGresult *row = db ? db_survey(db, SQL(status_open_matters), error) : NULL;
    PQfinish(db);
    if (!row)
        return false;
    row_read(row, 0, fields, open);
    PQclear(row);
    return true;
}
