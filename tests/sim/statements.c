/* An op's way to the ledger and back, and what io/ledger/sql/ does with it there. The op is copied
 * when it starts, since it may still commit after its worker has given it up. */
#include <string.h>

#include "core/stripe/kind.h"
#include "tests/sim/world.h"

/* One entry of an op. */
struct change {
    struct order *payment;
    struct message *letter;
    bool is_new_letter;
    bool is_fill;
    bool is_parked;
    bool has_mismatch;
    bool forbid_resend;
    int64_t due_in_ms;
    struct row row;
};

struct statement {
    struct worker *worker;
    struct session *session;
    uint64_t life;
    struct ledger_op *op; /* the pipeline's, valid while the session is its worker's */
    struct ledger_op copy;
    struct change *changes;
    struct ledger_row *rows;
    struct op_result result;
    const struct order *waiting;
};

static struct change copy_entry(struct world *world, const struct entry *entry)
{
    if (entry->refusal) {
        struct message *letter = world->partitions[entry->partition].messages;
        while (letter->offset != entry->offset)
            letter++;
        return (struct change){.letter = letter};
    }
    const struct payment *held = &entry->payment;
    struct change change = {
        .payment = workload_find(world, held->command->id),
        .is_fill = entry->step == STEP_FILL,
        .is_parked = entry->is_parked,
        .has_mismatch = held->mismatch_id != NULL,
        .forbid_resend = held->forbids_resend,
        .due_in_ms = entry->due_in_ms,
        .row = {.version = entry->step == STEP_MISMATCH ? -1 : held->version,
                .state = entry->state,
                .attempt = 1,
                .checks = held->checks,
                .amount = held->command->amount,
                .api = held->kind ? held->kind->api : STRIPE_PAYMENT_INTENTS},
    };
    struct row *row = &change.row;
    text_copy(row->method, sizeof row->method, held->command->payment_method);
    text_copy(row->key, sizeof row->key, held->key);
    text_copy(row->request, sizeof row->request, held->request);
    text_copy(row->stripe_id, sizeof row->stripe_id, held->stripe_id);
    text_copy(row->reason, sizeof row->reason, held->reason);
    return change;
}

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

static void give_id(struct statement *statement, const char *id, enum state state)
{
    statement->rows[statement->result.row_count++] =
        (struct ledger_row){.command.id = id, .state = state};
}

static void give_row(struct world *world, struct statement *statement, const struct order *payment)
{
    struct row *row = world_alloc(world, 1, sizeof *row);
    *row = payment->row;
    struct ledger_row *given = &statement->rows[statement->result.row_count++];
    *given = (struct ledger_row){
        .command = {.id = payment->id,
                    .customer_id = row->amount ? world->customers[payment->customer].id : NULL,
                    .amount = row->amount,
                    .payment_method = or_null(row->method),
                    .run_id = world->runs[payment->run].run_id},
        .state = row->state,
        .version = row->version,
        .attempt = row->attempt,
        .stripe_id = or_null(row->stripe_id),
        .lacks_command = !row->key[0],
        .key = or_null(row->key),
        .checks = row->checks,
        .kind = stripe_kind(row->api),
        .api_version = row->first_sent_at_ms ? STRIPE_API_VERSION : NULL,
        .request = or_null(row->request),
        .reason = or_null(row->reason),
        .key_age_ms = row->key_sent_at_ms ? world->now_ms - row->key_sent_at_ms : -1,
        .first_sent_unix_ms = row->first_sent_at_ms,
        .released_unix_ms = row->released_at_ms,
    };
    text_copy(given->command.currency, sizeof given->command.currency, row->amount ? "usd" : "");
}

static void look_up(struct world *world, struct statement *statement, struct change *change)
{
    const struct order *payment = change->payment;
    if (payment && payment->row.version > 0)
        give_row(world, statement, payment);
    if (payment && payment->event_imported && statement->copy.with_event_ids)
        give_id(statement, payment->event_id, STATE_IMPORTED);
}

static void stamp(struct world *world, const struct statement *statement, struct order *payment,
                  struct row *row)
{
    row->last_sent_at_ms = world->now_ms;
    if (!row->first_sent_at_ms)
        row->first_sent_at_ms = world->now_ms;
    struct permit *permit = world_alloc(world, 1, sizeof *permit);
    *permit = (struct permit){payment->permits, statement->worker, world->now_ms, row->attempt, ""};
    payment->permits = permit;
    text_copy(permit->request, sizeof permit->request, row->request);
}

static void own(const struct statement *statement, struct row *row)
{
    row->owner = statement->session;
    row->claim = statement->copy.claim;
    ledger_add_claim(statement->session, row->claim);
}

static void claim(struct world *world, struct statement *statement, struct change *change)
{
    if (change->letter) {
        promise_check_letter(world, change->letter);
        change->is_new_letter = !change->letter->is_dead_letter;
        change->letter->is_dead_letter = true;
        return;
    }
    struct order *payment = change->payment;
    struct row row = change->row;
    if (change->is_fill ? payment->row.key[0] != '\0' : payment->row.version > 0)
        return;
    if (change->is_fill)
        row.state = payment->row.state;
    if (row.state == STATE_SENDING) {
        row.key_sent_at_ms = world->now_ms;
        stamp(world, statement, payment, &row);
    }
    if (change->is_parked)
        row.due_at_ms = world->now_ms;
    else if (row.state == STATE_QUEUED || row.state == STATE_SENDING)
        own(statement, &row);
    ledger_write(world, payment, row, statement->session);
    give_id(statement, payment->id, row.state);
}

/* Rows that were sent go first. */
static bool goes_before(const struct row *a, const struct row *b)
{
    if (!a->first_sent_at_ms != !b->first_sent_at_ms)
        return a->first_sent_at_ms != 0;
    return a->due_at_ms < b->due_at_ms;
}

static void take(struct world *world, struct statement *statement)
{
    while ((int64_t)statement->result.row_count < statement->copy.limit) {
        struct order *first = NULL;
        for (int i = 0; i < world->payment_count; i++) {
            const struct row *row = &world->payments[i].row;
            if (row->due_at_ms && row->due_at_ms <= world->now_ms &&
                (!first || goes_before(row, &first->row)))
                first = &world->payments[i];
        }
        if (!first)
            return;
        struct row row = first->row;
        row.state = row.state == STATE_SENDING ? STATE_UNKNOWN : row.state;
        row.due_at_ms = 0;
        own(statement, &row);
        ledger_write(world, first, row, statement->session);
        give_row(world, statement, first);
    }
}

static bool passes_fence(const struct change *change)
{
    return change->payment->row.version == change->row.version;
}

static void begin(struct world *world, struct statement *statement, struct change *change)
{
    struct order *payment = change->payment;
    struct row row = payment->row;
    if (!passes_fence(change))
        return;
    if (row.state == STATE_QUEUED && world->cap && row.amount > world->cap && !row.cap_waived) {
        row.state = STATE_HELD;
        row.owner = NULL;
        text_copy(row.reason, sizeof row.reason, "cap_charge");
        ledger_write(world, payment, row, statement->session);
        return;
    }
    if (row.state == STATE_QUEUED) {
        row.state = STATE_SENDING;
        row.key_sent_at_ms = world->now_ms;
        row.reason[0] = '\0';
    }
    row.api = change->row.api;
    text_copy(row.request, sizeof row.request, change->row.request);
    stamp(world, statement, payment, &row);
    ledger_write(world, payment, row, statement->session);
    give_id(statement, payment->id, row.state);
}

static void record(struct world *world, struct statement *statement, struct change *change)
{
    struct order *payment = change->payment;
    struct row row = payment->row;
    payment->has_mismatch |= change->has_mismatch;
    if (!passes_fence(change))
        return;
    row.state = change->row.state;
    row.owner = NULL;
    row.checks = change->row.checks;
    row.due_at_ms = change->due_in_ms < 0 ? 0 : world->now_ms + change->due_in_ms;
    text_copy(row.stripe_id, sizeof row.stripe_id, change->row.stripe_id);
    text_copy(row.reason, sizeof row.reason, change->row.reason);
    if (change->forbid_resend)
        row.key_sent_at_ms = 0;
    ledger_write(world, payment, row, statement->session);
    give_id(statement, payment->id, row.state);
}

static void commit(struct world *world, struct statement *statement)
{
    static void (*const for_each[OP_BEAT + 1])(struct world *, struct statement *,
                                               struct change *) = {
        [OP_LOOKUP] = look_up, [OP_CLAIM] = claim, [OP_BEGIN] = begin, [OP_RECORD] = record};
    const struct ledger_op *op = &statement->copy;
    statement->result.is_stale = op->kind < OP_RECORD && op->facts_version != world->facts_version;
    if (statement->result.is_stale)
        return;
    for (size_t i = 0; i < op->count; i++)
        for_each[op->kind](world, statement, &statement->changes[i]);
    if (op->kind == OP_TAKE)
        take(world, statement);
    if (op->kind == OP_BEAT)
        ledger_beat(world, statement->session, &op->beat, &statement->result);
    if (op->beat.ask_drained)
        statement->waiting = promise_find_waiting(world);
}

static void succeed(struct world *world, void *subject)
{
    (void)world;
    struct statement *statement = subject;
    struct worker *worker = statement->worker;
    if (worker->session != statement->session)
        return;
    for (size_t i = 0; i < statement->copy.count; i++)
        statement->op->entries[i]->is_new_letter = statement->changes[i].is_new_letter;
    pipeline_op_done(worker->pipeline, statement->op, &statement->result, worker_now(worker));
    if (statement->copy.kind == OP_BEAT && pipeline_status(worker->pipeline)->drained)
        promise_check_drained(worker, statement->waiting);
}

static void fail(struct world *world, void *subject)
{
    (void)world;
    const struct statement *statement = subject;
    if (statement->worker->session == statement->session)
        worker_lose_ledger(statement->worker);
}

static int64_t latency_ms(struct world *world)
{
    return world_between(world, 1, world_chance(world, world->weather.slow_op) ? 9000 : 8);
}

static void arrive(struct world *world, void *subject)
{
    struct statement *statement = subject;
    const struct weather *weather = &world->weather;
    const struct ledger_op *op = &statement->copy;
    struct worker *worker = statement->worker;
    if (world->now_ms < weather->lane_stalled_until_ms[op->lane]) {
        world_post(world, NULL, 100, arrive, statement);
        return;
    }
    /* The foreign key of the claims refuses a worker that was given up for dead. */
    bool refused = world->now_ms < weather->ledger_down_until_ms ||
                   (op->claim > 0 && statement->session->retired);
    bool unheard =
        refused || worker->session != statement->session || world_chance(world, weather->failed_op);
    if (!refused && (!unheard || world_chance(world, 500))) {
        if (unheard)
            world_trace(world, "w%d loses the reply to a COMMIT", worker->number);
        commit(world, statement);
    }
    if (worker->life == statement->life)
        world_post(world, worker, latency_ms(world), unheard ? fail : succeed, statement);
}

static void *keep(struct world *world, const void *items, size_t count, size_t size)
{
    return count > 0 ? memcpy(world_alloc(world, count, size), items, count * size) : NULL;
}

void statement_start(struct worker *worker, struct ledger_op *op)
{
    struct world *world = worker->world;
    struct statement *statement = world_alloc(world, 1, sizeof *statement);
    *statement = (struct statement){
        .worker = worker, .session = worker->session, .life = worker->life, .op = op, .copy = *op};
    struct beat *beat = &statement->copy.beat;
    if (op->kind == OP_BEAT) {
        INVARIANT(op->count == 0);
        beat->checkpoints =
            keep(world, beat->checkpoints, beat->checkpoint_count, sizeof *beat->checkpoints);
        beat->open_claims =
            keep(world, beat->open_claims, beat->open_claim_count, sizeof *beat->open_claims);
    } else {
        statement->changes = world_alloc(world, op->count, sizeof *statement->changes);
        statement->result.rows = statement->rows =
            world_alloc(world, 2 * op->count + (size_t)op->limit, sizeof *statement->rows);
    }
    for (size_t i = 0; i < op->count; i++)
        statement->changes[i] = copy_entry(world, op->entries[i]);
    world_post(world, NULL, latency_ms(world), arrive, statement);
}
