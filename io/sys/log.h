/* Logs on standard error: JSON lines, or plain lines on a terminal. Safe from any thread, and for
 * any bytes in a message. */
#pragma once

#include "core/base/base.h"

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR
};

void log_set_level(enum log_level level);

/* `event` is a fixed snake_case name to filter by. */
void log_line(enum log_level level, const char *event, const char *format, ...) PRINTF_LIKE(3, 4);

bool log_is_terminal(void);

/* On a terminal, redraws one line below the log; NULL removes it. Elsewhere it does nothing. */
void log_progress(const char *text);

/* A copy to free, fit for one line of a terminal: control characters and bytes that are not UTF-8
 * are written as escapes. */
char *log_printable(const char *text);

/* The columns that a result of log_printable takes on a terminal. */
size_t log_printable_width(const char *printable);
