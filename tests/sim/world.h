/* A simulated world around the product's pipeline: workers, Kafka, the ledger, Stripe, an operator
 * and a clock. All chance comes from one seed, so a seed reproduces a run event by event. */
#pragma once

#include <stdio.h>

#include "batching/pipeline.h"

#define TOPIC "payments"
#define LEDGER_NAME "sim"
#define SECOND_MS INT64_C(1000)
#define HOUR_MS (3600 * SECOND_MS)
#define NEVER INT64_MAX

enum {
    WORKERS_MAX = 3,
    PARTITIONS_MAX = 4,
    RUN_COUNT = 2,
    MESSAGES_PER_PAYMENT_MAX = 4,
    REQUEST_SIZE = 256,
    /* The promises rest on these bounds: a request arrives, and Stripe ends it, within them. */
    TRANSIT_MAX_MS = 4000,
    RUN_MAX_MS = 8000,
    CALL_TIMEOUT_MS = 2500,
    SETTLE_MS = SEND_WITHIN_MS + TRANSIT_MAX_MS + RUN_MAX_MS + 1,
};

/* What Stripe does with a payment method. */
enum card {
    CARD_GOOD,
    CARD_DECLINED,
    CARD_DEBIT_GOOD,
    CARD_DEBIT_FAILS,
    CARD_INVALID, /* a 400 that is not stored under the key */
    CARD_REFUSED, /* a 400 that is */
    CARD_NONE,
    CARD_DELETED, /* the customer is */
};

/* What befalls one request. */
enum mishap {
    MISHAP_NONE,
    MISHAP_UNSENT,
    MISHAP_LOST_REQUEST,
    MISHAP_SLOW_REQUEST,
    MISHAP_PROXY_ERROR,
    MISHAP_THROTTLED,
    MISHAP_FORBIDDEN,
    MISHAP_SLOW_RUN,
    MISHAP_ERROR,      /* a 500, and nothing ran */
    MISHAP_LATE_ERROR, /* a 500, and the charge completes later */
    MISHAP_CUT_REPLY,
    MISHAP_CUT_BODY,
    MISHAP_SILENT_RESEND, /* the reply is cut, and the transport sends again by itself */
    MISHAP_COUNT
};

/* A row of chargeonce.payments. A time of 0 or an empty text is NULL. */
struct row {
    int version; /* 0: there is no row */
    enum state state;
    int attempt;
    int checks;
    int64_t amount;
    struct session *owner;
    int64_t claim;
    int64_t due_at_ms;
    int64_t first_sent_at_ms;
    int64_t last_sent_at_ms;
    int64_t key_sent_at_ms;
    int64_t released_at_ms;
    bool cap_waived;
    enum stripe_api api;
    char method[16];
    char key[48];
    char request[REQUEST_SIZE];
    char stripe_id[16];
    char reason[32];
};

/* The ledger's committed leave for one worker to send. */
struct permit {
    struct permit *older;
    const struct worker *worker;
    int64_t at_ms;
    int attempt;
    char request[REQUEST_SIZE];
};

struct order {
    int number;
    char id[16];
    char event_id[16];
    int customer;
    int run;
    enum card card;      /* CARD_NONE: the command names no method */
    bool event_imported; /* an earlier system handled it, under its event id */
    bool has_own_key;
    enum mishap script[8]; /* for its first charge requests, ahead of chance */

    struct row row;
    struct permit *permits;
    int sends;
    bool cancel_asked;
    bool overruled; /* an operator called it unpaid too soon, which voids P4 */
    bool has_mismatch;
    struct stripe_key *keys;
};

struct customer {
    char id[16];
    enum card card;
    enum mishap curse;             /* befalls every request about this customer */
    struct stripe_object *objects; /* newest first */
};

/* A PaymentIntent or a Charge. */
struct stripe_object {
    struct stripe_object *older;
    char id[16];
    enum stripe_api api;
    const struct order *payment;
    const char *ledger_name;
    int attempt;
    int64_t amount;
    enum card card;
    int64_t created_at_ms;
    int64_t visible_at_ms;
    int64_t settled_at_ms;
};

struct stripe_answer {
    int status;
    bool replayed;
    const char *body;
    int64_t takes_ms;
};

enum message_kind {
    MESSAGE_COMMAND,
    MESSAGE_GARBAGE,
    MESSAGE_TOMBSTONE,
    MESSAGE_MARKER /* takes an offset, and is never delivered */
};

struct message {
    enum message_kind kind;
    struct order *payment;
    int64_t amount;
    int64_t offset;
    int64_t age_ms;
    char value[192];
    bool is_dead_letter;
};

struct topic_partition {
    struct message *messages;
    int count;
    int capacity;
    int64_t end;
    int64_t committed;
    int64_t checkpoint;
    int64_t hold_below;
    struct worker *wanted; /* by the coordinator */
    struct worker *holder; /* whose commits count */
};

/* A row of chargeonce.workers, with its claims. */
struct session {
    struct session *older;
    struct worker *worker;
    bool retired;
    int64_t started_at_ms;
    int64_t seen_at_ms;
    int64_t *claims;
    size_t claim_count;
};

struct reader {
    bool assigned;
    bool at_end;
    int next; /* the index of a message */
    int64_t stored;
};

struct worker {
    int number;
    struct world *world;
    struct pipeline_config config;
    int64_t max_age_ms;
    struct pipeline *pipeline; /* NULL while it does not run */
    uint64_t life;
    int64_t clock_offset_ms;
    int64_t wake_at_ms;
    int64_t frozen_until_ms;
    bool stopping;
    struct session *session; /* NULL while it is not connected */
    struct session *earlier; /* the one that it lost last */
    bool subscribed;
    bool evicted;
    struct reader readers[PARTITIONS_MAX];
    int64_t calls_in_flight;
    int64_t most_in_hand;
};

/* Chances are in thousandths. All zero is a calm world. */
struct weather {
    int mishaps[MISHAP_COUNT];
    int crash; /* these two at each step of a worker */
    int freeze;
    int slow_op;
    int failed_op;
    int repeat; /* a poll goes back to records that it had delivered */
    int lost_commit;
    enum mishap outage; /* befalls every request until `outage_until_ms` */
    int64_t outage_until_ms;
    int64_t ledger_down_until_ms;
    int64_t lane_stalled_until_ms[LANE_COUNT];
};

struct world {
    uint64_t random;
    int64_t now_ms; /* Unix time, as the ledger and Stripe have it */
    FILE *trace;    /* may be NULL */
    char failure[512];
    struct event *events;
    size_t event_count;
    size_t event_capacity;
    uint64_t events_posted;
    struct block *blocks;
    struct weather weather;

    struct order *payments;
    int payment_count;
    struct customer *customers;
    int customer_count;
    struct worker workers[WORKERS_MAX];
    int worker_count;
    bool supervised; /* a worker that ends is started again */

    struct topic_partition partitions[PARTITIONS_MAX];
    int partition_count;
    bool cooperative;

    struct session *sessions;
    int64_t facts_version;
    int64_t paused_at_ms;
    struct run_pause runs[RUN_COUNT]; /* paused_unix_ms is 0 while one is not paused */
    int64_t cap;                      /* 0: none */
    double rate;                      /* 0: unlimited */
    bool has_imports;
    const char *pause_cause;

    int64_t key_life_ms;
    int object_count;
    int page_size;
};

typedef void event_handler(struct world *world, void *subject);

/* world.c: the clock, chance and memory. */
struct world *world_create(uint64_t seed, FILE *trace);
void world_destroy(struct world *world);
/* Zeroed, and freed with the world. */
void *world_alloc(struct world *world, size_t count, size_t size);
char *world_format(struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);
int64_t world_between(struct world *world, int64_t low, int64_t high);
bool world_chance(struct world *world, int thousandths);
/* An event for a worker waits while that is frozen, and is lost with its process. */
void world_post(struct world *world, struct worker *worker, int64_t delay_ms,
                event_handler *handler, void *subject);
/* Does nothing once the world has failed. */
void world_run(struct world *world, int64_t duration_ms);
void world_trace(struct world *world, const char *format, ...) PRINTF_LIKE(2, 3);
/* Keeps the first failure, as "RULE broken: ...". */
void world_fail(struct world *world, const char *rule, const char *format, ...) PRINTF_LIKE(3, 4);

/* workload.c: payments and their records. */
void workload_create(struct world *world, int payments, int customers, int partitions);
struct order *workload_find(const struct world *world, const char *id);
const char *card_method(enum card card);
enum card card_of_method(const char *method);
/* Only a MESSAGE_COMMAND needs a payment and an amount. */
struct message workload_message(enum message_kind kind, struct order *payment, int64_t amount);

/* kafka.c: the topic, the group, and each worker's consumer. */
void kafka_publish(struct world *world, int number, int64_t gap, struct message message);
void kafka_join(struct worker *worker);
void kafka_leave(struct worker *worker, bool in_order);
void kafka_evict(struct worker *worker);
void kafka_rebalance(struct world *world);
/* True when the pipeline was given something. */
bool kafka_poll(struct worker *worker);
void kafka_store(struct worker *worker, const struct checkpoint *checkpoint);

/* ledger.c: the tables. */
struct session *ledger_connect(struct worker *worker);
void ledger_retire(struct world *world, struct session *session);
bool ledger_lists_claim(const struct session *session, int64_t claim);
/* Every change of a row; `writer` is NULL for an operator. */
void ledger_write(struct world *world, struct order *payment, struct row row,
                  const struct session *writer);
/* Makes every row that waits for the resolver due now, as a drain does when it starts. */
void ledger_recheck(struct world *world);
void ledger_add_claim(struct session *session, int64_t claim);
void ledger_beat(struct world *world, struct session *session, const struct beat *beat,
                 struct op_result *result);

/* statements.c: an op's way to the ledger and back. */
void statement_start(struct worker *worker, struct ledger_op *op);

/* stripe.c: what Stripe does with a request that reaches it. */
struct stripe_answer stripe_serve(struct world *world, const struct call *call, enum mishap mishap);
struct order *stripe_payment_of(const struct world *world, const struct call *charge);
/* NULL for a request that names none. */
const struct customer *stripe_customer_of(const struct world *world, const struct call *call);
enum state stripe_state(const struct world *world, const struct stripe_object *object);
/* The object of ours whose money has moved, is moving or will; NULL when there is none. */
const struct stripe_object *stripe_money(const struct world *world, const struct order *payment);
const struct stripe_object *stripe_attempt(const struct world *world, const struct order *payment,
                                           int attempt);
/* Another ledger charges an id of the same name; another system uses the payment's key. */
void stripe_add_namesake(struct world *world, const struct order *payment);
void stripe_take_key(struct world *world, struct order *payment);

/* transport.c: a call's way to Stripe and back. */
void transport_start(struct worker *worker, struct call *call);

/* worker.c: does with the pipeline what `chargeonce run` does. */
struct worker *worker_add(struct world *world, struct pipeline_config config);
int64_t worker_now(const struct worker *worker);
void worker_start(struct worker *worker);
void worker_step(struct worker *worker);
void worker_lose_ledger(struct worker *worker);
void worker_stop(struct worker *worker);
void worker_crash(struct worker *worker, int64_t down_ms);
void worker_freeze(struct worker *worker, int64_t duration_ms);

/* operator.c: decisions, each behind the guards of its command. */
void operator_act(struct world *world);
/* Lifts pauses, releases what is held and resolves what Stripe never saw. */
void operator_tidy(struct world *world);

/* promises.c: the checkers. The models call them as things happen. */
void promise_check_send(struct worker *worker, const struct call *charge);
void promise_check_object(struct world *world, const struct stripe_object *object);
void promise_check_write(struct world *world, const struct order *payment, const struct row *row,
                         bool by_worker);
void promise_check_letter(struct world *world, const struct message *message);
void promise_check_position(struct world *world, int number, int64_t position);
void promise_check_no_orphan(struct world *world, const struct order *payment);
void promise_check_drained(struct worker *worker, const struct order *waiting);
void promise_check_settled(struct worker *worker);
void promise_check_bounds(struct worker *worker);
/* A row that keeps `run --drain` from ending, or NULL. */
const struct order *promise_find_waiting(const struct world *world);
/* What keeps the books from closing, or false. */
bool promise_find_unfinished(const struct world *world, struct error *what);
void promise_check_books(struct world *world);

/* scenario.c: whole runs. */
/* Builds a world from its seed and runs it through a storm of faults. */
void scenario_storm(struct world *world);
/* Ends the faults, demands a full drain and an orderly stop, and checks the books. */
void scenario_finish(struct world *world);
