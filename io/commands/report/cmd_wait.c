#include "io/cli/cli.h"
#include "io/commands/report/mistyped.h"
#include "io/commands/report/status_view.h"
#include "io/commands/report/wait.h"
#include "io/ledger/ledger.h"

struct options {
    const char *run;
    int64_t patience_ms;
    bool json;
};

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct error error;
    PGconn *db = ledger_join(call->settings, &error);
    json_t *status =
        db ? wait_for_workers(db, call->settings, options->run, options->patience_ms, &error)
           : NULL;
    if (status_is_whole(status) && document_integer(status, "payments") == 0 &&
        !document_has(status, "books"))
        mistyped_remark(db, KNOWN_RUN, options->run);
    PQfinish(db);
    if (!status)
        return cli_fail(&error);
    if (options->json)
        output_json(status_to_json(status));
    else
        status_print(status);
    bool attention = document_flag(status, "attention");
    json_decref(status);
    return attention ? EXIT_ATTENTION : EXIT_DONE;
}

const struct cli_command cmd_wait = {
    .name = "wait",
    .group = CLI_LOOK,
    .summary = "Wait until the workers have caught up, with a progress bar.",
    .description = "It starts no worker. It ends when all that is left waits for a person, a bank "
                   "or a later retry, and then prints and exits as `status` does.",
    .options =
        (const struct setting[]){
            {"run", SETTING_TEXT, offsetof(struct options, run), "ID",
             .help = "Wait only for this billing run."},
            WAIT_OPTION_PATIENCE(offsetof(struct options, patience_ms)),
            {"json", SETTING_SWITCH, offsetof(struct options, json), .help = "Print JSON."},
            {0},
        },
    .options_size = sizeof(struct options),
    .run = run,
};
