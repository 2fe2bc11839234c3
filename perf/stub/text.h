/* What every request does with text, without the cost of printf and of GLib's general calls. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>
#include <xxhash.h>

static inline void text_append(GString *out, const char *text)
{
    size_t length = strlen(text);
    if (out->len + length >= out->allocated_len) {
        g_string_append(out, text);
        return;
    }
    memcpy(out->str + out->len, text, length + 1);
    out->len += length;
}

/* Writes the last `width` digits of the number, with leading zeros, and a NUL. */
static inline void text_write_digits(char *to, size_t width, uint64_t number)
{
    memset(to, '0', width);
    to[width] = '\0';
    for (; width > 0 && number > 0; number /= 10)
        to[--width] = (char)('0' + number % 10);
}

static inline unsigned text_hash(const void *text)
{
    return (unsigned)XXH3_64bits(text, strlen(text));
}
