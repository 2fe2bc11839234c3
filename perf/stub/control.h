/* The control API under /_stub/, as docs/stub.md describes it. */
#pragma once

#include "perf/stub/stub.h"

#define CONTROL_PREFIX "/_stub/"

/* Answers the call at once. */
void control_handle(struct stub *stub, struct call *call);

/* For the commands: each returns false after setting the call's error. */

/* Unpacks `body` by jansson's `format`, refusing other fields. */
bool control_unpack(struct call *call, json_t *body, const char *format, ...);

/* Finds `word` in the NULL-terminated `choices`. */
bool control_choose(struct call *call, const char *word, const char *const *choices,
                    unsigned *index);
