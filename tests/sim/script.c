#include "tests/sim/script.h"

#include <stdlib.h>

static struct world *world;

struct world *script_begin(int payments)
{
    world = world_create(1, getenv("CHARGEONCE_TEST_SEED") ? stderr : NULL);
    workload_create(world, payments, payments, 1);
    return world;
}

struct worker *script_add_worker(void)
{
    return worker_add(world, (struct pipeline_config){.batch_size = 10,
                                                      .concurrency = 8,
                                                      .key_window_ms = 23 * HOUR_MS});
}

void script_publish(int first, int last)
{
    for (int i = first; i <= last; i++)
        kafka_publish(world, 0, 0, workload_message(MESSAGE_COMMAND, &world->payments[i], 1000));
}

void script_run(int64_t duration_ms)
{
    world_run(world, duration_ms);
    cr_assert_str_empty(world->failure, "%s", world->failure);
}

int script_count(enum state state)
{
    int count = 0;
    for (int i = 0; i < world->payment_count; i++)
        count += world->payments[i].row.version > 0 && world->payments[i].row.state == state;
    return count;
}

int64_t script_committed(void)
{
    return max_i64(world->partitions[0].committed, 0);
}

void script_end(int charges)
{
    scenario_finish(world);
    cr_expect_str_empty(world->failure, "%s", world->failure);
    int paid = 0;
    for (int i = 0; i < world->payment_count; i++)
        paid += stripe_money(world, &world->payments[i]) != NULL;
    cr_expect_eq(paid, charges, "%d payments are paid, not %d", paid, charges);
    world_destroy(world);
}
