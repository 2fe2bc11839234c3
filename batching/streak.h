/* The same failure again and again, which speaks of a wrong setting and not of the payments. */
#pragma once

#include "core/base/base.h"

/* So many identical rejections or dead letters in a row pause every worker. */
enum {
    STREAK_LIMIT = 1000
};

/* Starts as {0}. */
struct streak {
    char code[64];
    int64_t length;
};

/* Counts one more of a code, or ends the streak for NULL. True each time it reaches the limit. */
static inline bool streak_extend(struct streak *streak, const char *code)
{
    if (!text_equal(code, streak->code)) {
        text_copy(streak->code, sizeof streak->code, code);
        streak->length = 0;
    }
    return code && ++streak->length % STREAK_LIMIT == 0;
}
