#include "io/app/decide/decide.h"

#include <stdlib.h>
#include <string.h>

#include "io/app/decide/earlier.h"
#include "io/app/decide/paid.h"
#include "io/app/recovery/account.h"
#include "io/ledger/attempts.h"
#include "io/ledger/facts.h"
#include "io/sys/output.h"

enum {
    PAGE_ROWS = 2000,
    FAILURES_MAX = 3 /* in a row; then it is Stripe that fails and not one customer */
};

static void clear_preview(struct decider *decider)
{
    while (decider->group_count > 0)
        free(decider->groups[--decider->group_count].reason);
    scratch_free(&decider->shown);
    decider->shown = (struct scratch){0};
    decider->count = 0;
}

void decide_free(struct decider *decider)
{
    clear_preview(decider);
    free(decider->groups);
    facts_free(&decider->facts);
    stripe_client_destroy(decider->stripe);
}

static struct decide_group *group_of(struct decider *decider, const struct stored_payment *payment)
{
    struct decide_group wanted = {.is_unseen = payment->version == 0, .state = payment->state};
    text_copy(wanted.currency, sizeof wanted.currency, payment->currency);
    for (size_t i = 0; i < decider->group_count; i++) {
        struct decide_group *group = &decider->groups[i];
        if (group->is_unseen == wanted.is_unseen && group->state == wanted.state &&
            text_equal(group->currency, wanted.currency) &&
            text_equal(group->reason, payment->reason))
            return group;
    }
    wanted.reason = must_copy(payment->reason);
    decider->groups = must_resize(decider->groups, decider->group_count + 1, sizeof wanted);
    decider->groups[decider->group_count] = wanted;
    return &decider->groups[decider->group_count++];
}

static bool preview_payment(void *context, const struct stored_payment *payment,
                            struct error *error)
{
    struct decider *decider = context;
    struct change change;
    struct error objection;
    if (decision_is_met(decider->instruction.verb, payment)) {
        decider->listener->is_met(payment);
        return true;
    }
    if (!decision_rule(&decider->instruction, payment, &decider->facts, &change, &objection)) {
        decider->listener->refused(decider, payment->id, objection.message);
        return true;
    }
    struct decide_group *group = group_of(decider, payment);
    group->count++;
    group->amount += payment->amount;
    decider->count++;
    struct buffer record = {0};
    buffer_add(&record, &payment->version, sizeof payment->version);
    buffer_add_text(&record, payment->id);
    bool ok = scratch_add(&decider->shown, record.data, record.length, error);
    buffer_free(&record);
    return ok;
}

static bool find_mismatch(struct decider *decider)
{
    struct instruction *instruction = &decider->instruction;
    return mismatch_is_open(decider->db, decider->selection.ids[0], instruction->stripe_id,
                            &instruction->closes_mismatch, &decider->error);
}

bool decide_preview(struct decider *decider)
{
    enum verb verb = decider->instruction.verb;
    clear_preview(decider);
    return (verb != VERB_PAID || find_mismatch(decider)) &&
           facts_read(decider->db, &decider->facts, &decider->error) &&
           selection_stream(decider->db, &decider->selection, decision_scope(verb), preview_payment,
                            decider, &decider->error);
}

static bool log_once(struct decider *decider, struct error *error)
{
    return decider->decision.id[0] || decision_log(decider->db, &decider->decision, error);
}

/* Adds to *missed the payments that had moved on. */
static bool make_changes(struct decider *decider, json_t *changes, int64_t *missed,
                         struct error *error)
{
    int64_t expected = decider->decision.payments + (int64_t)json_array_size(changes);
    bool ok = json_array_size(changes) == 0 ||
              (log_once(decider, error) &&
               selection_change(decider->db, changes, decision_scope(decider->instruction.verb),
                                &decider->decision, error));
    *missed += ok ? expected - decider->decision.payments : 0;
    json_array_clear(changes);
    return ok;
}

/* The state of decide_apply. */
struct application {
    struct decider *decider;
    int64_t versions[PAGE_ROWS]; /* that the preview showed, for the page at hand */
    size_t row;
    json_t *changes;
    int64_t missed;
    int failures;
};

static bool asks_stripe(enum verb verb)
{
    return verb == VERB_RETRY || verb == VERB_NOT_PAID || verb == VERB_RESEND || verb == VERB_PAID;
}

/* A success is recorded in a transaction that keeps one charge from paying for two payments. */
static enum check record_paid(struct application *application, const struct stored_payment *payment,
                              const struct change *change, struct error *why)
{
    struct decider *decider = application->decider;
    const char *stripe_id = decider->instruction.stripe_id;
    int64_t missed = application->missed;
    enum check check = paid_begin(decider, payment, *change, application->changes, why);
    if (check != CHECK_PASSED)
        return check;
    return make_changes(decider, application->changes, &application->missed, why) &&
                   (application->missed > missed ||
                    mismatch_close(decider->db, payment->id, stripe_id, why)) &&
                   db_commit(decider->db, why)
               ? CHECK_PASSED
               : CHECK_FAILED;
}

static bool apply_with_stripe(struct application *application, const struct stored_payment *payment,
                              const struct change *change, struct error *error)
{
    struct decider *decider = application->decider;
    struct error why;
    enum check check = decider->instruction.verb == VERB_PAID
                           ? record_paid(application, payment, change, &why)
                           : earlier_check(decider, payment, *change, application->changes, &why);
    application->failures = check == CHECK_FAILED ? application->failures + 1 : 0;
    if (application->failures == FAILURES_MAX || application->failures == decider->count)
        return error_set(error, "%s: %s", payment->id, why.message);
    if (check == CHECK_PASSED)
        return true;
    /* A refusal may come with a change: the success that it found. That is not what was asked for.
     */
    int64_t missed = 0;
    int64_t changed = decider->decision.payments;
    bool ok = make_changes(decider, application->changes, &missed, error);
    decider->decision.payments = changed;
    application->missed += missed;
    if (ok && missed == 0)
        decider->listener->refused(decider, payment->id, why.message);
    return ok;
}

static bool apply_to_payment(void *context, const struct stored_payment *payment,
                             struct error *error)
{
    struct application *application = context;
    struct decider *decider = application->decider;
    enum verb verb = decider->instruction.verb;
    bool has_moved = payment->version != application->versions[application->row++];
    struct change change;
    struct error objection;
    if (decision_is_met(verb, payment))
        return true;
    bool is_allowed =
        decision_rule(&decider->instruction, payment, &decider->facts, &change, &objection);
    if (has_moved && !(is_allowed && decision_scope(verb)->any_version)) {
        application->missed++;
        return true;
    }
    if (!is_allowed) {
        decider->listener->refused(decider, payment->id, objection.message);
        return true;
    }
    if (asks_stripe(verb))
        return apply_with_stripe(application, payment, &change, error);
    bool added = false;
    if (payment->version == 0 &&
        !(log_once(decider, error) &&
          selection_cancel_unseen(decider->db, payment->id, &decider->decision, &added, error)))
        return false;
    decider->unseen_canceled += added;
    if (added)
        decider->listener->canceled_unseen(payment->id);
    else
        selection_add_change(application->changes, payment, &change);
    return true;
}

/* The facts and the rows are read afresh, since a question or Stripe may have taken long. */
static bool apply_to_page(struct application *application, uint64_t *position, size_t rows)
{
    struct decider *decider = application->decider;
    struct error *error = &decider->error;
    struct buffer record = {0};
    struct buffer ids = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < rows && *position < scratch_end(&decider->shown); i++) {
        ok = scratch_read(&decider->shown, position, &record, error);
        if (ok) {
            memcpy(&application->versions[i], record.data, sizeof(int64_t));
            db_array_add(&ids, record.data + sizeof(int64_t));
        }
    }
    application->row = 0;
    ok = ok && facts_read(decider->db, &decider->facts, error) &&
         selection_read(decider->db, &ids, apply_to_payment, application, error) &&
         make_changes(decider, application->changes, &application->missed, error);
    buffer_free(&record);
    buffer_free(&ids);
    return ok;
}

bool decide_apply(struct decider *decider)
{
    enum verb verb = decider->instruction.verb;
    if (decider->count > 0 && asks_stripe(verb) && !decider->stripe) {
        decider->stripe = account_connect(decider->db, decider->settings, &decider->error);
        if (!decider->stripe)
            return false;
    }
    struct application application = {.decider = decider, .changes = json_array()};
    bool ok = true;
    for (uint64_t position = 0; ok && position < scratch_end(&decider->shown);)
        ok = apply_to_page(&application, &position, asks_stripe(verb) ? 1 : PAGE_ROWS);
    json_decref(application.changes);
    /* A payment of a paused run that a worker took meanwhile is that worker's to hold. */
    if (application.missed > 0 && verb != VERB_PAUSE_RUN)
        decider->listener->refused(decider,
                                   decider->selection.id_count == 1
                                       ? decider->selection.ids[0]
                                       : output_count_of(application.missed, "payment").text,
                                   "changed meanwhile, so passed over; look again");
    return ok;
}

enum check decide_close_mismatch(struct decider *decider)
{
    PGconn *db = decider->db;
    struct error *error = &decider->error;
    if (!find_mismatch(decider))
        return CHECK_FAILED;
    if (!decider->instruction.closes_mismatch) {
        error_format(error, "it has no open mismatch with that Stripe id");
        return CHECK_REFUSED;
    }
    return db_begin(db, error) && log_once(decider, error) &&
                   mismatch_close(db, decider->selection.ids[0], decider->instruction.stripe_id,
                                  error) &&
                   db_commit(db, error)
               ? CHECK_PASSED
               : CHECK_FAILED;
}
