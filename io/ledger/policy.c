#include "io/ledger/policy.h"

#include <stdlib.h>

#include "core/payment/timing.h"
#include "io/ledger/policy.sql.h"
#include "io/ledger/rows.h"
#include "io/ledger/wire.h"

bool policy_from_result(const PGresult *result, struct policy *fleet, struct error *error)
{
    return policy_from_text(db_text(result, 0, 0), fleet, error) ||
           error_set(error, "cannot read the ledger's policy: %s", error->message);
}

static bool read_fleet(PGconn *db, struct policy *fleet, struct error *error)
{
    PGresult *result = db_query(db, SQL(policy_read), error);
    bool ok = result && policy_from_result(result, fleet, error);
    PQclear(result);
    return ok;
}

bool policy_read_in_force(PGconn *db, const struct settings *settings, struct policy *in_force,
                          struct error *error)
{
    struct policy own = policy_of_settings(settings);
    struct policy fleet = POLICY_EMPTY;
    if (db && !read_fleet(db, &fleet, error))
        return false;
    *in_force = policy_combine(&own, &fleet);
    return true;
}

bool policy_list(PGconn *db, void (*visit)(void *context, const struct policy_item *item),
                 void *context, struct error *error)
{
    static const struct row_field fields[] = {ROW_FIELD(struct policy_item, key),
                                              ROW_FIELD(struct policy_item, value),
                                              ROW_FIELD(struct policy_item, set_unix_ms),
                                              ROW_FIELD(struct policy_item, set_by),
                                              {0}};
    PGresult *rows = db_query(db, SQL(policy_list), error);
    if (!rows)
        return false;
    for (int i = 0; i < PQntuples(rows); i++) {
        struct policy_item item;
        row_read(rows, i, fields, &item);
        visit(context, &item);
    }
    PQclear(rows);
    return true;
}

/* The first count reads the whole ledger, so no timeout may cut it off. */
static bool count_caps(PGconn *db, struct error *error)
{
    bool is_counted = false;
    if (!db_read_exists(db, SQL(policy_caps_are_counted), &is_counted, error))
        return false;
    if (is_counted)
        return true;
    int64_t timeout_ms = wire_timeout_ms(db);
    wire_set_timeout(db, 0);
    bool ok =
        db_begin(db, error) && db_run(db, SQL(policy_count_caps), error) && db_commit(db, error);
    if (!ok)
        db_rollback(db);
    wire_set_timeout(db, timeout_ms);
    return ok;
}

bool policy_prepare_caps(PGconn *db, const struct caps *caps, struct error *error)
{
    return caps->count == 0 || count_caps(db, error) ||
           error_set(error, "cannot set up the caps: %s", error->message);
}

/* An approver's role cannot write the policy, and has a function with which it can raise caps. */
static bool write_items(PGconn *db, const char *items, struct error *error)
{
    bool is_writable = false;
    return db_read_exists(db, SQL(policy_is_writable), &is_writable, error) &&
           db_run(db,
                  is_writable ? SQL(policy_set, .items = items, .actor = decision_actor())
                              : SQL(policy_raise_caps, .items = items, .actor = decision_actor()),
                  error);
}

/* The result is read back, since two changes that are each valid may name too many currencies. */
bool policy_set(PGconn *db, const struct policy *change, struct decision *decision,
                struct error *error)
{
    char *items = policy_to_text(change);
    struct policy result;
    bool ok = policy_prepare_caps(db, &change->caps, error) &&
              (change->retry_count == 0 || db_run(db, SQL(policy_forget_retries), error)) &&
              db_begin(db, error) && decision_log(db, decision, error) &&
              write_items(db, items, error) && read_fleet(db, &result, error) &&
              db_commit(db, error);
    free(items);
    return ok;
}

bool policy_unset(PGconn *db, const json_t *items, struct decision *decision, struct error *error)
{
    char *text = json_dumps(items, JSON_COMPACT);
    bool ok = decision_commit(db, decision, SQL(policy_unset, .items = text), error);
    free(text);
    return ok;
}

/* The items of the policy, and of each worker. */
struct comparison {
    json_t *policy;
    json_t *keys;       /* that any worker sets */
    json_t *workers;    /* [{name, own, in_force}] */
    int64_t least_pace; /* that is in force anywhere; 0: there is no limit */
};

static bool add_worker(struct comparison *comparison, const struct policy *fleet, const char *name,
                       const char *settings, struct error *error)
{
    struct policy own;
    if (!policy_from_text(settings, &own, error))
        return error_set(error, "cannot read the settings of %s: %s", name, error->message);
    struct policy in_force = policy_combine(&own, fleet);
    int64_t pace = policy_pace(&in_force);
    if (pace > 0 && (comparison->least_pace <= 0 || pace < comparison->least_pace))
        comparison->least_pace = pace;
    json_t *items = policy_to_items(&own);
    json_object_update(comparison->keys, items);
    json_array_append_new(comparison->workers,
                          json_pack("{s:s, s:o, s:o}", "name", name, "own", items, "in_force",
                                    policy_to_items(&in_force)));
    return true;
}

static const char *value_of(const json_t *worker, const char *which, const char *key)
{
    const char *value = json_string_value(json_object_get(json_object_get(worker, which), key));
    return value ? value : "none";
}

/* The workers' names under each value that they have for the key. Release it. */
static json_t *group_by_value(const json_t *workers, const char *which, const char *key)
{
    json_t *groups = json_object();
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        const char *value = value_of(worker, which, key);
        if (!json_object_get(groups, value))
            json_object_set_new(groups, value, json_array());
        json_array_append(json_object_get(groups, value), json_object_get(worker, "name"));
    }
    return groups;
}

static bool is_split(const json_t *groups, const char *policy)
{
    return json_object_size(groups) > 1 || (policy && !json_object_get(groups, policy));
}

static char *describe_groups(json_t *groups)
{
    struct buffer text = {0};
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *names = json_object_iter_value(at);
        buffer_format(&text, "%s%s on %s", text.length > 0 ? "; " : "", json_object_iter_key(at),
                      json_string_value(json_array_get(names, 0)));
        if (json_array_size(names) > 1)
            buffer_format(&text, " and %zu more", json_array_size(names) - 1);
    }
    return buffer_take(&text);
}

static char *describe(const struct policy_difference *found)
{
    if (!found->policy)
        return must_format("The workers differ in %s (%s); give them one with `policy set %s=...`.",
                           found->key, found->workers, found->key);
    return must_format("The policy's %s=%s %s the workers' own (%s)%s.", found->key, found->policy,
                       found->has_effect ? "differs from" : "overrides", found->workers,
                       found->has_effect ? ", and the lower holds" : "");
}

static void compare(const struct comparison *comparison, const char *key,
                    policy_difference_visitor *visit, void *context)
{
    const char *policy = json_string_value(json_object_get(comparison->policy, key));
    json_t *own = group_by_value(comparison->workers, "own", key);
    json_t *in_force = group_by_value(comparison->workers, "in_force", key);
    if (is_split(own, policy)) {
        char *workers = describe_groups(own);
        struct policy_difference found = {key, policy, workers,
                                          .has_effect = is_split(in_force, policy)};
        char *text = describe(&found);
        found.text = text;
        visit(context, &found);
        free(text);
        free(workers);
    }
    json_decref(own);
    json_decref(in_force);
}

static bool read_comparison(PGconn *db, struct comparison *comparison, struct error *error)
{
    struct policy fleet;
    if (!read_fleet(db, &fleet, error))
        return false;
    PGresult *rows =
        db_query(db, SQL(policy_read_workers, .silence_ms = db_number(WORKER_DEAD_MS).text), error);
    *comparison = (struct comparison){policy_to_items(&fleet), json_object(), json_array(),
                                      policy_pace(&fleet)};
    bool ok = rows != NULL;
    for (int i = 0; ok && i < PQntuples(rows); i++)
        ok = add_worker(comparison, &fleet, db_text(rows, i, 0), db_text(rows, i, 1), error);
    PQclear(rows);
    return ok;
}

static void free_comparison(struct comparison *comparison)
{
    json_decref(comparison->policy);
    json_decref(comparison->keys);
    json_decref(comparison->workers);
}

bool policy_find_differences(PGconn *db, policy_difference_visitor *visit, void *context,
                             struct error *error)
{
    struct comparison comparison = {0};
    bool ok = read_comparison(db, &comparison, error);
    for (void *at = json_object_iter(comparison.keys); ok && at;
         at = json_object_iter_next(comparison.keys, at))
        compare(&comparison, json_object_iter_key(at), visit, context);
    free_comparison(&comparison);
    return ok;
}

bool policy_read_pace(PGconn *db, int64_t *pace, struct error *error)
{
    struct comparison comparison = {0};
    bool ok = read_comparison(db, &comparison, error);
    *pace = comparison.least_pace;
    free_comparison(&comparison);
    return ok;
}
