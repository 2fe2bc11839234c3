#include "io/sys/output.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/payment/money.h"
#include "io/sys/printable.h"

void table_add_row(struct table *table, const char *const *cells, size_t count)
{
    size_t columns = strlen(table->align);
    INVARIANT(count <= columns);
    table->cells = must_resize(table->cells, table->cell_count + columns, sizeof *table->cells);
    for (size_t column = 0; column < columns; column++)
        table->cells[table->cell_count++] = printable_copy(column < count ? cells[column] : NULL);
}

size_t table_row_count(const struct table *table)
{
    return table->cell_count / strlen(table->align);
}

static void print_row(const struct table *table, char *const *cells, const int *widths, FILE *out)
{
    int gap = table->indent; /* spaces owed, so that no line ends in any */
    for (size_t column = 0; table->align[column]; column++) {
        int padding = widths[column] - (int)printable_width(cells[column]);
        bool right = table->align[column] == 'r';
        gap += right ? padding : 0;
        if (*cells[column]) {
            fprintf(out, "%*s%s", gap, "", cells[column]);
            gap = 0;
        }
        gap += (right ? 0 : padding) + (widths[column] > 0 ? 2 : 0);
    }
    fputc('\n', out);
}

void table_print(const struct table *table, FILE *out)
{
    size_t columns = strlen(table->align);
    int *widths = must_alloc(columns, sizeof *widths);
    for (size_t first = 0; first < table->cell_count; first += columns)
        for (size_t column = 0; column < columns; column++)
            widths[column] = (int)max_i64(widths[column],
                                          (int64_t)printable_width(table->cells[first + column]));
    for (size_t first = 0; first < table->cell_count; first += columns)
        print_row(table, table->cells + first, widths, out);
    free(widths);
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->cell_count; i++)
        free(table->cells[i]);
    free(table->cells);
    table->cells = NULL;
    table->cell_count = 0;
}

void table_print_section(struct table *table)
{
    if (table_row_count(table) > 1) {
        putchar('\n');
        table_print(table, stdout);
    }
    table_free(table);
}

struct short_text output_count(int64_t count)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, count);
    return money_group_digits(digits);
}

struct short_text output_count_of(int64_t count, const char *noun)
{
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.32s %.40s%s", output_count(count).text, noun,
             count == 1 ? "" : "s");
    return result;
}

struct short_text output_amount(int64_t amount, const char *currency)
{
    char digits[MONEY_TEXT_SIZE];
    return money_group_digits(money_format(amount, currency, digits));
}

struct short_text output_currency(const char *currency)
{
    struct short_text result = {0};
    for (size_t i = 0; i < 3 && currency[i]; i++)
        result.text[i] = (char)toupper((unsigned char)currency[i]);
    return result;
}

struct short_text output_money(int64_t amount, const char *currency)
{
    return money_text(amount, currency);
}

struct short_text output_duration(int64_t duration_ms)
{
    struct short_text result;
    char *text = result.text;
    size_t size = sizeof result.text;
    int64_t s = duration_ms / 1000;
    if (s < 1)
        snprintf(text, size, "%" PRId64 "ms", duration_ms);
    else if (s < 60)
        snprintf(text, size, "%" PRId64 "s", s);
    else if (s < 3600)
        snprintf(text, size, "%" PRId64 "m%02" PRId64 "s", s / 60, s % 60);
    else if (s < 2 * 86400)
        snprintf(text, size, "%" PRId64 "h%02" PRId64 "m", s / 3600, s / 60 % 60);
    else
        snprintf(text, size, "%" PRId64 "d%02" PRId64 "h", s / 86400, s / 3600 % 24);
    return result;
}

struct short_text output_time(int64_t unix_ms)
{
    struct short_text result;
    time_t seconds = unix_ms / 1000;
    strftime(result.text, sizeof result.text, "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    return result;
}

void output_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *raw = must_vformat(format, arguments);
    va_end(arguments);
    char *printable = printable_copy(raw);
    puts(printable);
    free(printable);
    free(raw);
}

static char *take_as_text(json_t *value, size_t flags)
{
    INVARIANT(value);
    char *text = json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    INVARIANT(text);
    json_decref(value);
    return text;
}

/* A failed write shows in ferror(stdout), which main() checks. */
static void print_json(json_t *value, size_t flags)
{
    char *text = take_as_text(value, flags);
    puts(text);
    free(text);
}

void output_json(json_t *value)
{
    print_json(value, JSON_INDENT(2));
}

void output_json_line(json_t *value)
{
    print_json(value, JSON_COMPACT);
}

struct json_list json_list_begin(json_t *head, const char *name)
{
    char *text = take_as_text(head, JSON_INDENT(2));
    printf("%.*s,\n  \"%s\": [", (int)(strlen(text) - strlen("\n}")), text, name);
    free(text);
    return (struct json_list){0};
}

void json_list_add(struct json_list *list, json_t *item)
{
    char *text = take_as_text(item, JSON_INDENT(2));
    if (list->has_items)
        putchar(',');
    for (char *rest = text; rest;)
        printf("\n    %s", strsep(&rest, "\n"));
    list->has_items = true;
    free(text);
}

void json_list_next(struct json_list *list, const char *name)
{
    printf("%s],\n  \"%s\": [", list->has_items ? "\n  " : "", name);
    list->has_items = false;
}

void json_list_end(const struct json_list *list)
{
    puts(list->has_items ? "\n  ]\n}" : "]\n}");
}

bool output_write_file(const char *path, const char *bytes, size_t length, struct error *error)
{
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(bytes, 1, length, file) == length;
    if (file && fclose(file) != 0)
        written = false;
    return written || error_set(error, "cannot write %s: %s", path, strerror(errno));
}

struct short_text output_day_and_time(const char *at)
{
    struct short_text shown = {""};
    struct tm fields = {0};
    if (at && strptime(at, "%Y-%m-%dT%H:%M", &fields)) {
        int length = snprintf(shown.text, sizeof shown.text, "%d ", fields.tm_mday);
        strftime(shown.text + length, sizeof shown.text - (size_t)length, "%b %Y, %R UTC", &fields);
    }
    return shown;
}
