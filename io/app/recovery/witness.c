#include "io/app/recovery/witness.h"

#include <stdio.h>
#include <stdlib.h>

#include "io/sys/log.h"

enum {
    PAGE_SIZE = 100,
    PAGES_MAX = 10,
    OURS_WANTED = 100,
};

bool witness_pause(PGconn *db, const char *detail, struct error *error)
{
    return db_run(db,
                  "INSERT INTO chargeonce.pauses (cause, detail) VALUES ('ledger_behind', $1)"
                  " ON CONFLICT DO NOTHING",
                  DB_PARAMS(detail), error);
}

bool witness_is_ours(const struct stripe_payment *payment, const char *ledger_name)
{
    return payment->payment_id[0] && text_equal(payment->ledger_name, ledger_name);
}

/* The partition that is furthest ahead of its checkpoint, if any is. */
static PGresult *find_offset_ahead(PGconn *db, const char *group,
                                   const rd_kafka_topic_partition_list_t *committed,
                                   struct error *error)
{
    struct buffer topics = {0};
    struct buffer partitions = {0};
    struct buffer offsets = {0};
    for (int i = 0; i < committed->cnt; i++) {
        db_array_add(&topics, committed->elems[i].topic);
        db_array_add_integer(&partitions, committed->elems[i].partition);
        db_array_add_integer(&offsets, committed->elems[i].offset);
    }
    PGresult *ahead = db_query(
        db,
        "SELECT k.topic, k.partition, committed, coalesce(position, 0)"
        " FROM unnest($2::text[], $3::integer[], $4::bigint[]) k (topic, partition, committed)"
        " LEFT JOIN chargeonce.checkpoints c"
        "   ON (c.group_id, c.topic, c.partition) = ($1, k.topic, k.partition)"
        " WHERE committed > coalesce(position, 0)"
        " ORDER BY committed - coalesce(position, 0) DESC LIMIT 1",
        DB_PARAMS(group, db_array_text(&topics), db_array_text(&partitions),
                  db_array_text(&offsets)),
        error);
    buffer_free(&topics);
    buffer_free(&partitions);
    buffer_free(&offsets);
    return ahead;
}

static bool pause_for_offset(PGconn *db, const char *group, const PGresult *ahead,
                             struct error *error)
{
    char *detail = must_format(
        "the ledger is behind Kafka: group %s has committed offset %s of %s partition %s, and the "
        "ledger has read only to %s. After a restore or failover, run `chargeonce reconcile "
        "--adopt` and then `chargeonce resume --reread`. If the offsets were moved on purpose or "
        "are an earlier consumer's, run `chargeonce resume --accept-offsets`",
        group, db_text(ahead, 0, 2), db_text(ahead, 0, 0), db_text(ahead, 0, 1),
        db_text(ahead, 0, 3));
    bool ok = witness_pause(db, detail, error);
    free(detail);
    return ok;
}

bool witness_check_offsets(PGconn *db, rd_kafka_t *kafka, const struct settings *settings,
                           struct error *error)
{
    rd_kafka_topic_partition_list_t *committed = kafka_partitions(kafka, &settings->topics, error);
    if (!committed)
        return false;
    PGresult *ahead = kafka_committed(kafka, committed, error)
                          ? find_offset_ahead(db, settings->group, committed, error)
                          : NULL;
    bool ok =
        ahead && (PQntuples(ahead) == 0 || pause_for_offset(db, settings->group, ahead, error));
    PQclear(ahead);
    rd_kafka_topic_partition_list_destroy(committed);
    return ok;
}

/* The newest payments of ours, as array parameters. */
struct sample {
    const char *ledger_name;
    struct buffer ids;
    struct buffer attempts;
    int found;     /* at the endpoint being listed */
    bool has_more; /* likewise */
};

static void sample_payment(void *context, const struct stripe_payment *payment)
{
    struct sample *sample = context;
    if (!witness_is_ours(payment, sample->ledger_name))
        return;
    db_array_add(&sample->ids, payment->payment_id);
    db_array_add_integer(&sample->attempts, max_i64(payment->attempt, 1));
    sample->found++;
}

static enum reply_kind sample_endpoint(struct stripe_client *stripe, enum stripe_api api,
                                       struct sample *sample, struct error *error)
{
    struct stripe_page page = {.visit = sample_payment, .context = sample, .has_more = true};
    enum reply_kind verdict = REPLY_OK;
    sample->found = 0;
    for (int i = 0;
         i < PAGES_MAX && verdict == REPLY_OK && page.has_more && sample->found < OURS_WANTED;
         i++) {
        char *path = stripe_list_path(&(struct stripe_listing){
            .api = api, .starting_after = i > 0 ? page.last_id : NULL, .limit = PAGE_SIZE});
        struct stripe_reply reply = stripe_client_get(stripe, path);
        free(path);
        verdict = stripe_page_read(&reply, &page, error);
    }
    sample->has_more = page.has_more;
    return verdict;
}

/* Samples the other endpoint too: the lost payments may be older than a change of --stripe-api. */
static bool sample_stripe(struct stripe_client *stripe, enum stripe_api api, struct sample *sample,
                          struct testimony *testimony, struct error *error)
{
    enum reply_kind verdict = sample_endpoint(stripe, api, sample, error);
    if (verdict == REPLY_FORBIDDEN)
        snprintf(testimony->cause, sizeof testimony->cause, "the key may not list %s",
                 stripe_api_name(api));
    else if (verdict != REPLY_OK)
        return false;
    else if (sample->found == 0 && sample->has_more)
        snprintf(testimony->cause, sizeof testimony->cause,
                 "none of the account's newest %d payments is this ledger's",
                 PAGES_MAX * PAGE_SIZE);
    testimony->inconclusive = testimony->cause[0] != '\0';

    enum stripe_api other = api == STRIPE_CHARGES ? STRIPE_PAYMENT_INTENTS : STRIPE_CHARGES;
    verdict = sample_endpoint(stripe, other, sample, error);
    return verdict == REPLY_OK || verdict == REPLY_FORBIDDEN;
}

static bool compare_sample(PGconn *db, const struct sample *sample, struct testimony *testimony,
                           struct error *error)
{
    PGresult *lost =
        db_query(db,
                 "SELECT count(DISTINCT s.id), min(s.id)"
                 " FROM unnest($1::text[], $2::integer[]) s (id, attempt)"
                 " LEFT JOIN chargeonce.payments p ON p.id = s.id"
                 " WHERE NOT chargeonce.knows_of_send(p.state, p.attempt, s.attempt)",
                 DB_PARAMS(db_array_text(&sample->ids), db_array_text(&sample->attempts)), error);
    if (!lost)
        return false;
    if (db_integer(lost, 0, 0) > 0) {
        char id[256];
        text_copy(id, sizeof id, db_text(lost, 0, 1));
        *testimony = (struct testimony){.ahead = true};
        snprintf(testimony->cause, sizeof testimony->cause,
                 "the ledger is behind Stripe: it has no record of sending %s of the newest "
                 "payments that bear its name, such as %s",
                 db_text(lost, 0, 0), id);
    }
    PQclear(lost);
    return true;
}

bool witness_ask_stripe(PGconn *db, struct stripe_client *stripe, const struct settings *settings,
                        struct testimony *testimony, struct error *error)
{
    struct sample sample = {.ledger_name = settings->ledger_name};
    *testimony = (struct testimony){0};
    bool ok = sample_stripe(stripe, settings->stripe_api, &sample, testimony, error) &&
              compare_sample(db, &sample, testimony, error);
    buffer_free(&sample.ids);
    buffer_free(&sample.attempts);
    return ok || error_set(error, "cannot check the ledger against Stripe: %s", error->message);
}

bool witness_check_stripe(PGconn *db, struct stripe_client *stripe, const struct settings *settings,
                          struct error *error)
{
    struct testimony testimony;
    if (!witness_ask_stripe(db, stripe, settings, &testimony, error))
        return false;
    if (testimony.inconclusive)
        log_line(LEVEL_WARN, "witness_inconclusive",
                 "cannot tell whether the ledger is behind Stripe: %s; after a restore, run "
                 "`chargeonce reconcile --adopt`",
                 testimony.cause);
    if (!testimony.ahead)
        return true;
    char *detail = must_format(
        "%s. After a restore or failover, run `chargeonce reconcile --adopt` and then `chargeonce "
        "resume --reread`. A second ledger on one Stripe account needs its own --ledger-name",
        testimony.cause);
    bool ok = witness_pause(db, detail, error);
    free(detail);
    return ok;
}
