#include "core/payment/refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

void refusal_format(struct refusal *refusal, const char *subject, const char *kind,
                    const char *format, ...)
{
    char reason[sizeof refusal->reason + 4];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    text_copy(refusal->reason, sizeof refusal->reason, reason);
    snprintf(refusal->code, sizeof refusal->code, "%s%s%s", subject, kind ? "." : "",
             kind ? kind : "");
}

struct shown refusal_show(const json_t *value)
{
    struct shown shown;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15));
    text_copy(shown.text, sizeof shown.text - 3, text ? text : "(not UTF-8)");
    size_t length = strlen(shown.text);
    if (text && text[length] != '\0')
        memcpy(shown.text + length, "...", 4);
    free(text);
    return shown;
}

struct shown refusal_show_text(const char *text)
{
    json_t *value = json_string(text);
    struct shown shown = refusal_show(value);
    json_decref(value);
    return shown;
}
