#include "io/sys/log.h"

#include <jansson.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "core/base/buffer.h"
#include "io/sys/clock.h"
#include "io/sys/progress.h"

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static atomic_int least_level = LEVEL_INFO;
static atomic_int style = LOG_JSON;
static locale_t utf8_locale;

static void create_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Text is UTF-8 whatever the user's locale says. Returns the thread's locale, to go back to. */
static locale_t use_utf8(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_utf8_locale);
    return uselocale(utf8_locale);
}

/* The direction controls count as printable, yet reorder the rest of the line. */
static bool is_harmless(wchar_t letter)
{
    return iswprint((wint_t)letter) && !(letter >= 0x202A && letter <= 0x202E) &&
           !(letter >= 0x2066 && letter <= 0x2069);
}

static void add_escape(struct buffer *out, unsigned char byte)
{
    static const char controls[] = "\n\r\t";
    const char *named = strchr(controls, byte);
    if (named)
        buffer_format(out, "\\%c", "nrt"[named - controls]);
    else
        buffer_format(out, "\\x%02x", byte);
}

char *log_printable(const char *text)
{
    struct buffer out = {0};
    locale_t before = use_utf8();
    for (size_t left = text ? strlen(text) : 0, length; left > 0; text += length, left -= length) {
        wchar_t letter;
        length = mbrtowc(&letter, text, left, &(mbstate_t){0});
        if (length <= left && is_harmless(letter)) {
            buffer_add(&out, text, length);
        } else {
            add_escape(&out, (unsigned char)*text);
            length = 1;
        }
    }
    uselocale(before);
    return buffer_take(&out);
}

size_t log_printable_width(const char *printable)
{
    size_t size = strlen(printable) + 1;
    wchar_t *wide = must_alloc(size, sizeof *wide);
    locale_t before = use_utf8();
    int width = mbstowcs(wide, printable, size) < size ? wcswidth(wide, size) : -1;
    uselocale(before);
    free(wide);
    return width < 0 ? size - 1 : (size_t)width;
}

void log_set_up(enum log_level level, enum log_style wanted)
{
    style = (int)wanted;
    least_level = (int)level;
}

static char *plain_line(enum log_level level, const char *message)
{
    static const char *const labels[] = {"debug: ", "", "warning: ", "error: "};
    if (style == LOG_PLAIN)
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
    char *message = log_printable(raw);
    char *line = style == LOG_JSON ? json_line(level, event, message) : plain_line(level, message);
    progress_print_above(line);
    free(line);
    free(message);
}
