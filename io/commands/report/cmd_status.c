#include <unistd.h>

#include "io/cli/cli.h"
#include "io/commands/report/mistyped.h"
#include "io/commands/report/status_view.h"
#include "io/ledger/ledger.h"
#include "io/sys/clock.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"

struct status_options {
    const char *run;
    bool json;
    const char *html;
    bool watch;
    int64_t interval_ms;
};

#define AT(field) offsetof(struct status_options, field)
static const struct setting status_flags[] = {
    {"run", SETTING_TEXT, AT(run), "ID", .help = "One billing run, against its expected total."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print JSON; with --watch, one line a report."},
    {"html", SETTING_TEXT, AT(html), "FILE", .help = "Also write one self-contained page."},
    {"watch", SETTING_SWITCH, AT(watch),
     .help = "Repeat until interrupted or, with --run, until the books are closed."},
    {"interval", SETTING_DURATION, AT(interval_ms), "TIME", "2s", 100,
     .help = "Pause between the reports of --watch."},
    {0},
};

static void print(const struct status_options *options, json_t *status)
{
    if (options->json) {
        (options->watch ? output_json_line : output_json)(status_to_json(status));
        return;
    }
    bool redraw = options->watch && isatty(STDOUT_FILENO);
    if (redraw)
        fputs("\033[H\033[J", stdout);
    status_print(status);
    if (options->watch && !redraw)
        putchar('\n');
}

/* Without an expected total, a run also looks closed between two batches. */
static bool has_ended(const json_t *status)
{
    return document_flag(status, "closed") &&
           (document_has(status, "books") || document_integer(status, "lag") == 0);
}

/* A script that asked for JSON gets the ailment in JSON too. */
static enum exit_status fail(const struct status_options *options, const struct error *error)
{
    json_t *status = options->json ? status_of_failure(error) : NULL;
    if (status)
        print(options, status);
    json_decref(status);
    return cli_fail(error);
}

static enum exit_status report(PGconn *db, const struct cli_call *call, bool is_first, bool *ended)
{
    const struct status_options *options = call->options;
    struct error error;
    json_t *status = status_read(db, call->settings, options->run, options->html != NULL, &error);
    bool writes_page = options->html && status_is_whole(status);
    if (!status || (writes_page && !status_write_page(status, options->html, &error))) {
        json_decref(status);
        return fail(options, &error);
    }
    if (status_is_whole(status) && document_integer(status, "payments") == 0 && is_first)
        mistyped_remark(db, KNOWN_RUN, options->run);
    print(options, status);
    progress_rest(true);
    *ended = has_ended(status);
    bool attention = document_flag(status, "attention");
    json_decref(status);
    return attention ? EXIT_ATTENTION : EXIT_DONE;
}

static enum exit_status status(const struct cli_call *call)
{
    const struct status_options *options = call->options;
    struct error error;
    PGconn *db = ledger_join(call->settings, &error);
    if (!db)
        return fail(options, &error);
    enum exit_status result;
    for (bool is_first = true, ended = false;; is_first = false) {
        int64_t started_ms = clock_steady_ms();
        result = report(db, call, is_first, &ended);
        if (!options->watch || ended || result == EXIT_FAILED || fflush(stdout) != 0)
            break;
        /* A slow report rests twice as long as it took, which leaves the database to the workers.
         */
        clock_sleep_ms(max_i64(options->interval_ms, 2 * (clock_steady_ms() - started_ms)));
    }
    PQfinish(db);
    return result;
}

const struct cli_command cmd_status = {
    .name = "status",
    .group = CLI_LOOK,
    .summary = "Count payments and money by state; close a run's books.",
    .description =
        "The first line says whether charging is going on. Exits 3 when something needs a person: "
        "stuck work, a pause, books that may be short, a payment that is held or unknown, a dead "
        "letter, a mismatch or a dispute to answer. With --run it exits 3 until the books are "
        "closed: nothing is open, missing or unexpected.",
    .options = status_flags,
    .options_size = sizeof(struct status_options),
    .run = status,
};
