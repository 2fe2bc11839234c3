#include "io/cli/invocation.h"

#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>

#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"

static enum log_style choose_log_style(const struct invocation *invocation)
{
    int format = invocation->settings.log_format;
    bool is_service = invocation->command->is_service;
    if (format == LOG_FORMAT_JSON ||
        (format == LOG_FORMAT_AUTO && is_service && !progress_is_shown()))
        return LOG_JSON;
    return is_service ? LOG_TIMED : LOG_PLAIN;
}

enum exit_status invocation_run(struct invocation *invocation, cli_action *action)
{
    struct error error;
    if (!invocation_configure(invocation, &error))
        return cli_misuse("%s", error.message);
    log_set_up((enum log_level)invocation->settings.log_level, choose_log_style(invocation));
    if (!invocation->command->is_service)
        progress_start();
    if (settings_shorten_key_window(&invocation->settings))
        log_line(LEVEL_WARN, "key_window_shortened",
                 "--key-window is shortened to %s, so that a request which takes all of "
                 "--stripe-timeout ends well before Stripe forgets its key",
                 output_duration(invocation->settings.key_window_ms).text);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return cli_fail(&(struct error){"libcurl cannot start"});
    enum exit_status status = action(&(struct cli_call){
        .settings = &invocation->settings,
        .options = invocation->options,
        .arguments = invocation->arguments,
        .argument_count = invocation->argument_count,
    });
    progress_stop();
    curl_global_cleanup();
    return status;
}

static enum exit_status dispatch(struct invocation *invocation, int count, char **words,
                                 invocation_starter *start)
{
    struct error error;
    if (!invocation_parse(invocation, (size_t)count, words, &error))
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
    return start(invocation);
}

int invocation_main(int count, char **words, invocation_starter *start)
{
    signal(SIGPIPE, SIG_IGN);
    struct invocation invocation = {0};
    enum exit_status status = dispatch(&invocation, count, words, start);
    invocation_free(&invocation);
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (!written && status != EXIT_FAILED)
        return cli_fail(&(struct error){"cannot write to standard output; the result is cut off"});
    return (int)status;
}
