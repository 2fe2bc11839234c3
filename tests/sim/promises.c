/* The promises, judged by what Stripe, the ledger and Kafka hold, never by what a worker believes.
 *
 *     P1 never twice   P2 never lost   P3 no replay   P4 no guessing
 */
#include <inttypes.h>
#include <string.h>

#include "tests/sim/world.h"

static bool says_unpaid(const struct row *row)
{
    return row->state != STATE_SENDING && row->state != STATE_UNKNOWN &&
           row->state != STATE_PROCESSING && row->state != STATE_SUCCEEDED;
}

static bool is_in_force(const struct world *world, int64_t paused_at_ms)
{
    return paused_at_ms > 0 && world->now_ms > paused_at_ms + LEASE_MS;
}

/* A permit outlives a late answer that settles the row behind its holder's back. The resend that
 * may follow is a replay, or promise_check_object objects. */
static const struct permit *find_permit(const struct worker *worker, const struct order *payment,
                                        const char *request)
{
    const struct permit *permit = payment->permits;
    while (permit && (permit->worker != worker || strcmp(permit->request, request) != 0))
        permit = permit->older;
    return permit && worker->world->now_ms <= permit->at_ms + SEND_WITHIN_MS ? permit : NULL;
}

static bool has_key_of(const struct call *charge, const struct order *payment, int attempt)
{
    char key[64];
    snprintf(key, sizeof key, attempt > 1 ? "%s-%d" : "%s", payment->row.key, attempt);
    return strcmp(charge->key, key) == 0;
}

void promise_check_send(struct worker *worker, const struct call *charge)
{
    struct world *world = worker->world;
    const struct order *payment = stripe_payment_of(world, charge);
    const struct permit *permit = find_permit(worker, payment, charge->body);
    if (!permit)
        world_fail(world, "P2", "w%d sends %s, and the ledger has no recent word of that request",
                   worker->number, payment->id);
    else if (!has_key_of(charge, payment, permit->attempt))
        world_fail(world, "P4", "%s leaves under a new key", payment->id);

    int64_t run_paused_at_ms = world->runs[payment->run].paused_unix_ms;
    if (is_in_force(world, world->paused_at_ms) ||
        (is_in_force(world, run_paused_at_ms) && run_paused_at_ms > payment->row.released_at_ms))
        world_fail(world, "the pause", "w%d sends %s", worker->number, payment->id);
}

void promise_check_object(struct world *world, const struct stripe_object *object)
{
    const struct order *payment = object->payment;
    const struct row *row = &payment->row;
    const struct stripe_object *money = stripe_money(world, payment);
    if (money || payment->event_imported)
        world_fail(world, "P1", "%s is charged again, after %s", payment->id,
                   money ? money->id : "an earlier system");
    if (stripe_attempt(world, payment, object->attempt))
        world_fail(world, "P3", "attempt %d of %s runs again", object->attempt, payment->id);
    if (row->version == 0 || row->amount != object->amount)
        world_fail(world, "P2", "%s is charged without its row", payment->id);
    if (says_unpaid(row) || row->attempt != object->attempt)
        world_fail(world, "P4", "attempt %d of %s runs, and the ledger has attempt %d as %s",
                   object->attempt, payment->id, row->attempt, state_name(row->state));
}

static bool cannot_be_charged(const struct world *world, const struct order *payment,
                              const struct row *row)
{
    enum card card =
        row->method[0] ? card_of_method(row->method) : world->customers[payment->customer].card;
    return card >= CARD_INVALID;
}

/* Whether anything outside the ledger bears out what a worker writes. */
static bool has_grounds(const struct world *world, const struct order *payment,
                        const struct row *row)
{
    const struct stripe_object *object = stripe_attempt(world, payment, row->attempt);
    bool is_named = object && strcmp(object->id, row->stripe_id) == 0;
    switch (row->state) {
    case STATE_SUCCEEDED:
    case STATE_DECLINED:
        return is_named && stripe_state(world, object) == row->state;
    case STATE_PROCESSING:
        return is_named;
    case STATE_REJECTED:
        return cannot_be_charged(world, payment, row);
    case STATE_CANCELED:
        return payment->cancel_asked;
    case STATE_IMPORTED:
        return payment->event_imported;
    default:
        return true;
    }
}

void promise_check_write(struct world *world, const struct order *payment, const struct row *row,
                         bool by_worker)
{
    const struct row *old = &payment->row;
    bool has_ended = old->version > 0 && !state_is_open(old->state);
    if (by_worker && has_ended && row->state != old->state)
        world_fail(world, "P3", "a worker turns %s from %s into %s", payment->id,
                   state_name(old->state), state_name(row->state));
    if ((has_ended || old->state == STATE_PROCESSING) &&
        row->last_sent_at_ms != old->last_sent_at_ms)
        world_fail(world, "P3", "%s may be sent again, though it is %s", payment->id,
                   state_name(old->state));
    if (says_unpaid(row) && stripe_money(world, payment) && !payment->overruled)
        world_fail(world, "P4", "%s is written as %s, and Stripe has its money", payment->id,
                   state_name(row->state));
    if (by_worker && !has_grounds(world, payment, row))
        world_fail(world, "P4", "%s is written as %s without grounds", payment->id,
                   state_name(row->state));
    if (old->request[0] && row->attempt == old->attempt && strcmp(old->request, row->request) != 0)
        world_fail(world, "P4", "the request of %s changes within its attempt", payment->id);
}

static bool has_its_row(const struct message *message)
{
    return message->kind == MESSAGE_COMMAND && message->payment->row.amount == message->amount;
}

void promise_check_letter(struct world *world, const struct message *message)
{
    if (message->kind == MESSAGE_COMMAND && (has_its_row(message) || !message->payment->row.amount))
        world_fail(world, "P2", "a good command for %s becomes a dead letter",
                   message->payment->id);
}

static bool is_durable(const struct message *message)
{
    return message->kind == MESSAGE_TOMBSTONE || message->kind == MESSAGE_MARKER ||
           message->is_dead_letter || has_its_row(message);
}

void promise_check_position(struct world *world, int number, int64_t position)
{
    const struct topic_partition *partition = &world->partitions[number];
    if (position > partition->checkpoint || position > partition->end)
        world_fail(world, "P3", "%d@%" PRId64 " is past the ledger's checkpoint or the log's end",
                   number, position);
    for (int i = 0; i < partition->count && partition->messages[i].offset < position; i++) {
        if (!is_durable(&partition->messages[i]))
            world_fail(world, "P3", "%d@%" PRId64 " passes %" PRId64 ", which the ledger lacks",
                       number, position, partition->messages[i].offset);
    }
}

void promise_check_no_orphan(struct world *world, const struct order *payment)
{
    const struct row *row = &payment->row;
    if (state_is_open(row->state) && row->state != STATE_HELD && !row->due_at_ms &&
        !(row->owner && ledger_lists_claim(row->owner, row->claim)))
        world_fail(world, "P2", "%s is %s, and neither due nor in anybody's claim", payment->id,
                   state_name(row->state));
}

const struct order *promise_find_waiting(const struct world *world)
{
    for (int i = 0; i < world->payment_count; i++) {
        const struct row *row = &world->payments[i].row;
        if (row->state == STATE_QUEUED || row->state == STATE_SENDING ||
            (row->state == STATE_UNKNOWN && row->checks == 0))
            return &world->payments[i];
    }
    return NULL;
}

static void check_all_stored(struct worker *worker, const char *status)
{
    for (int i = 0; i < worker->world->partition_count; i++) {
        const struct reader *reader = &worker->readers[i];
        if (reader->assigned && pipeline_position(worker->pipeline, TOPIC, i) > reader->stored)
            world_fail(worker->world, status, "w%d has not stored its position in %d",
                       worker->number, i);
    }
}

void promise_check_drained(struct worker *worker, const struct order *waiting)
{
    struct world *world = worker->world;
    world_trace(world, "w%d is drained", worker->number);
    if (waiting)
        world_fail(world, "status.drained", "w%d leaves %s waiting", worker->number, waiting->id);
    for (int i = 0; i < world->partition_count; i++) {
        const struct reader *reader = &worker->readers[i];
        if (reader->assigned && !reader->at_end)
            world_fail(world, "status.drained", "w%d has not read all of %d", worker->number, i);
        for (int j = 0; reader->assigned && j < reader->next; j++) {
            if (!is_durable(&world->partitions[i].messages[j]))
                world_fail(world, "status.drained", "w%d has not finished %d", worker->number, i);
        }
    }
    check_all_stored(worker, "status.drained");
}

void promise_check_settled(struct worker *worker)
{
    struct world *world = worker->world;
    for (int i = 0; worker->session && i < world->payment_count; i++) {
        if (world->payments[i].row.owner == worker->session)
            world_fail(world, "status.settled", "w%d still owns %s", worker->number,
                       world->payments[i].id);
    }
    check_all_stored(worker, "status.settled");
}

void promise_check_bounds(struct worker *worker)
{
    const struct pipeline_config *config = &worker->config;
    int64_t in_hand = pipeline_status(worker->pipeline)->in_hand;
    worker->most_in_hand = max_i64(worker->most_in_hand, in_hand);
    /* A probe may join the calls that are still out. */
    if (worker->calls_in_flight > config->concurrency + 1 ||
        in_hand > 9 * config->batch_size + 4 * config->concurrency)
        world_fail(worker->world, "the bounds", "w%d has %" PRId64 " calls and holds %" PRId64,
                   worker->number, worker->calls_in_flight, in_hand);
}

bool promise_find_unfinished(const struct world *world, struct error *what)
{
    for (int i = 0; i < world->payment_count; i++) {
        const struct row *row = &world->payments[i].row;
        if (row->version > 0 && state_is_open(row->state))
            return !error_set(what, "%s stays %s", world->payments[i].id, state_name(row->state));
    }
    for (int i = 0; i < world->partition_count; i++) {
        const struct topic_partition *partition = &world->partitions[i];
        if (partition->committed != partition->end)
            return !error_set(what, "partition %d stays at %" PRId64 " of %" PRId64, i,
                              partition->committed, partition->end);
    }
    return false;
}

void promise_check_books(struct world *world)
{
    struct error what;
    if (promise_find_unfinished(world, &what))
        world_fail(world, "P2", "%s", what.message);
    for (int i = 0; i < world->partition_count; i++)
        promise_check_position(world, i, world->partitions[i].end);
    for (int i = 0; i < world->payment_count; i++) {
        const struct order *payment = &world->payments[i];
        const struct stripe_object *money = stripe_money(world, payment);
        bool is_paid = payment->row.state == STATE_SUCCEEDED;
        if (payment->has_mismatch != payment->overruled)
            world_fail(world, "P1", "%s has %s mismatch", payment->id,
                       payment->has_mismatch ? "a" : "no");
        if (payment->has_mismatch)
            continue;
        if (is_paid != (money != NULL) || (money && strcmp(money->id, payment->row.stripe_id) != 0))
            world_fail(world, "P2", "%s is %s, and Stripe has %s", payment->id,
                       state_name(payment->row.state), money ? money->id : "nothing");
    }
}
