/* A worker's membership of the consumer group, from joining to leaving.
 *
 * Records come on a queue of their own, apart from the group's events. So back-pressure is simply
 * not reading it: the prefetch limit stops the fetching, and rebalances are still served. */
#pragma once

#include <event2/event.h>

#include "batching/pipeline.h"
#include "io/kafka/client.h"
#include "io/ledger/db.h"

struct consumer;

/* Blocks. Borrows the settings for its life. Does not join yet. */
struct consumer *consumer_open(const struct settings *settings, struct error *error);
rd_kafka_t *consumer_client(const struct consumer *consumer);

/* Commits what was stored and leaves the group. Blocks, for `timeout_ms` at most; false when it
 * goes on in the background. The consumer must be detached. NULL is allowed. */
bool consumer_close(struct consumer *consumer, int64_t timeout_ms);

/* Joins the group, unless it has, and wakes the loop when there is something to poll. */
void consumer_attach(struct consumer *consumer, struct event_base *base, struct pipeline *pipeline);
void consumer_detach(struct consumer *consumer);

enum poll_result {
    POLL_DONE,
    POLL_MORE,  /* there may be more: poll again without waiting */
    POLL_FATAL, /* the worker cannot go on */
};

/* Serves the group's events, and gives the pipeline some records if it has room. */
enum poll_result consumer_poll(struct consumer *consumer, struct error *error);

/* An assignment waits for consumer_admit, and then for consumer_accept. */
bool consumer_has_offer(const struct consumer *consumer);

enum admission {
    ADMISSION_GRANTED,
    ADMISSION_PAUSED, /* the ledger has a pause, so that no partition may be read */
    ADMISSION_FAILED, /* try again */
    ADMISSION_GAP,    /* retention has removed unread records: the worker cannot go on */
};

/* Blocks, and no poll may run meanwhile. Asks the Kafka witness, and finds where the offered
 * partitions start. */
MUST_USE enum admission consumer_admit(struct consumer *consumer, PGconn *db, struct error *error);
void consumer_accept(struct consumer *consumer);

/* Checks that no topic was deleted, in three steps: one that is made again reuses its offsets, and
 * librdkafka would read on from the old one. The first is false when there is nothing to check.
 * The second blocks, and polls may run meanwhile. The third is false when the worker must stop. */
bool consumer_check_begin(struct consumer *consumer);
void consumer_check_ask(struct consumer *consumer);
MUST_USE bool consumer_check_end(struct consumer *consumer, struct error *error);

/* Before 2.2, librdkafka sleeps for a second once its prefetch queue is full, however soon that
 * drains, unless it has a request to send. When the queue runs low this returns such a request, for
 * consumer_nudge, which blocks, frees it, and may run beside a poll. Otherwise NULL. */
rd_kafka_topic_partition_list_t *consumer_needs_nudge(struct consumer *consumer);
void consumer_nudge(struct consumer *consumer, rd_kafka_topic_partition_list_t *request);

void consumer_store(struct consumer *consumer, const struct checkpoint *checkpoint);

/* Records of its partitions that are not finished; negative when that is not known. */
int64_t consumer_lag(const struct consumer *consumer);
