#include "io/ledger/migrate.h"

#include <string.h>

#include "core/payment/answer.h"
#include "core/payment/state.h"
#include "io/ledger/migrate.sql.h"
#include "io/ledger/wire.h"

int ledger_schema_version(void)
{
    const struct migration *last = ledger_migrations;
    while (last[1].version > 0)
        last++;
    return last->version;
}

const char *ledger_id_scope(const struct settings *settings)
{
    return settings->id_scope == ID_SCOPE_CUSTOMER ? "customer" : "ledger";
}

bool ledger_read_version(PGconn *db, int *version, struct error *error)
{
    *version = 0;
    PGresult *parts = db_query(db, SQL(schema_exists), error);
    if (!parts)
        return false;
    bool exists = PQntuples(parts) > 0;
    bool has_version = exists && db_boolean(parts, 0, 0);
    PQclear(parts);
    int64_t newest = 0;
    bool is_partial = false;
    if ((has_version && !db_read_integer(db, SQL(schema_version), &newest, error)) ||
        (exists && !db_read_exists(db, SQL(schema_is_partial, .version = db_number(newest).text),
                                   &is_partial, error)))
        return false;
    *version = (int)newest;
    return !exists || (newest > 0 && !is_partial) ||
           error_set(error,
                     "database \"%s\" holds only part of a ledger; wait until its restore has "
                     "ended, or if that has failed, restore it again into an empty database",
                     PQdb(db));
}

/* The rules of core/payment/ that the ledger keeps in tables, as arrays of their columns. */
struct rules {
    struct buffer of_refund, from, to; /* moves */
    struct buffer reasons, advices;    /* soft declines */
    struct buffer codes, subjects;     /* what declines are about */
};

static void list_rules(struct rules *rules)
{
    for (int i = 0; i < 2 * STATE_COUNT * STATE_COUNT; i++) {
        bool of_refund = i >= STATE_COUNT * STATE_COUNT;
        enum state from = (enum state)(i / STATE_COUNT % STATE_COUNT);
        enum state to = (enum state)(i % STATE_COUNT);
        if (state_may_move(of_refund, from, to)) {
            db_array_add(&rules->of_refund, db_flag(of_refund));
            db_array_add(&rules->from, state_name(from));
            db_array_add(&rules->to, state_name(to));
        }
    }
    const char *reason = NULL;
    const char *advice = NULL;
    for (size_t i = 0; decline_soft_pair(i, &reason, &advice); i++) {
        db_array_add(&rules->reasons, reason);
        db_array_add(&rules->advices, advice);
    }
    const char *subject = NULL;
    for (size_t i = 0; decline_subject(i, &reason, &subject); i++) {
        db_array_add(&rules->codes, reason);
        db_array_add(&rules->subjects, subject);
    }
}

static void free_rules(struct rules *rules)
{
    struct buffer *arrays[] = {&rules->of_refund, &rules->from,  &rules->to,      &rules->reasons,
                               &rules->advices,   &rules->codes, &rules->subjects};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        buffer_free(arrays[i]);
}

#define RULES_AND_HASH(rules)                                                                      \
    .of_refund = (rules).of_refund.data, .from_states = (rules).from.data,                         \
    .to_states = (rules).to.data, .reasons = (rules).reasons.data,                                 \
    .advices = (rules).advices.data, .codes = (rules).codes.data,                                  \
    .subjects = (rules).subjects.data, .hash = ledger_schema_hash

/* Reads the version, and whether the tables, the functions or the rules are behind this program's.
 */
static bool read_standing(PGconn *db, int *version, bool *is_behind, struct error *error)
{
    if (!ledger_read_version(db, version, error))
        return false;
    *is_behind = *version < ledger_schema_version();
    if (*version != ledger_schema_version())
        return true;
    struct rules rules = {0};
    list_rules(&rules);
    bool ok = db_read_exists(db, SQL(schema_differs, RULES_AND_HASH(rules)), is_behind, error);
    free_rules(&rules);
    return ok;
}

static bool apply(PGconn *db, const struct settings *settings, int version, struct error *error)
{
    for (const struct migration *next = ledger_migrations; next->version > 0; next++) {
        if (next->version <= version)
            continue;
        if (!db_script(db, next->sql, error) ||
            !db_run(db, SQL(schema_note_version, .version = db_number(next->version).text), error))
            return false;
        /* Later migrations read this row. */
        if (next == ledger_migrations &&
            !db_run(db,
                    SQL(schema_name_ledger, .name = settings->ledger_name,
                        .id_scope = ledger_id_scope(settings)),
                    error))
            return false;
    }
    struct rules rules = {0};
    list_rules(&rules);
    bool ok = db_script(db, sql_schema_prepare, error) && db_script(db, ledger_schema, error) &&
              db_run(db, SQL(schema_note_applied, RULES_AND_HASH(rules)), error);
    free_rules(&rules);
    return ok;
}

bool ledger_create(PGconn *db, const struct settings *settings, struct error *error)
{
    const char *encoding = PQparameterStatus(db, "server_encoding");
    if (!text_equal(encoding, "UTF8") && !text_equal(encoding, "SQL_ASCII"))
        return error_set(error, "the database's encoding is %s; create it with UTF8", encoding);
    return db_script(db, sql_schema_create, error) && apply(db, settings, 0, error);
}

static bool migrate_under_lock(PGconn *db, const struct settings *settings, struct error *error)
{
    int version = 0;
    bool is_behind = false;
    if (!db_script(db, sql_schema_lock, error) || !read_standing(db, &version, &is_behind, error))
        return false;
    if (version == 0)
        return ledger_create(db, settings, error);
    return !is_behind ||
           (db_script(db, sql_schema_lock_tables, error) && apply(db, settings, version, error));
}

bool ledger_migrate(PGconn *db, const struct settings *settings, struct error *error)
{
    int version = 0;
    bool is_behind = false;
    if (!read_standing(db, &version, &is_behind, error))
        return false;
    if (!is_behind)
        return true;
    /* A large ledger can take long, so no timeout may cut this off. */
    int64_t timeout_ms = wire_timeout_ms(db);
    wire_set_timeout(db, 0);
    bool ok =
        db_begin(db, error) && migrate_under_lock(db, settings, error) && db_commit(db, error);
    if (!ok)
        db_rollback(db);
    wire_set_timeout(db, timeout_ms);
    return ok || error_set(error, "cannot set up the ledger: %s%s", error->message,
                           strstr(error->message, "permission denied")
                               ? "; run `chargeonce migrate` with a --database that names its owner"
                               : "");
}

bool ledger_check_schema(PGconn *db, struct error *error)
{
    int version = 0;
    bool is_behind = false;
    /* A command that is pasted straight after `run` may come while that is migrating. */
    if (!read_standing(db, &version, &is_behind, error) ||
        (is_behind && (!db_script(db, sql_schema_await_migration, error) ||
                       !read_standing(db, &version, &is_behind, error))))
        return false;
    if (version == 0)
        return error_set(error,
                         "database \"%s\" holds no ledger; check --database, or create one with "
                         "`chargeonce migrate`",
                         PQdb(db));
    if (version != ledger_schema_version())
        return error_set(error, "the ledger has schema version %d and this program %d; %s", version,
                         ledger_schema_version(),
                         is_behind ? "run `chargeonce migrate`" : "upgrade chargeonce");
    return !is_behind || error_set(error, "the ledger's functions are those of another build of "
                                          "chargeonce; run `chargeonce migrate`");
}
