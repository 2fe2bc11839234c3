#include "io/app/follow/sync.h"
#include "io/cli/cli.h"
#include "io/sys/output.h"

static enum exit_status sync_now(const struct cli_call *call)
{
    struct error error;
    if (!sync_run(call->settings, &error))
        return cli_fail(&error);
    output_line("Done.");
    return EXIT_DONE;
}

const struct cli_command cmd_sync = {
    .name = "sync",
    .group = CLI_CHECK,
    .summary = "Catch up with Stripe now.",
    .description = "Does at once what running workers do in the background.",
    .run = sync_now,
};
