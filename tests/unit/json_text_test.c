#include <criterion/criterion.h>
#include <string.h>

#include "core/input/json_text.h"

Test(json_text, a_fault_names_the_field_that_it_is_in)
{
    static const char *const cases[][2] = {
        {"{\"a\":1,\"b\":x}", "syntax error, at field \"b\" ("},
        {"{\"a\":1,\"b\":}", "syntax error, at field \"b\" ("},
        {"{\"a\":\"\\\",\\\"b\",x", "syntax error, at field \"a\" ("},
        {"{\"a\":[1,\"b\",x]}", "syntax error, at field \"a\" ("},
        {"{\"a\":{\"b\":1,\"c\":x}}", "syntax error, at field \"c\" in \"a\" ("},
        {"{\"a\":{\"b\":1}", "cut off, at field \"a\" ("},
        {"{\"a\":1,\"b\":2,\"\\u0061\":3}", "repeats a key, at field \"a\" ("},
        {"{\"a\":1} 2", "after its first value ("},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct refusal refusal;
        cr_assert_null(json_text_read(cases[i][0], strlen(cases[i][0]), &refusal));
        cr_expect_not_null(strstr(refusal.reason, cases[i][1]), "%s: %s", cases[i][0],
                           refusal.reason);
    }
}
