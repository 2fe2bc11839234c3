#include "io/commands/billing/plan.h"

#include <stdlib.h>

#include "core/payment/timing.h"
#include "io/commands/billing/billing.sql.h"
#include "io/commands/billing/source.h"
#include "io/ledger/ledger.h"
#include "io/ledger/policy.h"
#include "io/ledger/rows.h"
#include "io/sys/clock.h"

enum {
    USUAL_LATENCY_MS = 500
};

/* Sets the limits of the pace for the workers that run, or else for one, with these settings. */
static bool read_pace(struct plan *plan, PGconn *db, struct error *error)
{
    struct fleet {
        int64_t latency_ms;
        int64_t workers;
    } fleet = {0};
    static const struct row_field fields[] = {
        ROW_FIELD(struct fleet, latency_ms), ROW_FIELD(struct fleet, workers), {0}};
    if (db) {
        PGresult *row =
            db_query(db, SQL(plan_workers, .dead_ms = db_number(WORKER_DEAD_MS).text), error);
        if (!row)
            return false;
        row_read(row, 0, fields, &fleet);
        PQclear(row);
    }
    struct pace *pace = &plan->forecast.pace;
    if (plan->given_latency_ms > 0) {
        plan->latency_source = LATENCY_GIVEN;
        pace->latency_ms = plan->given_latency_ms;
    } else {
        plan->latency_source = fleet.latency_ms > 0 ? LATENCY_MEASURED : LATENCY_ASSUMED;
        pace->latency_ms = fleet.latency_ms > 0 ? fleet.latency_ms : USUAL_LATENCY_MS;
    }
    pace->stripe_rate = plan->policy.stripe_rate;
    pace->endpoint_rate = plan->policy.endpoint_rate;
    bool follows_rate = !plan->settings->has_concurrency && policy_pace(&plan->policy) > 0;
    pace->concurrency =
        max_i64(fleet.workers, 1) * (follows_rate ? CONCURRENCY_MAX : plan->settings->concurrency);
    return true;
}

/* The time until the last request starts and, where the latency is known, until it is answered. */
static void estimate_duration(struct plan *plan)
{
    const struct pace *pace = &plan->forecast.pace;
    int64_t last_start_ms = pace_duration_ms(pace, &plan->duration_limit);
    if (plan->latency_source == LATENCY_ASSUMED)
        plan->duration_ms = pace->stripe_rate > 0 || pace->endpoint_rate > 0 ? last_start_ms : -1;
    else if (pace->charges > 0)
        plan->duration_ms = last_start_ms + pace->latency_ms * (1 + (pace->reads > 0));
}

static bool add_command(void *context, const struct previewed *previewed, struct error *error)
{
    struct plan *plan = context;
    if (plan->has_page && (previewed->kind == PREVIEWED_NEW || previewed->kind == PREVIEWED_KNOWN))
        comparison_add(&plan->comparison, previewed->command);
    return forecast_add(&plan->forecast, previewed, error);
}

static bool compare(struct plan *plan, PGconn *db, struct error *error)
{
    const char *named = plan->given_previous;
    struct comparison *comparison = &plan->comparison;
    comparison->run = plan->run;
    comparison->named = named;
    comparison->top = (int64_t)plan->top;
    comparison->is_of_commands = true;
    return (!db || comparison_read(comparison, db, error)) &&
           (!named || comparison->before.count > 0 ||
            error_set(error, "--previous: the ledger has no payments of run %s", named));
}

static bool read_commands(struct plan *plan, PGconn *db, struct error *error)
{
    struct preview *preview =
        preview_create(db, plan->path ? PREVIEW_FILE : PREVIEW_TOPIC, add_command, plan);
    bool ok = plan->path ? source_read_file(plan->settings, plan->path, plan->run, preview,
                                            &plan->notes, error)
                         : source_read_backlog(&plan->backlog, preview, error);
    preview_destroy(preview);
    return ok;
}

/* `db` is NULL when there is no ledger. The snapshot ends before the first command is read: input
 * may be slow, and an open transaction would keep `migrate` and pruning waiting. */
static bool read_figures(struct plan *plan, PGconn *db, struct error *error)
{
    plan->made_ms = clock_unix_ms();
    return (!db || db_begin_snapshot(db, error)) &&
           policy_read_in_force(db, plan->settings, &plan->policy, error) &&
           read_pace(plan, db, error) &&
           forecast_begin(&plan->forecast, db, &plan->policy, plan->run, error) &&
           (!db || db_commit(db, error));
}

static bool find_ledger(struct plan *plan, PGconn *db, struct error *error)
{
    int version = 0;
    if (!ledger_read_version(db, &version, error))
        return false;
    plan->has_ledger = version > 0;
    return !plan->has_ledger || ledger_check(db, plan->settings, error);
}

bool plan_read(struct plan *plan, struct error *error)
{
    plan->forecast.top = plan->top;
    plan->backlog.settings = plan->settings;
    PGconn *db = db_connect(plan->settings->database, error);
    bool ok = db && find_ledger(plan, db, error) &&
              (plan->path || kafka_find_hidden(plan->settings, &plan->hidden, error));
    PGconn *ledger = plan->has_ledger ? db : NULL;
    ok = ok && read_figures(plan, ledger, error) && read_commands(plan, ledger, error) &&
         (!plan->has_page || compare(plan, ledger, error));
    PQfinish(db);
    if (!ok)
        return false;
    estimate_duration(plan);
    plan->is_as_stated =
        stated_check(&plan->stated, &plan->forecast.payments, &plan->forecast.digest,
                     plan->path ? source_name(plan->path) : "the backlog", &plan->difference);
    return true;
}

void plan_free(struct plan *plan)
{
    totals_free(&plan->stated.totals);
    forecast_free(&plan->forecast);
    file_notes_free(&plan->notes);
    topic_reader_free(&plan->backlog);
    comparison_free(&plan->comparison);
}

bool plan_has_bad_commands(const struct plan *plan)
{
    return plan->forecast.invalid + plan->forecast.conflicts.count > 0;
}

bool plan_is_in_doubt(const struct plan *plan)
{
    struct error ignored;
    return !doubts_allow(&plan->notes.doubts, &ignored);
}

bool plan_holds_any(const struct plan *plan)
{
    for (size_t hold = 0; hold < FORECAST_HOLD_COUNT; hold++)
        if (plan->forecast.held[hold].count > 0)
            return true;
    return false;
}
