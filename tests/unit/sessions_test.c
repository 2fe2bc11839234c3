#include <criterion/criterion.h>

#include "io/console/sessions.h"

static int count_served(struct session *session, int64_t now_ms)
{
    int served = 0;
    for (int i = 0; i < 1000; i++)
        served += session_may_ask(session, now_ms);
    return served;
}

Test(sessions, after_a_hundred_requests_twenty_a_second_are_served)
{
    struct session session = {0};
    cr_assert_eq(count_served(&session, 5000), 100);
    cr_assert_eq(count_served(&session, 6000), 20);
    cr_assert_eq(count_served(&session, 600000), 100);
}

Test(sessions, one_that_is_in_use_ends_after_twelve_hours)
{
    const int64_t hour_ms = 3600000;
    struct sessions *sessions = sessions_create(hour_ms);
    struct session *session = sessions_begin(sessions, &(struct login){"maria", "secret"}, 1);
    struct session copy = *session;
    session->used_ms = 12 * hour_ms - 1;
    cr_assert_eq(sessions_find(sessions, copy.cookie, 12 * hour_ms), session);
    cr_assert_null(sessions_find(sessions, copy.cookie, 12 * hour_ms + 2));
    cr_assert_str_empty(session->login.password);
    sessions_destroy(sessions);
}
