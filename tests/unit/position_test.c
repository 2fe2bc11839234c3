#include "core/payment/position.h"

#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <string.h>

enum {
    NONE = -1,
    OURS = 7,
    OTHER = 8,
};

#define RECORD(offset, hash)                                                                       \
    {                                                                                              \
        MARK_RECORD, offset, hash                                                                  \
    }
#define NOTHING                                                                                    \
    {                                                                                              \
        MARK_EMPTY, 0, 0                                                                           \
    }
#define NO_MARK                                                                                    \
    {                                                                                              \
        MARK_UNKNOWN, 0, 0                                                                         \
    }
/* A checkpoint at offset 50, and logs from `low` to `high` with something in its mark's place. */
#define MARKED                                                                                     \
    {                                                                                              \
        50, RECORD(49, OURS), 0, 0                                                                 \
    }
#define UNMARKED                                                                                   \
    {                                                                                              \
        50, NO_MARK, 0, 0                                                                          \
    }
#define SAME(low, high)                                                                            \
    {                                                                                              \
        RECORD(49, OURS),                                                                          \
        {                                                                                          \
            low, high                                                                              \
        }                                                                                          \
    }
#define REPLACED(low, high)                                                                        \
    {                                                                                              \
        RECORD(49, OTHER),                                                                         \
        {                                                                                          \
            low, high                                                                              \
        }                                                                                          \
    }
#define EXPIRED(low, high)                                                                         \
    {                                                                                              \
        RECORD(low, OTHER),                                                                        \
        {                                                                                          \
            low, high                                                                              \
        }                                                                                          \
    }

Test(position, a_command_that_is_published_again_makes_another_mark)
{
    int64_t hash = mark_of_record(5, 1000, "pay", 3).hash;
    cr_expect(eq(i64, mark_of_record(5, 1000, "pay", 3).hash, hash));
    cr_expect(ne(i64, mark_of_record(5, 1001, "pay", 3).hash, hash));
    cr_expect(ne(i64, mark_of_record(5, 1000, NULL, 0).hash, hash));
}

Test(position, a_log_is_known_by_the_record_in_the_marks_place)
{
    static const struct {
        const char *name;
        struct mark mark;
        struct log_sample log;
        enum log_identity identity;
    } rows[] = {
        {"the record is there", RECORD(49, OURS), SAME(0, 50), LOG_SAME},
        {"grown past the offset", RECORD(49, OURS), REPLACED(0, 900), LOG_REPLACED},
        {"shorter", RECORD(49, OURS), {NOTHING, {0, 20}}, LOG_REPLACED},
        {"ends before a mark that is ahead", RECORD(70, OURS), {NOTHING, {0, 60}}, LOG_REPLACED},
        {"retention", RECORD(49, OURS), EXPIRED(50, 90), LOG_UNSURE},
        {"compaction or a marker", RECORD(49, OURS), {RECORD(51, OTHER), {0, 90}}, LOG_UNSURE},
        {"still first", {MARK_FIRST, 49, OURS}, SAME(49, 90), LOG_SAME},
        {"not the first", {MARK_FIRST, 49, OURS}, {RECORD(0, OURS), {0, 90}}, LOG_REPLACED},
        {"still empty", NOTHING, {NOTHING, {50, 50}}, LOG_SAME},
        {"records after the offset", NOTHING, EXPIRED(50, 90), LOG_SAME},
        {"records before it", NOTHING, {RECORD(0, OTHER), {0, 90}}, LOG_REPLACED},
        {"no mark", NO_MARK, SAME(0, 50), LOG_UNSURE},
        {"no mark, shorter", NO_MARK, {NOTHING, {0, 49}}, LOG_REPLACED},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        cr_expect_eq(position_identify(rows[i].mark, 50, rows[i].log), rows[i].identity, "%s",
                     rows[i].name);
}

struct row {
    const char *name;
    int64_t committed;
    struct position checkpoint;
    struct log_sample log;
    struct position_plan plan;
    const char *says; /* NULL: nothing */
};

static struct partition_view view_of(const struct row *row)
{
    return (struct partition_view){"t", 0, row->committed, true, row->checkpoint, row->log};
}

static void expect_plan(const struct row *row, struct position_plan plan)
{
    struct position got = plan.checkpoint;
    struct position wanted = row->plan.checkpoint;
    cr_expect(eq(i64, plan.committed, row->plan.committed), "%s", row->name);
    cr_expect(eq(i64, got.offset, wanted.offset), "%s", row->name);
    cr_expect(mark_equal(got.mark, wanted.mark), "%s", row->name);
    cr_expect(eq(i64, got.hold_below, wanted.hold_below), "%s", row->name);
    cr_expect(eq(i64, got.skipped_below, wanted.skipped_below), "%s", row->name);
}

static void expect_decisions(const struct row *rows, size_t count,
                             struct position_plan (*decide)(const struct partition_view *view,
                                                            struct buffer *summary))
{
    for (const struct row *row = rows; row < rows + count; row++) {
        struct partition_view view = view_of(row);
        struct buffer summary = {0};
        expect_plan(row, decide(&view, &summary));
        cr_expect(row->says ? summary.data && strstr(summary.data, row->says) : !summary.data,
                  "%s: %s", row->name, summary.data ? summary.data : "");
        buffer_free(&summary);
    }
}

Test(position, a_worker_goes_on_only_in_the_log_that_was_read)
{
    static const struct row rows[] = {
        {"as usual", 40, MARKED, SAME(0, 90), {40, MARKED}, NULL},
        {"offsets forgotten",
         NONE,
         {50, RECORD(49, OURS), 0, 20},
         SAME(5, 90),
         {NONE, {50, RECORD(49, OURS), 20, 20}},
         NULL},
        {"new topic",
         NONE,
         {50, RECORD(49, OURS), 30, 20},
         REPLACED(0, 90),
         {NONE, {0, NOTHING, 0, 0}},
         NULL},
        {"a late commit into a new topic",
         50,
         MARKED,
         REPLACED(0, 90),
         {0, {0, NOTHING, 0, 0}},
         NULL},
        {"mark removed",
         50,
         {50, RECORD(30, OURS), 0, 45},
         EXPIRED(40, 90),
         {40, {40, NOTHING, 45, 45}},
         NULL},
        {"no mark", 50, UNMARKED, SAME(0, 90), {50, MARKED}, NULL},
        {"no mark, left over from an earlier topic",
         50,
         {5000, NO_MARK, 0, 0},
         SAME(0, 90),
         {50, MARKED},
         NULL},
        {"retention", 50, MARKED, EXPIRED(60, 90), {0}, "offsets 50 to 59"},
        {"retention, offsets forgotten", NONE, MARKED, EXPIRED(60, 90), {0}, "offsets 50 to 59"},
        {"retention in a new topic", NONE, MARKED, REPLACED(10, 90), {0}, "offsets 0 to 9"},
    };
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        struct partition_view view = view_of(row);
        struct position_plan plan;
        struct error error = {""};
        cr_expect_eq(position_plan_start(&view, &plan, &error), !row->says, "%s", row->name);
        if (row->says)
            cr_expect_not_null(strstr(error.message, row->says), "%s: %s", row->name,
                               error.message);
        else
            expect_plan(row, plan);
    }
}

Test(position, a_reread_goes_back_to_what_the_ledger_surely_has)
{
    static const struct row rows[] = {
        {"nothing lost", 50, MARKED, SAME(0, 90), {50, MARKED}, NULL},
        {"no offset", NONE, MARKED, REPLACED(0, 90), {NONE, MARKED}, NULL},
        {"behind",
         80,
         MARKED,
         SAME(0, 90),
         {50, {50, RECORD(49, OURS), 80, 0}},
         "from offset 80 to 50"},
        {"retention", 80, MARKED, EXPIRED(60, 90), {60, {60, NO_MARK, 80, 0}}, "offsets 50 to 59"},
        {"an earlier topic's checkpoint",
         30,
         MARKED,
         REPLACED(0, 90),
         {0, {0, NO_MARK, 30, 0}},
         "from offset 30 to 0"},
        {"no mark", 30, UNMARKED, SAME(0, 90), {0, {0, NO_MARK, 30, 0}}, "from offset 30 to 0"},
        {"no mark, after an earlier consumer",
         80,
         {50, NO_MARK, 0, 20},
         SAME(0, 90),
         {20, {20, NO_MARK, 80, 20}},
         "from offset 80 to 20"},
    };
    expect_decisions(rows, COUNT_OF(rows), position_plan_reread);
}

Test(position, accepting_skips_only_what_the_group_has_passed)
{
    static const struct row rows[] = {
        {"in step", 50, MARKED, SAME(0, 90), {50, MARKED}, NULL},
        {"moved on", 80, MARKED, SAME(0, 90), {80, {80, NO_MARK, 0, 80}}, "never reads 50 to 79"},
        {"retention", 50, MARKED, EXPIRED(60, 90), {60, {60, NOTHING, 0, 0}}, "from offset 50"},
        {"past the end", 95, MARKED, SAME(0, 90), {0, {0, NOTHING, 0, 0}}, "from offset 95"},
        {"retention in a new topic",
         NONE,
         MARKED,
         REPLACED(10, 90),
         {10, {10, NOTHING, 0, 0}},
         "from offset 0"},
    };
    expect_decisions(rows, COUNT_OF(rows), position_plan_accept);
}
