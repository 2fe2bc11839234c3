/* --help, written from the tables of commands and settings. */
#pragma once

#include <stdio.h>

#include "io/cli/cli.h"

/* One command's help or, for NULL, the commands and every setting. */
void help_print(FILE *out, const struct cli_command *command);

void help_print_commands(FILE *out);

/* The heading of a group of commands. */
const char *help_group_title(enum cli_group group);
