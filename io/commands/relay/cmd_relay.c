/* `chargeonce relay`: publishes a producer's outbox table, which relay.sql defines. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "core/records/record_writer.h"
#include "io/cli/cli.h"
#include "io/commands/relay/relay.sql.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/program.h"
#include "io/worker/jobs/pump.h"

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

/* Reads the row as a worker would, so that a fault shows where the producer can correct it. */
static bool encode(void *context, const char *value, struct buffer *record, struct error *problem)
{
    const struct command_rules *rules = context;
    struct command_rules plain = {.currency = rules->currency, .refunds = rules->refunds};
    struct refusal refusal;
    struct command *command = command_parse(&plain, value, strlen(value), &refusal);
    bool ok = command && record_write(rules, command, record, &refusal);
    free(command);
    return ok || error_set(problem, "%s", refusal.reason);
}

static PGresult *take(PGconn *db, int64_t limit, struct error *error)
{
    return db_query(db, SQL(outbox_take, .limit = db_number(limit).text), error);
}

static bool set_aside(PGconn *db, const char *number, const char *problem, struct error *error)
{
    return db_run(db, SQL(outbox_set_aside, .id = number, .problem = problem), error);
}

static bool prune(PGconn *db, int64_t keep_ms, bool *has_deleted, struct error *error)
{
    return db_read_exists(db, SQL(outbox_prune, .keep_ms = db_number(keep_ms).text), has_deleted,
                          error);
}

static bool check_table(PGconn *db, struct error *error)
{
    bool exists = false;
    return db_read_exists(db, SQL(outbox_exists), &exists, error) &&
           (exists || error_set(error,
                                "database \"%s\" has no table chargeonce_outbox; check "
                                "--source-database, or run `chargeonce relay --install`",
                                PQdb(db)));
}

/* Readable after a signal to stop, which thus waits for the batch under way. */
static int watch_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    if (program_heeds_hangup())
        sigaddset(&signals, SIGHUP);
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
            (!more &&
             !db_read_exists(pump_database(pump), SQL(outbox_has_pending), &pending, error)))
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
    int64_t refused = 0;
    if (!publish_all(pump, &error) ||
        !db_read_integer(pump_database(pump), SQL(outbox_count_set_aside), &refused, &error))
        return cli_fail(&error);
    output_line("Published to %s: %s", topic, output_count(pump_published(pump)).text);
    if (refused == 0)
        return EXIT_DONE;
    output_line("Set aside: %s (SELECT * FROM chargeonce_outbox WHERE refusal IS NOT NULL)",
                output_count(refused).text);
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

static enum exit_status publish(const struct settings *settings, const struct options *options)
{
    struct command_rules rules = settings_record_rules(settings);
    struct pump_source source = {
        .name = "outbox",
        .database = settings_source_database(settings),
        .topic = settings->topics.items[0],
        .needs_every_record = true,
        .take = take,
        .listen_sql = sql_outbox_listen,
        .poll_ms = options->poll_ms,
        .encode = encode,
        .context = &rules,
        .set_aside = set_aside,
        .prune = prune,
        .keep_ms = options->keep_ms,
    };
    struct error error;
    int stop_fd = watch_signals();
    struct pump *pump = pump_create(settings, &source, stop_fd);
    bool is_ready = pump_connect(pump, &error) && check_table(pump_database(pump), &error);
    enum exit_status status = !is_ready        ? cli_fail(&error)
                              : options->drain ? drain(pump, source.topic)
                                               : serve(pump, source.topic);
    pump_destroy(pump);
    close(stop_fd);
    return status;
}

static enum exit_status install(const struct settings *settings)
{
    struct error error;
    PGconn *db = db_connect(settings_source_database(settings), &error);
    bool ok = db && db_script(db, sql_outbox_install, &error);
    if (ok)
        output_line("The table chargeonce_outbox is in database \"%s\".", PQdb(db));
    PQfinish(db);
    return ok ? EXIT_DONE : cli_fail(&error);
}

static enum exit_status relay(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->print_sql + options->install + options->drain > 1)
        return cli_misuse("give only one of --print-sql, --install and --drain");
    if (options->print_sql) {
        puts(sql_outbox_install);
        return EXIT_DONE;
    }
    return options->install ? install(call->settings) : publish(call->settings, options);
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
    .is_service = true,
    .run = relay,
};
