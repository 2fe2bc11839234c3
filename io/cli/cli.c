#include "io/cli/cli.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "io/sys/printable.h"
#include "io/sys/progress.h"

static void complain(const char *message)
{
    char *printable = printable_copy(message);
    char *line = must_format("chargeonce: %s", printable);
    fflush(stdout);
    progress_print_above(line);
    free(line);
    free(printable);
}

enum exit_status cli_fail(const struct error *error)
{
    complain(error->message);
    return EXIT_FAILED;
}

enum exit_status cli_misuse(const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    complain(error.message);
    return EXIT_USAGE;
}

bool cli_confirm(bool yes, const char *question, struct error *error)
{
    if (yes)
        return true;
    fflush(stdout);
    progress_rest(true);
    fprintf(stderr, "%s [y/N] ", question);
    char answer[16];
    bool answered = fgets(answer, sizeof answer, stdin) != NULL;
    if (!answered || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    progress_rest(false);
    if (!answered)
        return error_set(error, "no answer, so nothing was changed; add --yes to go on unasked");
    answer[strcspn(answer, "\r\n")] = '\0';
    if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
        return error_set(error, "nothing was changed");
    return true;
}

/* Reads "09:30", "09:30:15.250" and a zone after either. NULL when there is no such text. */
static const char *read_time_of_day(const char *text, struct tm *fields, int64_t *fraction_ms)
{
    text = strptime(text, "%H:%M", fields);
    if (text && *text == ':')
        text = strptime(text, ":%S", fields);
    if (text && *text == '.') {
        text++;
        for (int64_t worth = 100; isdigit((unsigned char)*text); worth /= 10)
            *fraction_ms += worth * (*text++ - '0');
    }
    return text && *text ? strptime(text, "%z", fields) : text;
}

static bool parse_timestamp(const char *text, int64_t *unix_ms)
{
    struct tm fields = {0};
    int64_t fraction_ms = 0;
    text = strptime(text, "%Y-%m-%d", &fields);
    if (text && (*text == 'T' || *text == ' '))
        text = read_time_of_day(text + 1, &fields, &fraction_ms);
    if (!text || *text || fields.tm_year < 70)
        return false;
    int day = fields.tm_mday;
    int64_t zone_s = fields.tm_gmtoff;
    *unix_ms = (timegm(&fields) - zone_s) * 1000 + fraction_ms;
    return fields.tm_mday == day; /* timegm turns 30 February into March */
}

bool cli_parse_time(const char *flag, const char *text, int64_t now_ms, int64_t *unix_ms,
                    struct error *error)
{
    int64_t ago_ms = 0;
    if (text_equal(text, "now") || duration_parse(text, &ago_ms)) {
        *unix_ms = max_i64(now_ms - ago_ms, 0);
        return true;
    }
    return parse_timestamp(text, unix_ms) ||
           error_set(error,
                     "%s takes a date (2026-12-01), a time (2026-12-01T09:30:00Z) or how long ago "
                     "(24h), not \"%s\"",
                     flag, text);
}
