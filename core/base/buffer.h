/* Growing bytes, always followed by a NUL once anything was added. Starts as {0}. */
#pragma once

#include "core/base/base.h"

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Empties it and keeps the memory. */
void buffer_clear(struct buffer *buffer);

/* Hands the text, never NULL, to the caller and leaves the buffer as new. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
