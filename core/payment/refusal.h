/* Why a record is a dead letter. */
#pragma once

#include "core/base/base.h"

struct refusal {
    char code[48];    /* the kind, with no value in it, such as "amountCents.fractional" */
    char reason[512]; /* valid UTF-8; names the field, the value and the likely setting */
};

/* The code is "subject.kind", or the subject alone when `kind` is NULL. */
void refusal_format(struct refusal *refusal, const char *subject, const char *kind,
                    const char *format, ...) PRINTF_LIKE(4, 5);

/* Fills the refusal and is false, for `return refuse(...)`. */
#define refuse(...) (refusal_format(__VA_ARGS__), false)

/* A value for a reason: written as JSON, so on one line, and shortened. */
struct shown {
    char text[84];
};
struct json_t;
struct shown refusal_show(const struct json_t *value);
struct shown refusal_show_text(const char *text);
