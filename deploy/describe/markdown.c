#include <stdio.h>

#include "deploy/describe/describe.h"

/* A bar would end the cell, even between backquotes. */
static void put_in_cell(const char *text)
{
    for (; *text; text++) {
        if (*text == '|')
            putchar('\\');
        putchar(*text == '\n' ? ' ' : *text);
    }
}

static void begin(void)
{
    puts("<!-- Generated from the program's tables by `ninja -C build update-docs`. -->\n\n"
         "# Settings and commands\n\n"
         "`man chargeonce` has the same text, and `chargeonce COMMAND --help` one command's part.");
}

static void section(const char *title)
{
    printf("\n## %s\n", title);
}

static void paragraph(const char *text)
{
    printf("\n%s\n", text);
}

static void command(const struct cli_command *described)
{
    const char *usage = described->usage;
    printf("\n### %s\n\n    chargeonce %s [FLAGS]%s%s\n", described->name, described->name,
           usage ? " " : "", usage ? usage : "");
}

static void flags(const struct setting *table)
{
    puts("\n| Flag | Default | Meaning |\n|---|---|---|");
    for (const struct setting *row = table; row->name; row++) {
        printf("| `--%s%s", row->name, row->value ? " " : "");
        put_in_cell(row->value ? row->value : "");
        fputs("` | ", stdout);
        if (row->fallback)
            printf("`%s` ", row->fallback);
        fputs("| ", stdout);
        put_in_cell(row->help);
        puts(row->kind == SETTING_LIST ? " May be repeated. |" : " |");
    }
}

const struct notation notation_markdown = {begin, section, paragraph, command, flags};
