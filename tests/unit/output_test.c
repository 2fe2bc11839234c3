#include <criterion/criterion.h>
#include <criterion/new/assert.h>
#include <stdlib.h>

#include "io/cli/cli.h"
#include "io/commands/report/export.h"
#include "io/sys/output.h"
#include "io/sys/printable.h"

static void expect_text(const char *actual, const char *expected)
{
    cr_expect(text_equal(actual, expected), "\"%s\" is not \"%s\"", actual, expected);
}

Test(output, numbers_read_as_people_write_them)
{
    expect_text(output_count(999).text, "999");
    expect_text(output_count(-100000).text, "-100,000");
    expect_text(output_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    expect_text(output_money(123450, "usd").text, "1,234.50 USD");
    expect_text(output_money(123450, "jpy").text, "123,450 JPY");
    expect_text(output_money(123450, "kwd").text, "123.450 KWD");
    expect_text(output_duration(7500000).text, "2h05m");
}

Test(output, a_table_aligns_by_columns_on_the_screen)
{
    struct table table = {.align = "lrl"};
    TABLE_ROW(&table, "Name", "N", "Note");
    TABLE_ROW(&table, u8"\u65E5\u672C\u8A9E", "1,000");
    TABLE_ROW(&table, "a\nb", NULL, "x");
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    table_print(&table, out);
    fclose(out);
    expect_text(text, u8"Name        N  Note\n"
                      u8"\u65E5\u672C\u8A9E  1,000\n"
                      u8"a\\nb           x\n");
    free(text);
    table_free(&table);
}

Test(output, no_text_can_steer_a_terminal)
{
    static const char *const cases[][2] = {
        {"\033[2J\r", "\\x1b[2J\\r"},
        {"\xC2\x9B", "\\xc2\\x9b"},
        {"cut \xE2\x82", "cut \\xe2\\x82"},
        {"\xE2\x81\xA9", "\\xe2\\x81\\xa9"},
        {u8"caf\u00E9 \U0001F600", u8"caf\u00E9 \U0001F600"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *printable = printable_copy(cases[i][0]);
        expect_text(printable, cases[i][1]);
        free(printable);
    }
}

Test(output, times_are_utc_unless_they_name_a_zone)
{
    static const char *const valid[][2] = {
        {"2026-12-01", "2026-12-01T00:00:00Z"},
        {"2026-12-01 09:30", "2026-12-01T09:30:00Z"},
        {"2026-12-01T09:30:15.250Z", "2026-12-01T09:30:15Z"},
        {"2026-12-01T00:30:00+01:00", "2026-11-30T23:30:00Z"},
        {"24h", "1970-01-02T00:00:00Z"},
        {"now", "1970-01-03T00:00:00Z"},
    };
    static const char *const invalid[] = {
        "",       "24", "01/02/2026", "2026-02-30", "2026-12-01T", "01-12-26", "2026-12-01T25:00",
        "2026-12"};
    int64_t unix_ms;
    struct error error;
    for (size_t i = 0; i < COUNT_OF(valid); i++) {
        cr_assert(cli_parse_time("--since", valid[i][0], 172800000, &unix_ms, &error), "%s",
                  error.message);
        expect_text(output_time(unix_ms).text, valid[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        cr_expect(not(cli_parse_time("--since", invalid[i], 0, &unix_ms, &error)), "%s",
                  invalid[i]);
}

Test(output, a_csv_cell_is_quoted_and_disarmed_only_where_needed)
{
    static const char *const cases[][2] = {
        {"order-1=a", "order-1=a"}, {"a,\"b\"", "\"a,\"\"b\"\"\""}, {"=1+1", "\"'=1+1\""},
        {" -2", "\"' -2\""},        {"a;=1", "\"a;'=1\""},          {u8"\uFF1D1", u8"\"'\uFF1D1\""},
        {"a; b", "\"a; b\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer line = {0};
        export_add_csv_cell(&line, cases[i][0]);
        expect_text(line.data, cases[i][1]);
        buffer_free(&line);
    }
}

Test(output, only_one_of_a_thing_is_singular)
{
    expect_text(output_count_of(0, "record").text, "0 records");
    expect_text(output_count_of(1, "record").text, "1 record");
    expect_text(output_count_of(1001, "dead letter").text, "1,001 dead letters");
}
