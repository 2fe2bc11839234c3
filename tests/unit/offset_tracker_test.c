#include <criterion/criterion.h>

#include "batching/offset_tracker.h"
#include "core/base/random.h"

static struct offset_tracker tracker;
static struct tracked_offset entries[64];

static void track_40_and_43(void)
{
    offset_tracker_init(&tracker);
    offset_tracker_add(&tracker, &entries[0], 40);
    offset_tracker_add(&tracker, &entries[1], 43);
}

TestSuite(offset_tracker, .init = track_40_and_43);

Test(offset_tracker, an_unfinished_offset_holds_back_later_ones)
{
    offset_tracker_finish(&tracker, &entries[1]);
    cr_expect_eq(offset_tracker_position(&tracker), OFFSET_NONE, "a crash here must replay 40");
    offset_tracker_finish(&tracker, &entries[0]);
    cr_expect_eq(offset_tracker_position(&tracker), 44);
}

Test(offset_tracker, gaps_and_markers_are_passed_only_behind_finished_records)
{
    offset_tracker_reach(&tracker, 50);
    offset_tracker_finish(&tracker, &entries[0]);
    cr_expect_eq(offset_tracker_position(&tracker), 43);
    offset_tracker_finish(&tracker, &entries[1]);
    cr_expect_eq(offset_tracker_position(&tracker), 50);
    offset_tracker_reach(&tracker, 45);
    cr_expect_eq(offset_tracker_position(&tracker), 50);
}

Test(offset_tracker, an_offset_delivered_twice_must_finish_twice)
{
    offset_tracker_add(&tracker, &entries[2], 43);
    offset_tracker_finish(&tracker, &entries[0]);
    offset_tracker_finish(&tracker, &entries[1]);
    cr_expect_eq(offset_tracker_position(&tracker), 43);
    offset_tracker_finish(&tracker, &entries[2]);
    cr_expect_eq(offset_tracker_position(&tracker), 44);
}

/* Gaps, repeats, markers and completions in any order, against a plain array. */
static void follow_a_model(uint64_t seed)
{
    uint64_t random = seed;
    bool open[COUNT_OF(entries)] = {[0] = true, [1] = true};
    int64_t end = 44;
    track_40_and_43();
    for (int step = 0; step < 1000; step++) {
        size_t slot = (size_t)random_between(&random, 0, 1 + (int64_t)(seed % 63));
        int64_t offset = max_i64(40, end + random_between(&random, -3, 4));
        if (open[slot])
            offset_tracker_finish(&tracker, &entries[slot]);
        else if (step % 10 == 0)
            offset_tracker_reach(&tracker, offset + 1);
        else
            offset_tracker_add(&tracker, &entries[slot], offset);
        end = open[slot] ? end : max_i64(end, offset + 1);
        open[slot] = !open[slot] && step % 10 != 0;

        int64_t lowest = end;
        for (size_t i = 0; i < COUNT_OF(entries); i++)
            lowest = open[i] ? min_i64(lowest, entries[i].offset) : lowest;
        if (offset_tracker_position(&tracker) != (lowest == 40 ? OFFSET_NONE : lowest))
            cr_assert_fail("seed %d, step %d", (int)seed, step);
    }
}

Test(offset_tracker, the_position_is_always_the_lowest_unfinished_offset)
{
    for (uint64_t seed = 0; seed < 200; seed++)
        follow_a_model(seed);
}
