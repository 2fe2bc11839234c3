#include "io/sys/csv_cell.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

#define CELL_STARTS ";\t\r\n"

static bool starts_formula(const char *text)
{
    static const char *const signs[] = {"=",        "+",        "-",        "@",
                                        u8"\uFF1D", u8"\uFF0B", u8"\uFF0D", u8"\uFF20"};
    text += strspn(text, " \"\t\r\n");
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (*text == *signs[i] && strncmp(text, signs[i], strlen(signs[i])) == 0)
            return true;
    return false;
}

void csv_cell_add(struct buffer *line, const char *text)
{
    if (!starts_formula(text) && !strpbrk(text, ",\"" CELL_STARTS)) {
        buffer_add_text(line, text);
        return;
    }
    struct buffer safe = {0};
    for (size_t length; *text; text += length) {
        length = strcspn(text, CELL_STARTS);
        length += text[length] != '\0';
        if (starts_formula(text))
            buffer_add(&safe, "'", 1);
        buffer_add(&safe, text, length);
    }
    size_t size = csv_write(NULL, 0, safe.data, safe.length);
    char *quoted = must_alloc(size, 1);
    buffer_add(line, quoted, csv_write(quoted, size, safe.data, safe.length));
    free(quoted);
    buffer_free(&safe);
}
