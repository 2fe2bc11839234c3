#include "io/sys/log.h"

#include <jansson.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/sys/clock.h"
#include "io/sys/printable.h"
#include "io/sys/progress.h"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static atomic_int least_level = LEVEL_INFO;
static atomic_int chosen_style = LOG_JSON;

void log_set_up(enum log_level level, enum log_style style)
{
    chosen_style = (int)style;
    least_level = (int)level;
}

static char *plain_line(enum log_level level, const char *message)
{
    static const char *const labels[] = {"debug: ", "", "warning: ", "error: "};
    if (chosen_style == LOG_PLAIN)
        return must_format("%s%s", labels[level], message);
    char stamp[16];
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%T", localtime_r(&now, &(struct tm){0}));
    return must_format("%s %s%s", stamp, labels[level], message);
}

static char *json_line(enum log_level level, const char *event, const char *message)
{
    int64_t now_ms = clock_unix_ms();
    time_t now = now_ms / 1000;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now, &(struct tm){0}));
    json_t *entry = json_pack("{s:o, s:s, s:s, s:s}", "time",
                              json_sprintf("%s.%03dZ", stamp, (int)(now_ms % 1000)), "level",
                              level_names[level], "event", event, "message", message);
    char *line = json_dumps(entry, JSON_COMPACT);
    INVARIANT(line);
    json_decref(entry);
    return line;
}

void log_line(enum log_level level, const char *event, const char *format, ...)
{
    if ((int)level < least_level)
        return;
    char raw[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    char *message = printable_copy(raw);
    char *line =
        chosen_style == LOG_JSON ? json_line(level, event, message) : plain_line(level, message);
    progress_print_above(line);
    free(line);
    free(message);
}
