#include "io/app/recovery/recovery.h"

#include <inttypes.h>

#include "io/app/recovery/account.h"
#include "io/app/recovery/witness.h"
#include "io/ledger/decision.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"

enum {
    KAFKA_TIMEOUT_MS = 10000,
    GROUP_EMPTY_WAIT_MS = 60000, /* outlasts the session of a worker that was killed */
    COMMIT_RETRY_MS = 250,
};

/* One partition, as Kafka and the ledger see it. */
struct place {
    const char *topic;
    int32_t partition;
    int64_t committed; /* negative: none */
    int64_t checkpoint;
    struct log_range log;
};

struct step {
    int64_t offset;     /* where the group goes on */
    int64_t hold_below; /* 0: nothing more is held */
};

struct way {
    const char *action;
    bool rereads;
    /* Also describes the step in `story`, unless there is nothing to do. */
    struct step (*plan)(const struct place *place, struct buffer *story);
};

static struct step plan_reread(const struct place *place, struct buffer *story)
{
    if (place->committed <= place->checkpoint)
        return (struct step){.offset = place->committed};
    int64_t from = min_i64(max_i64(place->checkpoint, place->log.low), place->committed);
    buffer_format(story, "goes back from offset %" PRId64 " to %" PRId64, place->committed, from);
    if (from > place->checkpoint)
        buffer_format(story,
                      ", but Kafka has removed offsets %" PRId64 " to %" PRId64
                      ", so their unpaid commands must be published again",
                      place->checkpoint, from - 1);
    return (struct step){.offset = from, .hold_below = place->committed};
}

static struct step plan_accept(const struct place *place, struct buffer *story)
{
    /* Kafka forgets the offsets of a group that is empty for long. */
    int64_t position = place->committed >= 0 ? place->committed : place->checkpoint;
    if (position < place->log.low || place->committed > place->log.high) {
        buffer_format(story, "moves from offset %" PRId64 " to the start of the log at %" PRId64,
                      position, place->log.low);
        return (struct step){.offset = place->log.low};
    }
    if (place->committed > place->checkpoint)
        buffer_format(story,
                      "goes on at offset %" PRId64 " and never reads %" PRId64 " to %" PRId64,
                      place->committed, place->checkpoint, place->committed - 1);
    return (struct step){.offset = place->committed};
}

/* Without Stripe's word, only a full listing shows which unsent rows and records were paid. */
static bool check_adopted(PGconn *db, const struct way *way, const char *cause, struct error *error)
{
    bool at_risk = false;
    if (!db_read_exists(db,
                        "SELECT FROM chargeonce.pauses WHERE cause = 'ledger_behind'"
                        " AND NOT EXISTS (SELECT FROM chargeonce.decisions"
                        "                 WHERE action = 'adopt' AND at >= paused_at)"
                        " AND ($1 OR EXISTS (SELECT FROM chargeonce.payments WHERE state IN "
                        "('held', 'queued')))",
                        DB_PARAMS(db_flag(way->rereads)), &at_risk, error))
        return false;
    return !at_risk ||
           error_set(error,
                     "cannot tell whether the ledger is behind Stripe: %s; run `chargeonce "
                     "reconcile --adopt` first",
                     cause);
}

static bool check_stripe(PGconn *db, const struct settings *settings, const struct way *way,
                         struct error *error)
{
    struct testimony testimony;
    struct stripe_client *stripe = account_connect(db, settings, error);
    if (!stripe)
        return false;
    bool ok = witness_ask_stripe(db, stripe, settings, &testimony, error);
    stripe_client_destroy(stripe);
    if (ok && testimony.ahead)
        return error_set(error, "%s; run `chargeonce reconcile --adopt` first", testimony.cause);
    return ok && (!testimony.inconclusive || check_adopted(db, way, testimony.cause, error));
}

struct recovery {
    PGconn *db;
    rd_kafka_t *kafka;
    const char *group;
    const struct way *way;
    rd_kafka_topic_partition_list_t *moves;
    struct buffer story;
};

static bool locate(const struct recovery *recovery, struct place *place, struct error *error)
{
    return kafka_log_range(recovery->kafka, place->topic, place->partition, &place->log,
                           KAFKA_TIMEOUT_MS, error) &&
           db_read_integer(
               recovery->db,
               "SELECT position FROM chargeonce.checkpoints"
               " WHERE (group_id, topic, partition) = ($1, $2, $3)",
               DB_PARAMS(recovery->group, place->topic, db_number(place->partition).text),
               &place->checkpoint, error);
}

static bool store_checkpoint(const struct recovery *recovery, const struct place *place,
                             struct step step, struct error *error)
{
    return db_run(recovery->db,
                  "INSERT INTO chargeonce.checkpoints AS c VALUES ($1, $2, $3, $4, $5)"
                  " ON CONFLICT (group_id, topic, partition) DO UPDATE"
                  " SET position = greatest(c.position, excluded.position),"
                  "     hold_below = greatest(c.hold_below, excluded.hold_below)",
                  DB_PARAMS(recovery->group, place->topic, db_number(place->partition).text,
                            db_number(step.offset).text, db_number(step.hold_below).text),
                  error);
}

/* The checkpoint is durable before the offset moves, so a failure in between loses no hold. */
static bool prepare_partition(struct recovery *recovery, const rd_kafka_topic_partition_t *at,
                              struct error *error)
{
    struct place place = {.topic = at->topic, .partition = at->partition, .committed = at->offset};
    if (!locate(recovery, &place, error))
        return false;
    struct buffer story = {0};
    struct step step = recovery->way->plan(&place, &story);
    if (story.length == 0)
        return true;
    log_line(LEVEL_INFO, "offsets_decided", "%s partition %d %s", at->topic, at->partition,
             story.data);
    buffer_format(&recovery->story, "%s%s partition %d %s", recovery->story.length ? "; " : "",
                  at->topic, at->partition, story.data);
    buffer_free(&story);
    if (step.offset != place.committed)
        rd_kafka_topic_partition_list_add(recovery->moves, at->topic, at->partition)->offset =
            step.offset;
    return store_checkpoint(recovery, &place, step, error);
}

static bool prepare(struct recovery *recovery, const struct text_list *topics, struct error *error)
{
    rd_kafka_topic_partition_list_t *committed = kafka_partitions(recovery->kafka, topics, error);
    if (!committed)
        return false;
    bool ok = kafka_committed(recovery->kafka, committed, error);
    for (int i = 0; ok && i < committed->cnt; i++)
        ok = prepare_partition(recovery, &committed->elems[i], error);
    rd_kafka_topic_partition_list_destroy(committed);
    return ok;
}

/* A commit that fails for some partitions only is reported as a success, so read each result. */
static rd_kafka_resp_err_t commit_once(const struct recovery *recovery)
{
    rd_kafka_resp_err_t failure = rd_kafka_commit(recovery->kafka, recovery->moves, 0);
    rd_kafka_topic_partition_list_t *stored = rd_kafka_topic_partition_list_copy(recovery->moves);
    if (!failure)
        failure = rd_kafka_committed(recovery->kafka, stored, KAFKA_TIMEOUT_MS);
    for (int i = 0; !failure && i < stored->cnt; i++) {
        if (stored->elems[i].offset != recovery->moves->elems[i].offset)
            failure = RD_KAFKA_RESP_ERR__PARTIAL;
    }
    rd_kafka_topic_partition_list_destroy(stored);
    return failure;
}

/* Kafka takes an outsider's commit only for a group without members. Paused workers leave it. */
static bool move_group(const struct recovery *recovery, struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + GROUP_EMPTY_WAIT_MS;
    for (int tries = 0; recovery->moves->cnt > 0; tries++) {
        rd_kafka_resp_err_t failure = commit_once(recovery);
        if (!failure)
            break;
        bool has_members = failure == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID ||
                           failure == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
                           failure == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS;
        if (!has_members || clock_steady_ms() > deadline_ms)
            return error_set(error, "cannot move the offsets of group %s: %s", recovery->group,
                             has_members ? "it has members; stop them and try again"
                                         : rd_kafka_err2str(failure));
        if (tries == 0)
            log_line(LEVEL_INFO, "group_in_use", "waiting for the members of group %s to leave",
                     recovery->group);
        clock_sleep_ms(COMMIT_RETRY_MS);
    }
    return true;
}

static bool end_pause(struct recovery *recovery, const char *note, struct error *error)
{
    if (note)
        buffer_format(&recovery->story, "%s%s", recovery->story.length ? "; " : "", note);
    struct decision decision = {
        .action = recovery->way->action, .subject = recovery->group, .note = recovery->story.data};
    return decision_log(recovery->db, &decision, error) &&
           db_script(recovery->db, "DELETE FROM chargeonce.pauses WHERE cause = 'ledger_behind'",
                     error);
}

static bool recover(PGconn *db, const struct settings *settings, const struct way *way,
                    const char *note, struct error *error)
{
    if (!check_stripe(db, settings, way, error))
        return false;
    struct recovery recovery = {
        .db = db,
        .kafka = kafka_open(kafka_configure(settings, KAFKA_READER, error), KAFKA_READER, error),
        .group = settings->group,
        .way = way,
        .moves = rd_kafka_topic_partition_list_new(0),
    };
    bool ok = recovery.kafka && prepare(&recovery, &settings->topics, error) &&
              move_group(&recovery, error) && end_pause(&recovery, note, error);
    buffer_free(&recovery.story);
    rd_kafka_topic_partition_list_destroy(recovery.moves);
    kafka_close(recovery.kafka);
    return ok;
}

bool recovery_reread(PGconn *db, const struct settings *settings, const char *note,
                     struct error *error)
{
    return recover(db, settings, &(struct way){"reread", true, plan_reread}, note, error);
}

bool recovery_accept_offsets(PGconn *db, const struct settings *settings, const char *note,
                             struct error *error)
{
    return recover(db, settings, &(struct way){"accept-offsets", false, plan_accept}, note, error);
}
