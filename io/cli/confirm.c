#include "io/cli/confirm.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool cli_confirm(bool yes, const char *question, struct error *error)
{
    if (yes)
        return true;
    fflush(stdout);
    fprintf(stderr, "%s [y/N] ", question);
    char answer[16];
    bool answered = fgets(answer, sizeof answer, stdin) != NULL;
    if (!answered || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    if (!answered)
        return error_set(error, "no answer, so nothing was changed; add --yes to go on unasked");
    answer[strcspn(answer, "\r\n")] = '\0';
    if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
        return error_set(error, "nothing was changed");
    return true;
}
