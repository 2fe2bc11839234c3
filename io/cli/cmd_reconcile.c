#include "io/app/reconcile/adopt.h"
#include "io/app/reconcile/print.h"
#include "io/app/reconcile/survey.h"
#include "io/app/recovery/account.h"
#include "io/cli/cli.h"
#include "io/cli/time_flag.h"
#include "io/ledger/ledger.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/output.h"

struct options {
    const char *run_id;
    const char *since;
    int64_t close_within_ms;
    bool json;
    bool adopt;
    const char *reason;
};

#define AT(field) offsetof(struct options, field)
static const struct setting options_table[] = {
    {"run", SETTING_TEXT, AT(run_id), "ID", .help = "Only this run's payments."},
    {"since", SETTING_TEXT, AT(since), "TIME",
     .help = "Only payments sent since then: 2026-12-01, 2026-12-01T09:30:00Z or 24h."},
    {"close-within", SETTING_DURATION, AT(close_within_ms), "TIME", "1h",
     .help = "Warn of two payments of one customer and amount that are this close."},
    {"json", SETTING_SWITCH, AT(json), .help = "Print JSON, with every finding."},
    {"adopt", SETTING_SWITCH, AT(adopt),
     .help = "After a restore: pause, rebuild rows from Stripe and hold the unsent ones."},
    {"reason", SETTING_TEXT, AT(reason), "TEXT", .help = "Why, for the log of --adopt."},
    {0},
};

static enum exit_status report(PGconn *db, const struct options *options,
                               const struct adoption *adoption, struct error *error)
{
    json_t *summary = findings_compute(db, error);
    if (!summary)
        return EXIT_FAILED;
    if (options->adopt)
        json_object_set_new(summary, "adopted",
                            json_pack("{sIsIsIsI}", "added", (json_int_t)adoption->added,
                                      "corrected", (json_int_t)adoption->corrected, "held",
                                      (json_int_t)adoption->held, "unknown",
                                      (json_int_t)adoption->unknown));
    bool ok = options->json ? reconcile_print_json(db, summary, error)
                            : reconcile_print_text(db, summary, error);
    bool needs_person = json_integer_value(json_object_get(summary, "mismatches")) > 0 ||
                        adoption->held + adoption->unknown > 0;
    json_decref(summary);
    if (!ok || !db_script(db, "COMMIT", error))
        return EXIT_FAILED;
    return needs_person ? EXIT_ATTENTION : EXIT_DONE;
}

/* The adoption is committed before any report claims it. The comparison then starts afresh. */
static bool adopt(PGconn *db, struct survey *survey, const struct cli_call *call,
                  struct adoption *adoption, struct error *error)
{
    const struct options *options = call->options;
    if (!survey_load(survey, db, error) ||
        !adopt_apply(db, call->settings, options->reason, adoption, error) ||
        !db_script(db, "COMMIT", error))
        return false;
    log_line(LEVEL_WARN, "decisions_may_be_lost",
             "Stripe knows nothing of cancellations, pauses of runs or other decisions made after "
             "the backup; repeat them before you resume");
    return survey_add_adopted(survey, db, error);
}

static enum exit_status compare(PGconn *db, struct stripe_client *stripe,
                                const struct cli_call *call, struct survey_scope scope,
                                struct error *error)
{
    const struct options *options = call->options;
    if (options->adopt && !adopt_prepare(db, scope.since_s, error))
        return EXIT_FAILED;
    struct survey *survey = survey_take(db, stripe, call->settings, scope, error);
    struct adoption adoption = {0};
    bool ok = survey && (!options->adopt || adopt(db, survey, call, &adoption, error)) &&
              survey_load(survey, db, error);
    survey_destroy(survey);
    return ok ? report(db, options, &adoption, error) : EXIT_FAILED;
}

static bool read_scope(const struct options *options, struct survey_scope *scope,
                       struct error *error)
{
    if (options->run_id && options->since)
        return error_set(error, "give --run or --since, not both");
    if (options->run_id && options->adopt)
        return error_set(error, "--adopt takes no --run: Stripe does not know a payment's run");
    if (options->reason && !options->adopt)
        return error_set(error, "--reason goes with --adopt");
    int64_t now_ms = clock_unix_ms();
    int64_t since_ms = 0;
    if (options->since && !time_flag_parse("--since", options->since, now_ms, &since_ms, error))
        return false;
    if (since_ms > now_ms)
        return error_set(error, "--since %s is in the future; a time without a zone is UTC",
                         options->since);
    *scope = (struct survey_scope){.run_id = options->run_id,
                                   .since_s = max_i64(since_ms / 1000, 0),
                                   .close_within_ms = options->close_within_ms};
    return true;
}

static enum exit_status reconcile(const struct cli_call *call)
{
    const struct options *options = call->options;
    struct error error;
    struct survey_scope scope;
    if (!read_scope(options, &scope, &error))
        return cli_misuse("%s", error.message);
    PGconn *db =
        options->adopt ? ledger_open(call->settings, &error) : ledger_join(call->settings, &error);
    if (!db)
        return cli_fail(&error);
    struct stripe_client *stripe = options->adopt
                                       ? account_connect(db, call->settings, &error)
                                       : account_connect_to_look(db, call->settings, &error);
    enum exit_status status = stripe ? compare(db, stripe, call, scope, &error) : EXIT_FAILED;
    PQfinish(db);
    stripe_client_destroy(stripe);
    return status == EXIT_FAILED ? cli_fail(&error) : status;
}

const struct cli_command cmd_reconcile = {
    .name = "reconcile",
    .group = CLI_CHECK,
    .summary = "Compare the ledger with Stripe, in both directions.",
    .description = "Lists the account's payments under --stripe-rate and reports what was paid "
                   "twice, paid but not recorded, recorded but not paid, or paid with another "
                   "amount or customer. Exits 3 on a mismatch. It never moves money, and is safe "
                   "while workers run.",
    .options = options_table,
    .options_size = sizeof(struct options),
    .run = reconcile,
};
