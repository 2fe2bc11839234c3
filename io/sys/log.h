/* Logs on standard error. Safe from any thread, and for
 * any bytes in a message. */
#pragma once

#include "core/base/base.h"

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR
};

enum log_style {
    LOG_JSON,
    LOG_TIMED, /* plain lines that start with the time */
    LOG_PLAIN,
};

void log_set_up(enum log_level level, enum log_style style);

/* `event` is a fixed snake_case name to filter by. */
void log_line(enum log_level level, const char *event, const char *format, ...) PRINTF_LIKE(3, 4);
