/* The ledger's tables: what the trigger on payments, the functions on workers and the heartbeat's
 * statements do. */
#include "tests/sim/world.h"

enum {
    DEAD_AFTER_MS = 6000,
    RETIRES_AFTER_MS = 2000
};

static bool is_for_workers(enum state state)
{
    return state_is_open(state) && state != STATE_HELD;
}

void ledger_write(struct world *world, struct order *payment, struct row row,
                  const struct session *writer)
{
    const struct row *old = &payment->row;
    row.version = old->version + 1;
    if (old->version > 0 && (!row.owner || row.owner != writer)) {
        row.owner = NULL;
        row.due_at_ms = !is_for_workers(row.state) ? 0
                        : row.due_at_ms            ? row.due_at_ms
                                                   : world->now_ms;
    }
    world_trace(world, "ledger: %s v%d is %s (%s), attempt %d, by %s%d", payment->id, row.version,
                state_name(row.state), row.reason, row.attempt, writer ? "w" : "command ",
                writer ? writer->worker->number : 0);
    promise_check_write(world, payment, &row, writer != NULL);
    if (old->version > 0 && !state_may_move(old->state, row.state))
        world_fail(world, "the table of moves", "%s cannot go from %s to %s", payment->id,
                   state_name(old->state), state_name(row.state));
    payment->row = row;
    promise_check_no_orphan(world, payment);
}

struct session *ledger_connect(struct worker *worker)
{
    struct world *world = worker->world;
    struct session *session = world_alloc(world, 1, sizeof *session);
    *session = (struct session){.older = world->sessions,
                                .worker = worker,
                                .started_at_ms = world->now_ms,
                                .seen_at_ms = world->now_ms};
    return world->sessions = session;
}

void ledger_add_claim(struct session *session, int64_t claim)
{
    if (ledger_lists_claim(session, claim))
        return;
    session->claims = must_resize(session->claims, session->claim_count + 1, sizeof claim);
    session->claims[session->claim_count++] = claim;
}

static bool is_among(int64_t number, const int64_t *numbers, size_t count)
{
    while (count > 0 && numbers[count - 1] != number)
        count--;
    return count > 0;
}

bool ledger_lists_claim(const struct session *session, int64_t claim)
{
    return is_among(claim, session->claims, session->claim_count);
}

void ledger_retire(struct world *world, struct session *session)
{
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        if (payment->row.owner != session || !ledger_lists_claim(session, payment->row.claim))
            continue;
        struct row row = payment->row;
        if (row.state == STATE_SENDING) {
            row.state = STATE_UNKNOWN;
            text_copy(row.reason, sizeof row.reason, "worker_died");
        }
        ledger_write(world, payment, row, NULL);
    }
    session->retired = true;
    session->claim_count = 0;
}

void ledger_recheck(struct world *world)
{
    for (int i = 0; i < world->payment_count; i++) {
        struct row row = world->payments[i].row;
        if (!row.due_at_ms || row.checks == 0)
            continue;
        row.due_at_ms = world->now_ms;
        row.checks = 0;
        ledger_write(world, &world->payments[i], row, NULL);
    }
}

static void write_beat(struct world *world, struct session *session, const struct beat *beat)
{
    for (size_t i = 0; i < beat->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &beat->checkpoints[i];
        struct topic_partition *partition = &world->partitions[checkpoint->partition];
        partition->checkpoint = max_i64(partition->checkpoint, checkpoint->position);
    }
    size_t kept = 0;
    for (size_t i = 0; i < session->claim_count; i++) {
        int64_t claim = session->claims[i];
        if (claim >= beat->claims_below ||
            is_among(claim, beat->open_claims, beat->open_claim_count))
            session->claims[kept++] = claim;
    }
    session->claim_count = kept;
    if (beat->pause_cause && !world->paused_at_ms) {
        world->paused_at_ms = world->now_ms;
        world->facts_version++;
        world->pause_cause = beat->pause_cause;
    }
    session->seen_at_ms = world->now_ms;
}

static void meet_others(struct world *world, const struct session *me, struct op_result *result)
{
    bool may_retire = !me->retired && me->started_at_ms < world->now_ms - RETIRES_AFTER_MS;
    int workers = 1;
    for (struct session *other = world->sessions; other; other = other->older) {
        if (other == me || other->retired)
            continue;
        if (may_retire && other->seen_at_ms < world->now_ms - DEAD_AFTER_MS)
            ledger_retire(world, other);
        workers += !other->retired;
        result->drained &= other->claim_count == 0;
    }
    /* Shares are equal here, and none at first, while the others still hold theirs. */
    bool is_new = workers > 1 && world->now_ms - me->started_at_ms < BEAT_INTERVAL_MS;
    result->facts.stripe_rate = (int64_t)world->rate;
    result->shares[BUDGET_ACCOUNT] = is_new ? 0 : 1.0 / workers;
}

void ledger_beat(struct world *world, struct session *session, const struct beat *beat,
                 struct op_result *result)
{
    struct run_pause *pauses = world_alloc(world, RUN_COUNT, sizeof *pauses);
    write_beat(world, session, beat);
    *result = (struct op_result){
        .now_unix_ms = world->now_ms,
        .alive = !session->retired,
        .pause = world->paused_at_ms ? world->pause_cause : NULL,
        .facts = {world->facts_version, world->paused_at_ms != 0, world->has_imports, pauses},
        .drained = beat->ask_drained,
    };
    result->facts.stripe_rate = (int64_t)world->rate;
    result->facts.has_caps = world->cap > 0;
    result->facts.max_age_ms = session->worker->max_age_ms;
    meet_others(world, session, result);
    for (int i = 0; i < RUN_COUNT; i++) {
        if (world->runs[i].paused_unix_ms)
            pauses[result->facts.run_pause_count++] = world->runs[i];
    }
    for (int i = 0; i < world->payment_count; i++) {
        const struct row *row = &world->payments[i].row;
        if (row->owner)
            promise_check_no_orphan(world, &world->payments[i]);
        if (!row->due_at_ms)
            continue;
        result->has_due_sends |= row->due_at_ms <= world->now_ms;
        result->drained &= row->state != STATE_QUEUED && row->checks > 0;
    }
}
