#include "io/sys/printable.h"

#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "core/base/buffer.h"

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

char *printable_copy(const char *text)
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

size_t printable_width(const char *printable)
{
    size_t size = strlen(printable) + 1;
    wchar_t *wide = must_alloc(size, sizeof *wide);
    locale_t before = use_utf8();
    int width = mbstowcs(wide, printable, size) < size ? wcswidth(wide, size) : -1;
    uselocale(before);
    free(wide);
    return width < 0 ? size - 1 : (size_t)width;
}
