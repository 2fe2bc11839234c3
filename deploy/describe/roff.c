#include <ctype.h>
#include <stdio.h>

#include "deploy/describe/describe.h"

static void put_text(const char *text)
{
    bool in_code = false;
    for (const char *at = text; *at; at++) {
        if (*at == '`') {
            in_code = !in_code;
            fputs(in_code ? "\\fB" : "\\fR", stdout);
        } else if (*at == '\\') {
            fputs("\\e", stdout);
        } else if (*at == '-') {
            fputs("\\-", stdout);
        } else if ((*at == '.' || *at == '\'') && (at == text || at[-1] == '\n')) {
            printf("\\&%c", *at);
        } else {
            putchar(*at);
        }
    }
}

static void begin(void)
{
    puts(".TH CHARGEONCE 1 \"\" \"chargeonce " CHARGEONCE_VERSION "\"\n.nh\n.ad l\n"
         ".SH NAME\nchargeonce \\- charge payment commands from Kafka through Stripe, once each\n"
         ".SH SYNOPSIS\n.B chargeonce\n.I COMMAND\n.RI [ FLAGS \"] [\" ARGUMENTS ]");
}

static void section(const char *title)
{
    fputs(".SH ", stdout);
    for (; *title; title++)
        putchar(toupper((unsigned char)*title));
    putchar('\n');
}

static void paragraph(const char *text)
{
    puts(".PP");
    put_text(text);
    putchar('\n');
}

static void command(const struct cli_command *described)
{
    fputs(".SS chargeonce ", stdout);
    put_text(described->name);
    if (described->usage) {
        putchar(' ');
        put_text(described->usage);
    }
    putchar('\n');
}

static void flags(const struct setting *table)
{
    for (const struct setting *row = table; row->name; row++) {
        fputs(".TP\n\\fB\\-\\-", stdout);
        put_text(row->name);
        fputs("\\fI ", stdout);
        put_text(row->value ? row->value : "");
        puts("\\fR");
        put_text(row->help);
        if (row->kind == SETTING_LIST)
            fputs(" May be repeated.", stdout);
        if (row->fallback) {
            fputs(" Default: \\fB", stdout);
            put_text(row->fallback);
            fputs("\\fR.", stdout);
        }
        putchar('\n');
    }
}

const struct notation notation_roff = {begin, section, paragraph, command, flags};
