#include "io/commands/decide/dialog.h"
#include "io/commands/report/export.h"
#include "io/commands/report/wait.h"

struct options {
    struct decide_options decide;
    int64_t patience_ms;
};

struct listing {
    struct table table;
    int64_t room;
    bool is_all_well;
};

static bool add_payment(void *context, const PGresult *row, struct error *error)
{
    (void)error;
    struct listing *listing = context;
    const char *state = export_cell(row, "state");
    listing->is_all_well &= text_equal(state, "succeeded") ||
                            (text_equal(state, "processing") &&
                             !state_awaits_customer(STATE_PROCESSING, export_cell(row, "reason")));
    if (listing->room-- > 0)
        TABLE_ROW(&listing->table, export_cell(row, "id"), export_cell(row, "customer_id"),
                  output_money(db_integer(row, 0, PQfnumber(row, "amount_cents")),
                               export_cell(row, "currency"))
                      .text,
                  state, export_cell(row, "reason"), export_cell(row, "stripe_id"));
    return true;
}

static bool list_outcomes(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    const struct decide_options *options = dialog->options;
    struct export_source source = {decider->db, .filter = {.run = options->run}};
    for (enum state state = STATE_QUEUED; state <= STATE_REJECTED; state++)
        source.filter.states[state] = true;
    struct listing listing = {{.align = "llrlll", .indent = 2}, options->limit, true};
    bool ok = db_begin_snapshot(decider->db, &decider->error) &&
              export_stream(&source, EXPORT_PAYMENTS, add_payment, &listing, &decider->error) &&
              db_commit(decider->db, &decider->error);
    table_print(&listing.table, stdout);
    table_free(&listing.table);
    if (listing.room < 0)
        output_line("  and %s more", output_count(-listing.room).text);
    if (!ok)
        return false;
    dialog->needs_person |= !listing.is_all_well || listing.room == options->limit;
    if (dialog->needs_person)
        output_line("Not all is paid; `status --run %s` says more.", options->run);
    else
        output_line("If these are right, `resume --run %s` lets the rest go.", options->run);
    return true;
}

static bool leave(struct dialog *dialog, const char *why)
{
    output_line("Run %s %s", dialog->options->run, why);
    dialog->needs_person = true;
    return true;
}

static bool charge_canary(struct dialog *dialog)
{
    struct decider *decider = &dialog->decider;
    const struct options *options = (const struct options *)dialog->options;
    const char *run = options->decide.run;
    struct run_counts counts;
    if (!dialog_await_run(dialog, options->patience_ms) ||
        !selection_count_run(decider->db, run, &counts, &decider->error))
        return false;
    int64_t wanted = options->decide.limit - counts.let_go;
    decider->selection.limit = max_i64(wanted, 1);
    decider->selection.is_spread = true;
    if (!decide_preview(decider))
        return false;
    if (!run_is_paused(dialog_run_state(dialog)))
        return leave(dialog, "is not paused, so it has no canary; see `send --paused`.");
    if (decider->count == 0 && counts.let_go == 0)
        return leave(dialog, "has no payment that only its pause holds. It may await `approve`.");
    if (wanted > 0 && decider->count > 0 && !(dialog_ask(dialog) && dialog_apply(dialog)))
        return false;
    fflush(stdout);
    json_t *status = wait_for_workers(decider->db, decider->settings, run, options->patience_ms,
                                      &decider->error);
    json_decref(status);
    return status && list_outcomes(dialog);
}

static enum exit_status run(const struct cli_call *call)
{
    struct options options = *(const struct options *)call->options;
    if (!options.decide.run)
        return cli_misuse("canary needs --run ID");
    options.decide.only = "run_paused";
    struct cli_call narrowed = *call;
    narrowed.options = &options;
    return dialog_run(&narrowed, "release", (struct instruction){.verb = VERB_RELEASE},
                      charge_canary);
}

const struct cli_command cmd_canary = {
    .name = "canary",
    .group = CLI_DECIDE,
    .summary = "Charge a few payments of a paused run, and show how they went.",
    .description = "It waits for the run to arrive, and releases the smallest payments of each "
                   "currency in turn. Caps still apply. Giving it again charges no more. The exit "
                   "status is 3 unless each is paid, or is a debit under way.",
    .options =
        (const struct setting[]){
            DECIDE_OPTION_RUN,
            {"limit", SETTING_NUMBER, DECIDE_AT(limit), "N", "10", 1, 0,
             "How many of the run are to have gone, earlier ones included."},
            WAIT_OPTION_PATIENCE(offsetof(struct options, patience_ms)),
            DECIDE_OPTION_REASON,
            DECIDE_OPTION_YES,
            {0},
        },
    .options_size = sizeof(struct options),
    .run = run,
};
