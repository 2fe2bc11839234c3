#include "io/cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/sys/log.h"

static void complain(const char *message)
{
    char *printable = log_printable(message);
    log_progress(NULL);
    fflush(stdout);
    fprintf(stderr, "chargeonce: %s\n", printable);
    free(printable);
}

enum exit_status cli_fail(const struct error *error)
{
    complain(error->message);
    return EXIT_FAILED;
}

enum exit_status cli_misuse(const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    complain(error.message);
    return EXIT_USAGE;
}
