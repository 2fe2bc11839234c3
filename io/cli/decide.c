#include "io/cli/decide.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/cli/confirm.h"
#include "io/ledger/ledger.h"
#include "io/sys/clock.h"

enum {
    WORKERS_NOTICE_MS = 2000,
    GUARD_FAILURES_MAX = 3 /* in a row; then it is Stripe that fails and not one customer */
};

void decide_refuse(struct decider *decider, const char *id, const char *why)
{
    struct error refusal;
    error_format(&refusal, "%s: %s", id, why);
    fflush(stdout);
    cli_fail(&refusal);
    decider->needs_person = true;
}

bool decide_has_target(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    return call->argument_count > 0 || options->run || options->all;
}

static const char *find_misuse(const struct cli_call *call, bool needs_target)
{
    const struct decide_options *options = call->options;
    if ((call->argument_count > 0) + (options->run != NULL) + options->all > 1)
        return "name the payments in one way only: by their ids, --run or --all";
    if (needs_target && !decide_has_target(call))
        return "name the payments: their ids, --run ID or --all";
    if (call->argument_count > 0 && (options->only || options->limit))
        return "--only and --limit go with --run or --all, not with ids";
    return NULL;
}

/* NULL when the decision is about everything. */
static char *describe_target(const struct cli_call *call)
{
    const struct decide_options *options = call->options;
    struct buffer text = {0};
    for (size_t i = 0; i < call->argument_count; i++)
        buffer_format(&text, "%s%s", i > 0 ? " " : "", call->arguments[i]);
    if (options->run)
        buffer_format(&text, "run %s", options->run);
    if (options->all)
        buffer_add_text(&text, "all");
    if (options->only)
        buffer_format(&text, ", only %s", options->only);
    if (options->limit)
        buffer_format(&text, ", limit %" PRId64, options->limit);
    return text.data;
}

enum exit_status decide_run(const struct cli_call *call, const char *action, bool needs_target,
                            bool (*steps)(struct decider *decider))
{
    const char *misuse = find_misuse(call, needs_target);
    if (misuse)
        return cli_misuse("%s", misuse);
    char *subject = describe_target(call);
    struct decider decider = {.call = call, .options = call->options};
    decider.decision = (struct decision){action, subject, .note = decider.options->reason};
    decider.db = ledger_join(call->settings, &decider.error);
    enum exit_status status = decide_end(&decider, decider.db && steps(&decider));
    free(subject);
    return status;
}

enum exit_status decide_end(struct decider *decider, bool ok)
{
    selection_free(&decider->selection);
    PQfinish(decider->db);
    if (!ok)
        return cli_fail(&decider->error);
    return decider->needs_person ? EXIT_ATTENTION : EXIT_DONE;
}

bool decide_log(struct decider *decider)
{
    return decider->decision.id[0] ||
           decision_log(decider->db, &decider->decision, &decider->error);
}

bool decide_execute(struct decider *decider, const char *sql, struct db_params params)
{
    return db_script(decider->db, "BEGIN", &decider->error) && decide_log(decider) &&
           db_run(decider->db, sql, params, &decider->error) &&
           db_script(decider->db, "COMMIT", &decider->error);
}

bool decide_count(struct decider *decider, const char *sql, struct db_params params, int64_t *count)
{
    return db_read_integer(decider->db, sql, params, count, &decider->error);
}

static bool fits(struct decider *decider, const struct verb *verb, const struct selected *payment)
{
    struct error why;
    if (payment->version == 0) {
        if (!verb->takes_unseen)
            decide_refuse(decider, payment->id, "the ledger has no payment with this id");
        return verb->takes_unseen;
    }
    if ((verb->change.from & STATE_BIT(payment->state)) &&
        (!verb->only || text_equal(verb->only, payment->reason)))
        return true;
    if (verb->reached & STATE_BIT(payment->state)) {
        output_line("%s is already %s.", payment->id, state_name(payment->state));
        return false;
    }
    if (payment->reason && payment->state != STATE_IMPORTED)
        error_format(&why, "it is %s (%s), and %s", state_name(payment->state), payment->reason,
                     verb->rule);
    else
        error_format(&why, "it is %s, and %s", state_name(payment->state), verb->rule);
    decide_refuse(decider, payment->id, why.message);
    return false;
}

static bool read_selection(struct decider *decider, const struct verb *verb)
{
    const struct cli_call *call = decider->call;
    const struct decide_options *options = decider->options;
    struct selection *selection = &decider->selection;
    selection_free(selection);
    if (call->argument_count == 0) {
        struct selection_filter filter = {verb->change.from, options->run,
                                          verb->only ? verb->only : options->only, options->limit};
        return selection_read(selection, decider->db, &filter, &decider->error);
    }
    if (!selection_read_ids(selection, decider->db, call->arguments, call->argument_count,
                            &decider->error))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        if (fits(decider, verb, &selection->items[i]))
            selection->items[kept++] = selection->items[i];
        else
            selected_free(&selection->items[i]);
    }
    selection->count = kept;
    return true;
}

static bool note_objection(void *context, const PGresult *row, struct error *error)
{
    (void)error;
    json_object_set_new_nocheck(context, db_text(row, 0, 0),
                                json_string_nocheck(db_text(row, 0, 1)));
    return true;
}

static bool refuse_objectionable(struct decider *decider, const char *sql)
{
    struct selection *selection = &decider->selection;
    json_t *objections = json_object();
    bool ok =
        db_stream(decider->db, sql, DB_NO_PARAMS, note_objection, objections, &decider->error);
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        struct selected *payment = &selection->items[i];
        const char *why = json_string_value(json_object_get(objections, payment->id));
        if (why) {
            decide_refuse(decider, payment->id, why);
            selected_free(payment);
        } else {
            selection->items[kept++] = *payment;
        }
    }
    selection->count = kept;
    json_decref(objections);
    return ok;
}

bool decide_select(struct decider *decider, const struct verb *verb)
{
    return read_selection(decider, verb) &&
           (!verb->objections || refuse_objectionable(decider, verb->objections));
}

struct group {
    const struct selected *first;
    int64_t count;
    int64_t amount;
};

static bool alike(const struct selected *a, const struct selected *b)
{
    return a->state == b->state && strcmp(a->currency, b->currency) == 0 &&
           text_equal(a->reason, b->reason);
}

static void show_groups(const struct group *groups, size_t count)
{
    struct table table = {.align = "rrll", .indent = 2};
    for (const struct group *group = groups; group < groups + count; group++) {
        const struct selected *first = group->first;
        if (first->version == 0)
            TABLE_ROW(&table, output_count(group->count).text, NULL, "not received yet");
        else
            TABLE_ROW(&table, output_count(group->count).text,
                      output_money(group->amount, first->currency).text, state_name(first->state),
                      first->reason);
    }
    table_print(&table, stdout);
    table_free(&table);
}

void decide_show(const struct decider *decider, const struct verb *verb)
{
    const struct selection *selection = &decider->selection;
    struct group *groups = NULL;
    size_t count = 0;
    for (size_t i = 0; i < selection->count; i++) {
        size_t place = 0;
        while (place < count && !alike(groups[place].first, &selection->items[i]))
            place++;
        if (place == count) {
            groups = must_resize(groups, ++count, sizeof *groups);
            groups[place] = (struct group){.first = &selection->items[i]};
        }
        groups[place].count++;
        groups[place].amount += selection->items[i].amount;
    }
    if (count > 0) {
        output_line("To %s:", verb->name);
        show_groups(groups, count);
    }
    free(groups);
}

bool decide_ask(struct decider *decider, const struct verb *verb)
{
    decide_show(decider, verb);
    return decider->selection.count == 0 || decider->call->argument_count == 1 ||
           cli_confirm(decider->options->yes, "Go on?", &decider->error);
}

static bool change(struct decider *decider, const struct verb *verb, size_t first, size_t count)
{
    int64_t before = decider->decision.payments;
    if (!decide_log(decider) ||
        !selection_change(decider->db, &decider->selection.items[first], count, &verb->change,
                          &decider->decision, &decider->error))
        return false;
    int64_t missed = (int64_t)count - (decider->decision.payments - before);
    if (missed > 0)
        decide_refuse(decider,
                      count == 1 ? decider->selection.items[first].id
                                 : output_count_of(missed, "payment").text,
                      "changed meanwhile, so passed over; look again");
    return true;
}

static bool change_guarded(struct decider *decider, const struct verb *verb)
{
    int failures = 0;
    for (size_t i = 0; i < decider->selection.count; i++) {
        const struct selected *payment = &decider->selection.items[i];
        struct error why;
        enum check ruling = verb->guard(verb->context, payment, &why);
        failures = ruling == CHECK_FAILED ? failures + 1 : 0;
        if (failures == GUARD_FAILURES_MAX || (size_t)failures == decider->selection.count)
            return error_set(&decider->error, "%s: %s", payment->id, why.message);
        if (ruling != CHECK_PASSED)
            decide_refuse(decider, payment->id, why.message);
        else if (!change(decider, verb, i, 1))
            return false;
    }
    return true;
}

bool decide_apply(struct decider *decider, const struct verb *verb)
{
    int64_t before = decider->decision.payments;
    bool ok = decider->selection.count == 0 ||
              (verb->guard ? change_guarded(decider, verb)
                           : change(decider, verb, 0, decider->selection.count));
    output_line("%s %s.", verb->done,
                output_count_of(decider->decision.payments - before, "payment").text);
    return ok;
}

bool decide_on_payments(struct decider *decider, const struct verb *verb)
{
    return decide_select(decider, verb) && decide_ask(decider, verb) && decide_apply(decider, verb);
}

bool decide_on_latecomers(struct decider *decider, const struct verb *verb)
{
    int64_t workers = 0;
    if (!decide_count(decider,
                      "SELECT count(*) FROM chargeonce.workers"
                      " WHERE seen_at > now() - interval '6 seconds'",
                      DB_NO_PARAMS, &workers))
        return false;
    if (workers > 0)
        clock_sleep_ms(WORKERS_NOTICE_MS);
    if (!decide_select(decider, verb))
        return false;
    if (decider->selection.count == 0)
        return true;
    output_line("More of the run arrived meanwhile.");
    if (!decide_ask(decider, verb))
        return error_set(&decider->error, "those that arrived meanwhile stay as they are; "
                                          "run this again to decide on them");
    return decide_apply(decider, verb);
}
