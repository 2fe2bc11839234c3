/* The command line. A file io/commands/FOLDER/cmd_NAME.c defines the command
 * `const struct cli_command cmd_NAME`, and the build lists it in cli_commands[]. */
#pragma once

#include "core/settings/settings.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_ATTENTION = 3, /* done, but something needs a person */
};

enum cli_group {
    CLI_CHARGE,
    CLI_LOOK,
    CLI_DECIDE,
    CLI_CHECK,
    CLI_SET_UP
};

/* The row of --columns in a command's table, for a text at that offset. That file is read with the
 * settings. */
#define CLI_OPTION_COLUMNS(offset)                                                                 \
    {                                                                                              \
        "columns", SETTING_TEXT, offset, "FILE",                                                   \
            .help = "A settings file that says how to read the rows. Its field, where, currency, " \
                    "encoding and sheet count as flags."                                           \
    }

struct cli_call {
    struct settings *settings; /* only ledger_join changes them */
    const void *options;       /* the command's own struct, filled from its table */
    char *const *arguments;
    size_t argument_count;
};

typedef enum exit_status cli_action(const struct cli_call *call);

struct cli_command {
    const char *name;
    enum cli_group group;
    const char *usage;       /* what follows the name and the flags: "ID", "[FILE]", or NULL */
    const char *summary;     /* one line */
    const char *description; /* for --help and the manual; may be NULL */
    const struct setting *options; /* flags of this command alone; may be NULL */
    size_t options_size;
    size_t arguments_min;
    size_t arguments_max; /* SIZE_MAX: any number */
    bool is_service;      /* it runs unattended, so its log is for machines */
    cli_action *run;
    const char *program; /* in place of `run`: a program beside this one, which takes over */
};

/* In name order, ending with NULL. */
extern const struct cli_command *const cli_commands[];

/* Each prints one line, "chargeonce: ...", to standard error and returns the exit status. */
enum exit_status cli_fail(const struct error *error);
enum exit_status cli_misuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* True at once when `yes` (--yes) is set. Otherwise asks on standard error and reads a line of
 * standard input; anything but "y" or "yes" is false, with an error that says nothing changed. */
MUST_USE bool cli_confirm(bool yes, const char *question, struct error *error);

/* Reads the TIME of `flag`: "2026-12-01", "2026-12-01T09:30:00+01:00" (UTC without a zone), "now",
 * or a duration before `now_ms` such as "24h". */
MUST_USE bool cli_parse_time(const char *flag, const char *text, int64_t now_ms, int64_t *unix_ms,
                             struct error *error);
