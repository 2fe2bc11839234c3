#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/cli/cli.h"
#include "io/commands/billing/remarks.h"
#include "io/commands/billing/source.h"
#include "io/commands/billing/stated.h"
#include "io/commands/decide/dialog.h"
#include "io/commands/refund/refunding.h"
#include "io/commands/report/totals_view.h"
#include "io/ledger/approval.h"

enum {
    BAD_SHOWN_MAX = 50,
    BATCH_BYTES_MAX = 64,
};

struct options {
    struct decide_options decide;
    const char *amount;
    const char *refund_id;
    const char *file;
    const char *batch;
    const char *columns;
    struct text_list expect;
    struct text_list accept;
    bool dry_run;
};

struct session {
    const struct options *options;
    struct stated stated;
    struct refunding refunding;
    int64_t bad;
    int64_t queued;
    bool is_quiet;
    bool is_in_doubt;
};

static void print_bad(void *context, int64_t line, const char *why)
{
    struct session *session = context;
    if (session->is_quiet || ++session->bad > BAD_SHOWN_MAX)
        return;
    struct error problem;
    if (line > 0)
        error_format(&problem, "%s %" PRId64 ": %s", session->refunding.orders.notes.unit, line,
                     why);
    else
        error_format(&problem, "%s", why);
    fflush(stdout);
    cli_fail(&problem);
}

static void print_earlier(const PGresult *earlier)
{
    int shown = PQntuples(earlier);
    if (shown == 0)
        return;
    output_line("Earlier refunds:");
    struct table table = {.align = "lllrll", .indent = 2};
    for (int i = 0; i < shown; i++) {
        struct earlier_refund refund = refunds_earlier_at(earlier, i);
        TABLE_ROW(&table, refund.payment_id, refund.asked_on, refund.name,
                  refund.currency ? output_money(refund.amount, refund.currency).text : NULL,
                  state_name(refund.state),
                  refund.is_foreign ? "not by chargeonce" : refund.reason);
    }
    table_print(&table, stdout);
    table_free(&table);
    int64_t more = refunds_earlier_at(earlier, 0).total - shown;
    if (more > 0)
        output_line("  and %s more; `chargeonce show` lists a payment's.", output_count(more).text);
}

static void print_advice(const struct session *session)
{
    const struct refund_tally *tally = &session->refunding.tally;
    const struct options *options = session->options;
    if (tally->known_unmade > 0)
        output_line("Of those asked for before, %s did not go through; see `chargeonce show`.",
                    output_count(tally->known_unmade).text);
    if (tally->repeats > 0)
        output_line("Equal rows are one refund. For two, give each its own refundId.");
    if (tally->known.count == 0)
        return;
    output_line("%s For %s.",
                tally->fresh.count == 0 ? "Nothing new is queued: a refund is made once."
                                        : "Those asked for before are not made again.",
                options->batch  ? "further credits, give --batch a new name"
                : options->file ? "further credits, name the set with --batch NAME"
                                : "another, give it its own --refund-id");
}

static void print_preview(const struct session *session)
{
    const struct refund_tally *tally = &session->refunding.tally;
    struct table table = {.align = "lrr"};
    totals_view_add(&table, "To refund", &tally->queued);
    totals_view_add(&table, "To refund later", &tally->waiting);
    if (tally->rests > 0 && session->options->file)
        TABLE_ROW(&table, "Of these, all that is left", output_count(tally->rests).text);
    if (tally->making_good > 0)
        TABLE_ROW(&table, "Of these, for a failed refund", output_count(tally->making_good).text);
    totals_view_add(&table, "Asked for before", &tally->known);
    if (tally->repeats > 0)
        TABLE_ROW(&table, "Rows that repeat a refund", output_count(tally->repeats).text);
    if (tally->bad > 0)
        TABLE_ROW(&table, "Cannot be refunded", output_count(tally->bad).text);
    table_print(&table, stdout);
    table_free(&table);
    if (tally->all.currency_count > 0)
        output_line("Digest: %s", digest_text(&tally->digest).text);
    print_earlier(tally->earlier);
    remarks_print(&session->refunding.orders.notes);
    print_advice(session);
}

/* What was asked for before will not be paid now, so it counts only in a replay. */
static bool check_stated(const struct session *session, struct error *error)
{
    const struct refund_tally *tally = &session->refunding.tally;
    bool leaves_out = tally->known.count > 0 && !tally->is_replay;
    char *source = must_format("%s%s", session->refunding.subject,
                               leaves_out ? ", without what was asked for before," : "");
    bool ok = stated_check(&session->stated, leaves_out ? &tally->fresh : &tally->all,
                           &tally->digest, source, error);
    free(source);
    return ok;
}

static bool show_and_check(struct session *session, struct error *error)
{
    print_preview(session);
    session->is_in_doubt = !doubts_allow(&session->refunding.orders.notes.doubts, error);
    return (!session->is_in_doubt && check_stated(session, error)) ||
           error_set(error, "%s; nothing was queued", error->message);
}

static bool queue(void *context, struct error *error)
{
    struct session *session = context;
    struct refunding *refunding = &session->refunding;
    struct decision decision = {"refund", refunding->subject,
                                .note = session->options->decide.reason};
    bool is_held = false;
    if (!approval_is_on(refunding->orders.db, &is_held, error) ||
        !refunding_queue(refunding, &decision, error))
        return false;
    session->queued = decision.payments;
    output_line(is_held && decision.payments > 0
                    ? "Holding %s until another database role runs `approve --only-refunds`."
                    : "Queued %s for the workers.",
                output_count_of(decision.payments, "refund").text);
    return true;
}

static bool refund_orders(struct session *session, const char *name, struct error *error)
{
    const struct options *options = session->options;
    struct orders *orders = &session->refunding.orders;
    session->refunding.subject = name ? name : source_name(options->file);
    if (!(name ? orders_add_named(orders, name, options->amount, options->refund_id, error)
               : orders_add_file(orders, options->file, error)) ||
        !refunding_preview(&session->refunding, error))
        return error_set(error, "%s; nothing was queued", error->message);
    if (session->bad > 0) {
        remarks_print(&orders->notes);
        return name || error_set(error, "bad rows: %s; nothing was queued",
                                 output_count(session->bad).text);
    }
    return show_and_check(session, error) &&
           (options->dry_run || session->refunding.tally.fresh.count == 0 ||
            (cli_confirm(options->decide.yes, "Go on?", error) && queue(session, error)));
}

static bool refund_run(struct dialog *dialog, struct session *session)
{
    struct decider *decider = &dialog->decider;
    struct error *error = &decider->error;
    if (!decide_preview(decider))
        return false;
    dialog_show(dialog);
    session->refunding.subject = decider->decision.subject;
    if (!refunding_preview(&session->refunding, error) || !show_and_check(session, error))
        return false;
    output_line("Run %s gets no more retries, and its later commands will be canceled.",
                dialog->options->run);
    session->is_quiet = true;
    dialog->queue_refunds = queue;
    dialog->refunds_context = session;
    return session->options->dry_run || (cli_confirm(dialog->options->yes, "Go on?", error) &&
                                         dialog_decide_run(dialog, RUN_REFUND));
}

static bool read_usage(const struct options *options, struct stated *stated, struct doubts *doubts,
                       struct error *error)
{
    return stated_read(stated, &options->expect, error) &&
           doubts_accept(doubts, options->accept.items, options->accept.count, error);
}

static bool take_steps(struct dialog *dialog)
{
    const struct options *options = (const struct options *)dialog->options;
    struct decider *decider = &dialog->decider;
    struct session session = {.options = options};
    session.refunding = (struct refunding){
        {decider->db, decider->settings, print_bad, .context = &session},
        options->decide.run,
        .is_file = options->file != NULL,
        .batch = options->batch,
    };
    const char *name =
        decider->selection.id_count > 0 && !options->file ? decider->selection.ids[0] : NULL;
    bool ok = read_usage(options, &session.stated, &session.refunding.orders.notes.doubts,
                         &decider->error) &&
              (options->decide.run ? refund_run(dialog, &session)
                                   : refund_orders(&session, name, &decider->error));
    decider->decision.payments += session.queued; /* so that dialog_end awaits the workers */
    const struct refund_tally *tally = &session.refunding.tally;
    dialog->needs_person |= session.bad + tally->bad + tally->known_unmade > 0;
    if (session.is_in_doubt) {
        fflush(stdout);
        cli_fail(&decider->error);
        dialog->needs_person = true;
    }
    refunding_free(&session.refunding);
    totals_free(&session.stated.totals);
    return ok || session.is_in_doubt;
}

/* The name is part of refund ids, so two names that look alike must be alike. */
static bool is_batch_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (name[length] && strchr("-_.:/", name[length])))
        length++;
    return length > 0 && length <= BATCH_BYTES_MAX && !name[length];
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (call->argument_count + !!options->file + !!options->decide.run != 1)
        return cli_misuse("give one of a payment's id, --file FILE and --run ID");
    if (call->argument_count == 0 && (options->amount || options->refund_id))
        return cli_misuse("--amount and --refund-id go with a payment's id");
    if (options->amount && !options->amount[strspn(options->amount, " \t\r\n")])
        return cli_misuse("--amount is empty; leave it out to refund all that is left");
    if (!options->file && (options->batch || options->columns || options->accept.count > 0))
        return cli_misuse("--batch, --columns and --accept go with --file");
    if (options->batch && !is_batch_name(options->batch))
        return cli_misuse(
            "--batch takes 1 to %d letters, digits and characters of \"-_.:/\", as in 2026-12",
            BATCH_BYTES_MAX);
    struct stated stated = {0};
    struct error error;
    bool is_usable = read_usage(options, &stated, &(struct doubts){0}, &error);
    totals_free(&stated.totals);
    if (!is_usable)
        return cli_misuse("%s", error.message);
    /* dialog_run refuses a call that names no payments, so the file stands in as its argument. */
    struct cli_call named = *call;
    if (options->file) {
        named.arguments = (char *const *)&options->file;
        named.argument_count = 1;
    }
    return dialog_run(&named, "refund", (struct instruction){.verb = VERB_CANCEL}, take_steps);
}

#define AT(field) offsetof(struct options, field)

const struct cli_command cmd_refund = {
    .name = "refund",
    .group = CLI_DECIDE,
    .usage = "[ID]",
    .summary = "Give back a payment, those in a file, or a whole run.",
    .description =
        "It shows the count and the money, asks, and queues the refunds for the workers. "
        "Giving the same command or file twice refunds once. ID may also be the Stripe "
        "id of a second charge, which closes its mismatch.",
    .options =
        (const struct setting[]){
            {"amount", SETTING_TEXT, AT(amount), "12.50",
             .help = "How much, in the payment's currency. Without it, all that is left."},
            {"refund-id", SETTING_TEXT, AT(refund_id), "ID",
             .help = "Your name for this refund. A second one of the same amount needs one."},
            {"file", SETTING_TEXT, AT(file), "FILE",
             .help = "Rows of orderId, and optionally amount or amountCents, and refundId. Nothing "
                     "is queued if a row is bad or in doubt."},
            CLI_OPTION_COLUMNS(AT(columns)),
            {"batch", SETTING_TEXT, AT(batch), "NAME",
             .help = "Names the file's set of credits, so that an equal credit of another set is "
                     "paid too."},
            {"run", SETTING_TEXT, AT(decide.run), "ID",
             .help = "Undo this run: cancel what is unsent, and refund what is or will be paid."},
            {"expect", SETTING_LIST, AT(expect), "CURRENCY=COUNT:TOTAL",
             .help = "What the new refunds must add up to, in major units: usd=300:1500.00. Or "
                     "digest=HEX, as the preview prints it."},
            REMARKS_OPTION_ACCEPT(AT(accept)),
            {"dry-run", SETTING_SWITCH, AT(dry_run), .help = "Only show what would be done."},
            DECIDE_OPTION_REASON,
            DECIDE_OPTION_YES,
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = 1,
    .run = run,
};
