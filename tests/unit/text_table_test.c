#include <stdio.h>

#include <criterion/criterion.h>

#include "core/base/random.h"
#include "core/base/text_table.h"

static struct text_table table;
static int values[2];

static void free_table(void)
{
    text_table_free(&table);
}

TestSuite(text_table, .fini = free_table);

Test(text_table, an_empty_one_has_nothing_to_get_or_remove)
{
    text_table_remove(&table, text_hash("a"));
    text_table_clear(&table);
    cr_expect_null(text_table_get(&table, "a"));
}

Test(text_table, the_first_value_of_a_text_stays)
{
    char same[] = "order_1";
    cr_expect_null(text_table_add(&table, "order_1", &values[0]));
    cr_expect_eq(text_table_add(&table, same, &values[1]), &values[0]);
    cr_expect_eq(text_table_get(&table, same), &values[0]);
    cr_expect_null(text_table_get(&table, "Order_1"));
    cr_expect_eq(table.count, 1);
}

Test(text_table, a_cleared_one_is_used_again)
{
    text_table_add(&table, "a", &values[0]);
    text_table_clear(&table);
    cr_expect_null(text_table_add(&table, "b", &values[1]));
    cr_expect_null(text_table_get(&table, "a"));
}

/* Small tables make long runs of cells that wrap round the end. */
Test(text_table, agrees_with_an_array_through_growth_and_removals)
{
    static char keys[40][16];
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t random = seed;
        int count = (int)random_between(&random, 2, COUNT_OF(keys));
        void *expected[COUNT_OF(keys)] = {0};
        int faults = 0;
        for (int i = 0; i < count; i++)
            snprintf(keys[i], sizeof keys[i], "%u", (unsigned)random_next(&random));
        for (int step = 0; step < 200; step++) {
            int64_t at = random_between(&random, 0, count - 1);
            if (expected[at])
                text_table_remove(&table, text_hash(keys[at]));
            else
                faults += text_table_add(&table, keys[at], keys[at]) != NULL;
            expected[at] = expected[at] ? NULL : keys[at];
            for (int i = 0; i < count; i++)
                faults += text_table_get(&table, keys[i]) != expected[i];
        }
        cr_assert_eq(faults, 0, "seed %d", (int)seed);
        text_table_free(&table);
    }
}
