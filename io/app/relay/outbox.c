#include "io/app/relay/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "core/input/record_writer.h"
#include "generated/sql.h"

bool outbox_install(PGconn *db, struct error *error)
{
    return db_script(db, sql_outbox_install, error);
}

/* Reads the row as a worker would, so that a fault shows where the producer can correct it. */
static bool encode(void *context, const char *value, struct buffer *record, struct error *problem)
{
    const struct command_rules *rules = context;
    struct command_rules plain = {.currency = rules->currency};
    struct refusal refusal;
    struct command *command = command_parse(&plain, value, strlen(value), &refusal);
    bool ok = command && record_write(rules, command, record, &refusal);
    free(command);
    return ok || error_set(problem, "%s", refusal.reason);
}

struct pump_source outbox_source(const struct settings *settings, struct command_rules *rules)
{
    return (struct pump_source){
        .name = "outbox",
        .database = settings->source_database ? settings->source_database : settings->database,
        .topic = settings->topics.items[0],
        .take_sql = sql_outbox_take,
        .listen_sql = "LISTEN chargeonce_outbox",
        .encode = encode,
        .context = rules,
        .set_aside_sql =
            "UPDATE chargeonce_outbox SET published_at = NULL, refusal = $2 WHERE id = $1",
        .prune_sql = "DELETE FROM chargeonce_outbox WHERE id = ANY (ARRAY("
                     "SELECT id FROM chargeonce_outbox"
                     " WHERE published_at < now() - $1::bigint * interval '1 millisecond'"
                     " ORDER BY published_at LIMIT 5000 FOR UPDATE SKIP LOCKED))",
    };
}

bool outbox_check(PGconn *db, struct error *error)
{
    int64_t tables = 0;
    return db_read_integer(db, "SELECT count(to_regclass('chargeonce_outbox'))", DB_NO_PARAMS,
                           &tables, error) &&
           (tables > 0 || error_set(error,
                                    "database \"%s\" has no table chargeonce_outbox; check "
                                    "--source-database, or run `chargeonce relay --install`",
                                    PQdb(db)));
}

bool outbox_has_pending(PGconn *db, bool *pending, struct error *error)
{
    return db_read_exists(db,
                          "SELECT FROM chargeonce_outbox"
                          " WHERE published_at IS NULL AND refusal IS NULL LIMIT 1",
                          DB_NO_PARAMS, pending, error);
}

bool outbox_count_set_aside(PGconn *db, int64_t *count, struct error *error)
{
    return db_read_integer(db, "SELECT count(refusal) FROM chargeonce_outbox", DB_NO_PARAMS, count,
                           error);
}
