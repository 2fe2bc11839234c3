#include <ctype.h>
#include <stdio.h>

#include "deploy/describe/describe.h"

/* Prints the first word of "a|b|c ..." as "a b c". */
static void put_choices(const char *choices)
{
    for (; *choices && *choices != ' '; choices++)
        putchar(*choices == '|' ? ' ' : *choices);
}

static void put_flags(const char *command, const struct setting *table)
{
    printf("    'flags %s') echo '", command);
    for (const struct setting *row = table; row->name; row++)
        printf(" --%s", row->name);
    puts("' ;;");
    for (const struct setting *row = table; row->name; row++) {
        if (row->kind != SETTING_CHOICE)
            continue;
        printf("    'values %s --%s') echo '", command, row->name);
        put_choices(row->value);
        puts("' ;;");
    }
}

static void put_command(const struct cli_command *command)
{
    if (command->options)
        put_flags(command->name, command->options);
    if (command->usage && islower((unsigned char)command->usage[0])) {
        printf("    'values %s %s') echo '", command->name, command->name);
        put_choices(command->usage);
        puts("' ;;");
    }
}

void describe_completions(void)
{
    fputs("_chargeonce_words() {\n    case \"$*\" in\n    commands) echo '", stdout);
    for (const struct cli_command *const *each = cli_commands; *each; each++)
        printf(" %s", (*each)->name);
    puts("' ;;");
    put_flags("all", settings_table);
    for (const struct cli_command *const *each = cli_commands; *each; each++)
        put_command(*each);
    puts("    esac\n}\n");
}
