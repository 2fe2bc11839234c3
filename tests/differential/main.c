/* Repeats storms of the simulator on PostgreSQL. See docs/testing.md.
 *
 *     differential SEED|SIGHT...
 *
 * A number is a whole storm. A text stands for the storm whose trace shows it soon, up to there.
 * CHARGEONCE_TEST_AMENDMENT may hold SQL that replaces functions of the ledger, as a mutant does.
 */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tests/differential/mirror.h"

enum {
    SEEDS_SEARCHED = 5000,
    /* After these, a long way to a sight will do. */
    SEEDS_COMPARED = 300,
    /* After a sight, for what follows from it. */
    STEPS_MORE = 10,
    STEPS_FEW = 200,
};

struct replay {
    uint64_t seed;
    int64_t steps;
};

static int64_t steps_taken;
static int64_t steps_wanted;

static void run_storm(struct world *world)
{
    steps_taken = 0;
    scenario_storm(world);
    scenario_finish(world);
}

static void mark_step(struct world *world, const struct transaction *transaction)
{
    (void)transaction;
    fputc('\f', world->trace);
}

static int64_t steps_until(const char *trace, const char *sight)
{
    const char *seen = strstr(trace, sight);
    int64_t steps = STEPS_MORE;
    for (; seen && trace < seen; trace++)
        steps += *trace == '\f';
    return seen ? steps : NEVER;
}

/* True once every sight has a way to it that will do. */
static bool search(uint64_t seed, char **sights, struct replay *replays, int count)
{
    char *text;
    size_t length;
    FILE *trace = open_memstream(&text, &length);
    struct world *world = world_create(seed, trace);
    world->observer = mark_step;
    run_storm(world);
    world_destroy(world);
    fclose(trace);
    bool is_over = true;
    for (int i = 0; i < count; i++) {
        if (isdigit((unsigned char)sights[i][0]))
            continue;
        int64_t steps = steps_until(text, sights[i]);
        if (steps < replays[i].steps)
            replays[i] = (struct replay){seed, steps};
        is_over &= seed < SEEDS_COMPARED ? replays[i].steps <= STEPS_FEW : replays[i].seed != 0;
    }
    free(text);
    return is_over;
}

static void repeat_step(struct world *world, const struct transaction *transaction)
{
    if (steps_taken == 0)
        mirror_start_over(world);
    if (steps_taken < steps_wanted && !world->failure[0]) {
        steps_taken++;
        mirror_repeat(world, transaction);
    }
}

static bool is_alike(const char *name, struct replay replay)
{
    if (replay.seed == 0) {
        printf("no storm shows \"%s\"\n", name);
        return false;
    }
    struct world *world = world_create(replay.seed, NULL);
    world->observer = repeat_step;
    steps_wanted = replay.steps;
    run_storm(world);
    bool is_same = !world->failure[0];
    printf("%s in seed %" PRIu64 " after %" PRId64 " transactions (%s)\n",
           is_same ? "alike" : world->failure, replay.seed, steps_taken, name);
    world_destroy(world);
    return is_same;
}

int main(int argc, char **argv)
{
    struct replay *replays = must_alloc((size_t)argc, sizeof *replays);
    for (int i = 1; i < argc; i++)
        replays[i] = (struct replay){strtoull(argv[i], NULL, 10), NEVER};
    for (uint64_t seed = 1; seed <= SEEDS_SEARCHED; seed++) {
        if (search(seed, argv + 1, replays + 1, argc - 1))
            break;
    }
    mirror_open(getenv("CHARGEONCE_TEST_AMENDMENT"));
    bool ok = true;
    for (int i = 1; i < argc; i++)
        ok &= is_alike(argv[i], replays[i]);
    mirror_close();
    free(replays);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
