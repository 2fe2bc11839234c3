#include "io/cli/time_flag.h"

#include <ctype.h>
#include <time.h>

#include "core/settings/settings.h"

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

bool time_flag_parse(const char *flag, const char *text, int64_t now_ms, int64_t *unix_ms,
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
