#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/criterion.h>
#include <criterion/redirect.h>

#include "core/base/buffer.h"

Test(base, text_is_cut_between_characters)
{
    static const char *const by_size[] = {"", "a", "a", "aé", "aé", "aé", "aé€", "aé€"};
    for (size_t i = 0; i < COUNT_OF(by_size); i++) {
        char text[8];
        text_copy(text, i + 1, "aé€");
        cr_expect_str_eq(text, by_size[i], "size %zu", i + 1);
    }
}

Test(base, null_is_no_text)
{
    char text[4] = "old";
    text_copy(text, sizeof text, NULL);
    cr_expect_str_empty(text);
    cr_expect_null(must_copy(NULL));
    cr_expect(text_equal(NULL, NULL) && text_equal("a", "a"));
    cr_expect(!text_equal("", NULL) && !text_equal(NULL, "") && !text_equal("a", "A"));
}

Test(base, an_error_can_wrap_itself_and_is_cut_between_characters)
{
    struct error error;
    cr_expect_not(error_set(&error, "inner %d", 7));
    error_format(&error, "outer: %s", error.message);
    cr_expect_str_eq(error.message, "outer: inner 7");

    int room = (int)sizeof error.message - 1;
    error_format(&error, "%*s€", room - 2, "");
    cr_expect_eq(strlen(error.message), (size_t)room - 2);
}

Test(base, a_broken_invariant_aborts, .signal = SIGABRT, .init = cr_redirect_stderr)
{
    INVARIANT(text_equal("a", "b"));
}

Test(base, a_buffer_grows_and_stays_terminated)
{
    struct buffer buffer = {0};
    for (int i = 0; i < 1000; i++)
        buffer_format(&buffer, "%03d", i);
    cr_expect_eq(buffer.length, 3000);
    cr_expect_str_eq(buffer.data + 2994, "998999");
    buffer_clear(&buffer);
    buffer_add_text(&buffer, "again");
    char *text = buffer_take(&buffer);
    char *empty = buffer_take(&buffer);
    cr_expect_str_eq(text, "again");
    cr_expect_str_empty(empty);
    free(text);
    free(empty);
}
