/* What the user asked for: the command line, the environment and the configuration file. */
#pragma once

#include <stdio.h>

#include "io/cli/cli.h"

struct setting_flag {
    const struct setting *setting;
    const char *text;
};

/* Starts as {0}. */
struct invocation {
    char **words;                      /* a copy of the command line, ending with NULL */
    const struct cli_command *command; /* NULL when none is named */
    bool wants_help;
    bool wants_version;
    void *options;
    char **arguments;
    size_t argument_count;
    const char *config_path;
    struct setting_flag *flags;
    size_t flag_count;
    struct settings settings;
};

/* Reads main's arguments, and first wipes from them, and so from the process list, every value that
 * may hold a secret. */
MUST_USE bool invocation_parse(struct invocation *invocation, size_t count, char **words,
                               struct error *error);

/* Fills and checks the settings: defaults, then the file, then variables, then --columns and the
 * flags. A stronger source replaces a list, except that Kafka properties are overridden one by one.
 */
MUST_USE bool invocation_configure(struct invocation *invocation, struct error *error);

void invocation_free(struct invocation *invocation);

/* Configures, and carries the command out. */
enum exit_status invocation_run(struct invocation *invocation, cli_action *action);

/* A whole main(): answers --help, --version and bad usage, and leaves a command to `start`. */
typedef enum exit_status invocation_starter(struct invocation *invocation);
int invocation_main(int count, char **words, invocation_starter *start);

/* One command's help or, for NULL, the commands and every setting. */
void help_print(FILE *out, const struct cli_command *command);

void help_print_commands(FILE *out);

/* The heading of a group of commands. */
const char *help_group_title(enum cli_group group);
