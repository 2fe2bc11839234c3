/* A ledger that loses commits, the witnesses that notice, and the recovery of docs/recovery.md. */
#include "tests/sim/world.h"

enum {
    POLL_MS = 200,
    /* A worker sends on its old lease, and the request is then in no listing until it has ended. */
    LANDING_MS = LEASE_MS + TRANSIT_MAX_MS + RUN_MAX_MS + 1,
    /* The longer wait for the operator outlasts the keys in every second storm. */
    NOTICED_SOON_MS = 15000,
    NOTICED_LATE_MS = 70000,
};

struct partition_view recovery_view(const struct world *world, int number)
{
    const struct topic_partition *partition = &world->partitions[number];
    struct position checkpoint = world->tables.checkpoints[number];
    return (struct partition_view){TOPIC,
                                   number,
                                   partition->committed,
                                   world->tables.has_checkpoint[number],
                                   checkpoint,
                                   kafka_sample_log(partition, checkpoint.mark)};
}

void recovery_move(struct world *world, int number, struct position_plan plan)
{
    struct position old = world->tables.checkpoints[number];
    struct position new = plan.checkpoint;
    world->partitions[number].committed = plan.committed;
    if (new.offset != old.offset || !mark_equal(new.mark, old.mark) ||
        new.hold_below != old.hold_below)
        COMMIT(world, TX_CHECKPOINT, .number = number, .position = new);
}

void recovery_ask_kafka(struct world *world)
{
    for (int i = 0; i < world->partition_count; i++) {
        struct partition_view view = recovery_view(world, i);
        if (position_ahead_by(&view) > 0) {
            world_trace(world, "the ledger is behind Kafka");
            COMMIT(world, TX_PAUSE_BEHIND);
            return;
        }
    }
}

void recovery_ask_stripe(struct world *world)
{
    if (ledger_count_lost_sends(world) == 0)
        return;
    world_trace(world, "the ledger is behind Stripe");
    COMMIT(world, TX_PAUSE_BEHIND);
}

static void adopt(struct world *world, void *subject);

static void reread(struct world *world, void *subject)
{
    if (!kafka_is_group_empty(world)) {
        world_post(world, NULL, POLL_MS, reread, subject);
        return;
    }
    if (ledger_count_lost_sends(world) > 0) {
        adopt(world, subject);
        return;
    }
    for (int i = 0; i < world->partition_count; i++) {
        struct partition_view view = recovery_view(world, i);
        struct buffer summary = {0};
        struct position_plan plan = position_plan_reread(&view, &summary);
        world_trace(world, "operator: resume --reread: %d %s", i,
                    summary.data ? summary.data : "stays");
        buffer_free(&summary);
        world->partitions[i].holder = NULL;
        recovery_move(world, i, plan);
    }
    COMMIT(world, TX_RESUME_BEHIND);
    bans_note_recovery(world);
    world->is_behind = false;
    world->may_need_person = false;
    world->is_recovering = false;
}

static void adopt_refunds(struct world *world)
{
    for (int i = 0; i < world->customer_count; i++) {
        for (struct stripe_object *each = world->customers[i].objects; each; each = each->older) {
            if (each->paid && each->visible_at_ms <= world->now_ms)
                COMMIT(world, TX_BOOK_REVERSAL, .object = each,
                       .reversal = stripe_read_reversal(world, each));
        }
    }
    COMMIT(world, TX_ADOPT_REFUNDS);
}

static void adopt(struct world *world, void *subject)
{
    world_trace(world, "operator: reconcile --adopt");
    COMMIT(world, TX_ADOPT);
    if (world->has_refunds)
        adopt_refunds(world);
    world_post(world, NULL, world_between(world, 1, 3000), reread, subject);
}

void recovery_start(struct world *world)
{
    world->is_recovering = true;
    COMMIT(world, TX_PAUSE_BEHIND);
    world_post(world, NULL, max_i64(LEASE_MS, world->landed_at_ms - world->now_ms), adopt, NULL);
}

static void heed_status(struct world *world, void *subject)
{
    int64_t down_ms = world->weather.ledger_down_until_ms - world->now_ms;
    if (down_ms > 0) {
        world_post(world, NULL, down_ms + world_between(world, 0, NOTICED_SOON_MS), heed_status,
                   subject);
        return;
    }
    world->is_recovering = false;
    if (ledger_has_left_place(world) && !world->is_behind && world_chance(world, 700)) {
        world_trace(world, "operator: resume --moved");
        COMMIT(world, TX_ACCEPT_MOVE);
        world->may_need_person = false;
    }
    if (ledger_is_called_behind(world))
        recovery_start(world);
}

void recovery_watch(struct world *world)
{
    if (world->job || world->has_backup || world->is_recovering || !ledger_is_called_behind(world))
        return;
    world->is_recovering = true;
    int64_t most_ms = world_chance(world, 200) ? NOTICED_LATE_MS : NOTICED_SOON_MS;
    world_post(world, NULL, world_between(world, 1, most_ms), heed_status, NULL);
}

static void break_connections(struct world *world, void *subject)
{
    struct worker *worker = subject;
    if (worker->session && worker->session->server != world->server)
        worker_break(worker);
}

static void go_back(struct world *world, enum move move)
{
    for (int i = 0; i < world->payment_count; i++) {
        struct order *payment = &world->payments[i];
        payment->is_exposed = move == MOVE_PROMOTION &&
                              payment->row.last_sent_at_ms != payment->backup.last_sent_at_ms;
    }
    bans_lose(world, move);
    world->landed_at_ms = world->now_ms + LANDING_MS;
    world->is_behind = true;
    COMMIT(world, TX_RESTORE);

    int64_t *up_at_ms = &world->weather.ledger_down_until_ms;
    if (*up_at_ms < world->now_ms && world_chance(world, move == MOVE_PROMOTION ? 200 : 500))
        scenario_black_out(world);
    /* A restore takes until all requests have landed. */
    if (move != MOVE_PROMOTION)
        *up_at_ms = max_i64(*up_at_ms, world->landed_at_ms);
}

static void move_ledger(struct world *world, void *subject)
{
    static const char *const names[][2] = {
        [MOVE_RESTART] = {"restarts", "loses commits in a copy of its files"},
        [MOVE_PROMOTION] = {"fails over whole", "loses commits in a failover"},
        [MOVE_DUMP] = {"is moved by a dump", "loses commits in a dump"}};
    const struct upheaval *upheaval = subject;
    bool is_lossy = upheaval->lost_ms > 0;
    world_trace(world, "ledger: %s%s", names[upheaval->move][is_lossy],
                upheaval->is_pooled ? " behind a pooler" : "");
    bool is_harmless = !is_lossy && upheaval->move != MOVE_DUMP && ledger_is_settled(world);
    for (int i = 0; i < world->worker_count; i++) {
        struct worker *worker = &world->workers[i];
        worker->must_vouch = is_harmless && world->is_synchronous && worker->last_answered &&
                             worker->last_answered->server == world->server;
        if (!upheaval->is_pooled)
            world_post(world, worker, 1, break_connections, worker);
    }
    world->may_need_person |= is_lossy || upheaval->move != MOVE_RESTART;
    world->has_backup = false;
    world->job = NULL;
    if (is_lossy)
        go_back(world, upheaval->move);
    COMMIT(world, TX_MOVE, .move = upheaval->move);
}

static void await_command(struct world *world, void *subject)
{
    world_post(world, NULL, world_between(world, 1, 20), world->job ? await_command : move_ledger,
               subject);
}

void recovery_plan(struct world *world, struct upheaval upheaval)
{
    struct upheaval *kept = world_alloc(world, 1, sizeof *kept);
    *kept = upheaval;
    world->has_backup = true;
    if (upheaval.lost_ms > 0) {
        world_trace(world, "ledger: the last commit that will be kept");
        COMMIT(world, TX_BACK_UP);
    }
    world_post(world, NULL, max_i64(upheaval.lost_ms, 1),
               upheaval.awaits_command ? await_command : move_ledger, kept);
}
