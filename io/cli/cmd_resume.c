#include "io/app/recovery/recovery.h"
#include "io/cli/confirm.h"
#include "io/cli/decide.h"
#include "io/ledger/ledger.h"

struct options {
    struct decide_options decide;
    bool reread;
    bool accept_offsets;
};

#define RESUME_CHANGE                                                                              \
    {                                                                                              \
        STATE_BIT(STATE_HELD), .set = CHANGE_REQUEUE ", released_at = now()"                       \
    }

/* Exits 3 while a pause of everything stands. */
static bool report_pauses(struct decider *decider)
{
    PGresult *pauses = db_query(
        decider->db,
        "SELECT 'Still paused (' || cause || '): ' || detail, true FROM chargeonce.pauses"
        " UNION ALL SELECT 'Run ' || run_id || ' stays paused; end that with resume --run.', false"
        " FROM chargeonce.run_pauses WHERE NOT canceled",
        DB_NO_PARAMS, &decider->error);
    if (!pauses)
        return false;
    for (int row = 0; row < PQntuples(pauses); row++) {
        output_line("%s", db_text(pauses, row, 0));
        decider->needs_person |= db_boolean(pauses, row, 1);
    }
    PQclear(pauses);
    return true;
}

static bool resume_ledger(struct decider *decider)
{
    if (!db_script(decider->db, "BEGIN", &decider->error))
        return false;
    PGresult *ended = db_query(decider->db,
                               "DELETE FROM chargeonce.pauses WHERE cause <> 'ledger_behind'"
                               " RETURNING cause, detail",
                               DB_NO_PARAMS, &decider->error);
    bool ok = ended && (PQntuples(ended) == 0 || decide_log(decider)) &&
              db_script(decider->db, "COMMIT", &decider->error);
    for (int row = 0; ok && row < PQntuples(ended); row++)
        output_line("Ended the pause (%s): %s", db_text(ended, row, 0), db_text(ended, row, 1));
    ok = ok && report_pauses(decider);
    if (ok && !decider->needs_person)
        output_line(PQntuples(ended) > 0 ? "Resumed." : "The ledger was not paused.");
    PQclear(ended);
    return ok;
}

/* A group may be taken over before its ledger exists. */
static enum exit_status recover(const struct settings *settings, const struct options *options)
{
    struct decider decider = {0};
    struct error *error = &decider.error;
    const char *note = options->decide.reason;
    decider.db = ledger_open(settings, error);
    bool ok = decider.db &&
              (options->reread ? recovery_reread(decider.db, settings, note, error)
                               : recovery_accept_offsets(decider.db, settings, note, error));
    if (ok)
        output_line(options->reread ? "Workers will read the missing records again."
                                    : "The group's offsets are accepted.");
    return decide_end(&decider, ok && report_pauses(&decider));
}

static bool end_run_pause(struct decider *decider, const struct verb *verb)
{
    const char *run = decider->options->run;
    int64_t canceled = 0;
    if (!decide_count(decider,
                      "SELECT count(*) FROM chargeonce.run_pauses WHERE run_id = $1 AND canceled",
                      DB_PARAMS(run), &canceled))
        return false;
    if (canceled) {
        output_line("Run %s is canceled. Its canceled payments stay so, but new ones would be "
                    "charged.",
                    run);
        decide_show(decider, verb);
    }
    return (canceled ? cli_confirm(decider->options->yes, "Go on?", &decider->error)
                     : decide_ask(decider, verb)) &&
           decide_execute(decider,
                          "DELETE FROM chargeonce.run_pauses"
                          " WHERE run_id = $1 AND (NOT canceled OR $2)",
                          DB_PARAMS(run, db_flag(canceled)));
}

static bool resume_run(struct decider *decider)
{
    static const struct verb verb = {"queue", "Queued", .only = "run_paused",
                                     .change = RESUME_CHANGE, .objections = OBJECT_TO_MISMATCHES};
    const char *run = decider->options->run;
    int64_t paused = 0;
    if (!decide_count(decider, "SELECT count(*) FROM chargeonce.run_pauses WHERE run_id = $1",
                      DB_PARAMS(run), &paused) ||
        !decide_select(decider, &verb))
        return false;
    if (!paused && decider->selection.count == 0) {
        output_line("Run %s was not paused.", run);
        return report_pauses(decider);
    }
    if (!end_run_pause(decider, &verb) || !decide_apply(decider, &verb) ||
        !decide_on_latecomers(decider, &verb))
        return false;
    output_line("Resumed run %s.", run);
    return report_pauses(decider);
}

static bool resume_payments(struct decider *decider)
{
    static const struct verb verb = {"queue",
                                     "Queued",
                                     "`resume` undoes only `pause ID`; see `release`",
                                     .only = "paused",
                                     .change = RESUME_CHANGE,
                                     .objections = OBJECT_TO_MISMATCHES};
    return decide_on_payments(decider, &verb);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->reread + options->accept_offsets + decide_has_target(call) > 1)
        return cli_misuse("--reread and --accept-offsets each stand alone");
    if (options->reread || options->accept_offsets)
        return recover(call->settings, options);
    if (options->decide.run)
        return decide_run(call, "resume", false, resume_run);
    return decide_run(call, "resume", false,
                      call->argument_count ? resume_payments : resume_ledger);
}

const struct cli_command cmd_resume = {
    .name = "resume",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "End a pause: of everything, of one run, or of the named payments.",
    .description = "The pause of a ledger that is behind Kafka or Stripe ends only with --reread "
                   "or --accept-offsets.",
    .options =
        (const struct setting[]){
            DECIDE_OPTION_RUN,
            {"reread", SETTING_SWITCH, offsetof(struct options, reread),
             .help =
                 "Read the records that a restored ledger lacks again; new ones enter as held."},
            {"accept-offsets", SETTING_SWITCH, offsetof(struct options, accept_offsets),
             .help = "Accept offsets that were moved on purpose; records before them stay unread."},
            DECIDE_OPTION_REASON,
            DECIDE_OPTION_YES,
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
