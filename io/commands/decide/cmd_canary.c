#include "io/commands/decide/canary.sql.h"
#include "io/commands/decide/dialog.h"
#include "io/commands/report/wait.h"

struct options {
    struct decide_options decide;
    int64_t patience_ms;
};

static json_t *read_gone(struct dialog *dialog)
{
    const struct decide_options *options = dialog->options;
    return document_query(
        dialog->decider.db,
        SQL(canary_gone, .run = options->run, .listed = db_number(options->limit).text),
        &dialog->decider.error);
}

static bool count_gone(struct dialog *dialog, int64_t *count)
{
    json_t *gone = read_gone(dialog);
    *count = document_integer(gone, "count");
    json_decref(gone);
    return gone != NULL;
}

static bool list_outcomes(struct dialog *dialog)
{
    json_t *gone = read_gone(dialog);
    if (!gone)
        return false;
    struct table table = {.align = "llrlll", .indent = 2};
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(gone, "first"), i, row)
        TABLE_ROW(
            &table, document_text(row, "id"), document_text(row, "customer_id"),
            output_money(document_integer(row, "amount"), document_text(row, "currency")).text,
            document_text(row, "state"), document_text(row, "reason"),
            document_text(row, "stripe_id"));
    table_print(&table, stdout);
    table_free(&table);
    int64_t more = document_integer(gone, "count") - dialog->options->limit;
    if (more > 0)
        output_line("  and %s more", output_count(more).text);
    if (document_flag(gone, "are_well")) {
        output_line("If these are right, `resume --run %s` lets the rest go.",
                    dialog->options->run);
    } else {
        output_line("Not all of these are paid; `status --run %s` says more.",
                    dialog->options->run);
        dialog->needs_person = true;
    }
    json_decref(gone);
    return true;
}

/* Previews as many as the canary lacks, or one. If another canary has gone meanwhile, it would be
 * the ones after that, so it starts again. */
static bool choose(struct dialog *dialog, int64_t *gone)
{
    struct decider *decider = &dialog->decider;
    decider->selection.is_spread = true;
    if (!count_gone(dialog, gone))
        return false;
    for (int64_t before = -1; *gone != before;) {
        before = *gone;
        decider->selection.limit = max_i64(dialog->options->limit - before, 1);
        if (!decide_preview(decider) || !count_gone(dialog, gone))
            return false;
        if (*gone >= dialog->options->limit)
            break;
    }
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
    int64_t gone = 0;
    if (!dialog_await_run(dialog, options->patience_ms) || !choose(dialog, &gone))
        return false;
    if (!run_is_paused(dialog_run_state(dialog)))
        return leave(dialog, "is not paused, so it has no canary; see `send --paused`.");
    if (decider->count == 0 && gone == 0)
        return leave(dialog, "has no payment that only its pause holds. It may await `approve`.");
    if (gone < options->decide.limit && decider->count > 0 &&
        !(dialog_ask(dialog) && dialog_apply(dialog)))
        return false;
    fflush(stdout);
    json_t *status = wait_for_workers(decider->db, decider->settings, options->decide.run,
                                      options->patience_ms, &decider->error);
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
