#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "generated/sql.h"
#include "io/app/relay/outbox.h"
#include "io/cli/cli.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

enum {
    OTHER_RELAY_WAIT_MS = 50
};

struct options {
    bool print_sql;
    bool install;
    bool drain;
    int64_t keep_ms;
    int64_t poll_ms;
};

#define AT(field) offsetof(struct options, field)
#define DAY_MS INT64_C(86400000)

static const struct setting options_table[] = {
    {"print-sql", SETTING_SWITCH, AT(print_sql),
     .help = "Print the SQL that creates the outbox, for your own migrations, and exit."},
    {"install", SETTING_SWITCH, AT(install), .help = "Run that SQL and exit."},
    {"drain", SETTING_SWITCH, AT(drain), .help = "Exit once every committed row is published."},
    {"keep", SETTING_DURATION, AT(keep_ms), "TIME", "7d", 0, 36500 * DAY_MS,
     "How long a published row stays in the outbox."},
    {"poll-interval", SETTING_DURATION, AT(poll_ms), "TIME", "1s", 10, DAY_MS,
     "How often to look for rows when no notification comes."},
    {0},
};

static enum exit_status install(const char *database)
{
    struct error error;
    PGconn *db = db_connect(database, &error);
    bool ok = db && outbox_install(db, &error);
    if (ok)
        output_line("The table chargeonce_outbox is in database \"%s\".", PQdb(db));
    PQfinish(db);
    return ok ? EXIT_DONE : cli_fail(&error);
}

/* Readable after SIGTERM or SIGINT, which thus wait for the batch under way. */
static int watch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    INVARIANT(fd >= 0);
    return fd;
}

static bool publish_all(struct pump *pump, struct error *error)
{
    for (;;) {
        bool more = false;
        bool pending = true;
        if (!pump_step(pump, &more, error) ||
            (!more && !outbox_has_pending(pump_database(pump), &pending, error)))
            return false;
        if (!pending)
            return true;
        if (!pump_wait(pump, more ? 0 : OTHER_RELAY_WAIT_MS))
            return error_set(error, "stopped before the outbox was empty");
    }
}

static enum exit_status drain(struct pump *pump, const char *topic)
{
    struct error error;
    int64_t set_aside = 0;
    if (!publish_all(pump, &error) ||
        !outbox_count_set_aside(pump_database(pump), &set_aside, &error))
        return cli_fail(&error);
    output_line("Published to %s: %s", topic, output_count(pump_published(pump)).text);
    if (set_aside == 0)
        return EXIT_DONE;
    output_line("Set aside: %s (SELECT * FROM chargeonce_outbox WHERE refusal IS NOT NULL)",
                output_count(set_aside).text);
    return EXIT_ATTENTION;
}

static enum exit_status serve(struct pump *pump, const char *topic)
{
    log_line(LEVEL_INFO, "relay_started", "relaying the outbox to topic %s", topic);
    pump_run(pump);
    log_line(LEVEL_INFO, "relay_stopped", "rows published: %s",
             output_count(pump_published(pump)).text);
    return EXIT_DONE;
}

static enum exit_status relay(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->print_sql + options->install + options->drain > 1)
        return cli_misuse("give only one of --print-sql, --install and --drain");
    if (options->print_sql) {
        fputs(sql_outbox_install, stdout);
        return EXIT_DONE;
    }
    struct command_rules rules = settings_command_rules(call->settings);
    struct pump_source source = outbox_source(call->settings, &rules);
    source.keep_ms = options->keep_ms;
    source.poll_ms = options->poll_ms;
    if (options->install)
        return install(source.database);

    struct error error;
    int stop_fd = watch_signals();
    struct pump *pump = pump_create(call->settings, &source, stop_fd);
    enum exit_status status =
        pump_connect(pump, &error) && outbox_check(pump_database(pump), &error)
            ? (options->drain ? drain : serve)(pump, source.topic)
            : cli_fail(&error);
    pump_destroy(pump);
    close(stop_fd);
    return status;
}

const struct cli_command cmd_relay = {
    .name = "relay",
    .group = CLI_CHARGE,
    .summary = "Publish a producer's outbox table to the topic.",
    .description =
        "A producer inserts a row into chargeonce_outbox in its own transaction, so that a command "
        "exists only if that commits. The table is in --source-database. Several relays may run "
        "at once; none needs the ledger or a Stripe key. An unusable row is set aside, and "
        "--drain then exits 3.",
    .options = options_table,
    .options_size = sizeof(struct options),
    .run = relay,
};
