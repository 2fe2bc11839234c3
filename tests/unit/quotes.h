/* JSON in tests is written with ' for ", which spares a backslash before each. */
#pragma once

#include <string.h>

#include "core/base/base.h"

/* The result lasts until the next call. */
static inline const char *requote(const char *text)
{
    static char json[8192];
    INVARIANT(strlen(text) < sizeof json);
    text_copy(json, sizeof json, text);
    for (char *at = strchr(json, '\''); at; at = strchr(at, '\''))
        *at = '"';
    return json;
}
