/* Any bytes, made safe to show. */
#pragma once

#include <stddef.h>

/* A copy to free, fit for one line of a terminal: control characters and bytes that are not UTF-8
 * are written as escapes. */
char *printable_copy(const char *text);

/* The columns that a result of printable_copy takes on a terminal. */
size_t printable_width(const char *printable);
