#include <criterion/criterion.h>

#include "io/kafka/assignment.h"

Test(assignment, commits_no_offset_below_the_groups_when_records_come_again)
{
    struct assigned partition = {"payments", .is_held = true, .confirmed = 11, .checkpoint = 9};
    struct assigned seen = partition;
    struct assignment assignment = {&partition, 1};
    assignment_confirm(&assignment, &(struct assignment){&seen, 1}, NULL);
    partition.checkpoint = 10;
    cr_expect_not(assignment_is_ahead(&assignment));
    partition.checkpoint = 12;
    cr_expect(assignment_is_ahead(&assignment));
}
