#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/cli/help.h"
#include "io/cli/invocation.h"
#include "io/sys/log.h"

static enum exit_status run_command(struct invocation *invocation)
{
    struct error error;
    if (!invocation_configure(invocation, &error))
        return cli_misuse("%s", error.message);
    log_set_level((enum log_level)invocation->settings.log_level);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return cli_fail(&(struct error){"libcurl cannot start"});
    enum exit_status status = invocation->command->run(&(struct cli_call){
        .settings = &invocation->settings,
        .options = invocation->options,
        .arguments = invocation->arguments,
        .argument_count = invocation->argument_count,
    });
    log_progress(NULL);
    curl_global_cleanup();
    return status;
}

static enum exit_status dispatch(struct invocation *invocation, char **words)
{
    struct error error;
    if (!invocation_parse(invocation, words, &error))
        return cli_misuse("%s", error.message);
    if (invocation->wants_version) {
        puts("chargeonce " CHARGEONCE_VERSION);
        return EXIT_DONE;
    }
    if (invocation->wants_help) {
        help_print(stdout, invocation->command);
        return EXIT_DONE;
    }
    if (!invocation->command) {
        help_print_commands(stderr);
        return EXIT_USAGE;
    }
    return run_command(invocation);
}

int main(int count, char **words)
{
    signal(SIGPIPE, SIG_IGN);
    struct invocation invocation = {0};
    enum exit_status status = dispatch(&invocation, words + (count > 0));
    invocation_free(&invocation);
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (!written && status != EXIT_FAILED)
        return cli_fail(&(struct error){"cannot write to standard output; the result is cut off"});
    return (int)status;
}
