#include "io/decide/decide.h"

#include <stdlib.h>
#include <string.h>

#include "io/account/account.h"
#include "io/account/past.h"
#include "io/decide/inquiry.h"
#include "io/ledger/attempts.h"
#include "io/ledger/facts.h"
#include "io/ledger/policy.h"
#include "io/ledger/retries.h"
#include "io/stripe/client.h"
#include "io/sys/log.h"
#include "io/sys/output.h"
#include "io/sys/progress.h"

enum {
    PAGE_ROWS = 2000,
    CLOSE_ROUNDS = 3,
    FAILURES_MAX = 3 /* in a row; then it is Stripe that fails and not one customer */
};

/* What the preview saw of a payment. Its id follows it in the decider's files. */
struct previewed {
    int64_t version;
    int64_t waited_in; /* the attempt in which it waited for its customer, or 0 */
};

static void clear_preview(struct decider *decider)
{
    while (decider->group_count > 0)
        free(decider->groups[--decider->group_count].reason);
    scratch_free(&decider->plain);
    scratch_free(&decider->to_ask);
    decider->plain = decider->to_ask = (struct scratch){0};
    decider->count = 0;
    decider->unapproved = 0;
    decider->stay_held = 0;
    decider->waivers = 0;
}

void decide_free(struct decider *decider)
{
    clear_preview(decider);
    free(decider->groups);
    facts_free(&decider->facts);
    stripe_client_destroy(decider->share.stripe);
}

static struct decide_group *group_of(struct decider *decider, const struct stored_payment *payment)
{
    struct decide_group wanted = {.are_refunds = id_is_refund(payment->id),
                                  .is_unseen = payment->version == 0,
                                  .state = payment->state};
    text_copy(wanted.currency, sizeof wanted.currency, payment->currency);
    for (size_t i = 0; i < decider->group_count; i++) {
        struct decide_group *group = &decider->groups[i];
        if (group->are_refunds == wanted.are_refunds && group->is_unseen == wanted.is_unseen &&
            group->state == wanted.state && text_equal(group->currency, wanted.currency) &&
            text_equal(group->reason, payment->reason))
            return group;
    }
    wanted.reason = must_copy(payment->reason);
    decider->groups = must_resize(decider->groups, decider->group_count + 1, sizeof wanted);
    decider->groups[decider->group_count] = wanted;
    return &decider->groups[decider->group_count++];
}

static bool note_shown(struct scratch *file, struct previewed shown, const char *id,
                       struct error *error)
{
    struct buffer record = {0};
    buffer_add(&record, &shown, sizeof shown);
    buffer_add_text(&record, id);
    bool ok = scratch_add(file, record.data, record.length, error);
    buffer_free(&record);
    return ok;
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
        if (decider->selection.id_count == 0 &&
            decision_awaits_approval(decider->instruction.verb, payment))
            decider->unapproved++;
        else
            decider->listener->refused(decider, payment->id, OBJECTION_FINAL, objection.message);
        return true;
    }
    struct decide_group *group = group_of(decider, payment);
    group->count++;
    group->amount += payment->amount;
    decider->count++;
    if (decision_passes_cap(&change) && decider->waivers_need_approval)
        decider->waivers++;
    else
        decider->stay_held += decision_leaves_held(payment, &change);
    struct previewed shown = {payment->version, change.ends_wait ? payment->attempt : 0};
    bool asks = decision_asks_stripe(decider->instruction.verb, payment);
    return note_shown(asks ? &decider->to_ask : &decider->plain, shown, payment->id, error);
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
    decider->instruction.names_reason = decider->selection.reason != NULL;
    bool ok = (verb != VERB_PAID || find_mismatch(decider)) &&
              facts_read(decider->db, &decider->facts, &decider->error) &&
              selection_stream(decider->db, &decider->selection, decision_scope(verb),
                               preview_payment, decider, &decider->error);
    if (ok && decider->unapproved > 0)
        decider->listener->refused(decider, output_count_of(decider->unapproved, "payment").text,
                                   OBJECTION_FINAL, DECISION_UNAPPROVED);
    return ok;
}

static bool log_once(struct decider *decider, struct error *error)
{
    return decider->decision.id[0] || decision_log(decider->db, &decider->decision, error);
}

/* The payments of one page that Stripe is being asked about. Pages are short, since their rows and
 * the facts may change meanwhile. A few overlap, so that the rate does not lie idle while one ends.
 */
struct round {
    struct decider *decider;
    struct selection_page page;
    struct inquiry inquiries[STRIPE_POOL_MAX];
    struct stripe_pool pool;
    size_t count;
};

/* The state of decide_apply. */
struct application {
    struct decider *decider;
    struct previewed shown[PAGE_ROWS]; /* of the page at hand */
    bool may_ask;                      /* Stripe, about that page */
    json_t *changes;
    struct round rounds[STRIPE_POOLS_MAX];
    size_t rounds_begun;
    struct scratch again; /* the payments that `close` must decide on once more */
    int64_t missed;
    int failures;
};

/* Writes the changes and clears them, and adds to `missed` the payments that have changed since
 * they were read. */
static bool make_changes(struct decider *decider, json_t *changes, int64_t *missed,
                         struct error *error)
{
    struct decision *decision = &decider->decision;
    int64_t expected = decision->payments + (int64_t)json_array_size(changes);
    bool ok =
        json_array_size(changes) == 0 ||
        (log_once(decider, error) &&
         (decider->instruction.verb == VERB_SCHEDULE
              ? retries_add(decider->db, changes, decision, error)
              : selection_change(decider->db, changes, &decider->instruction, decision, error)));
    *missed += ok ? expected - decision->payments : 0;
    json_array_clear(changes);
    return ok;
}

/* `resolve` may put a question to the person about each payment. */
static bool goes_one_by_one(enum verb verb)
{
    return verb == VERB_NOT_PAID || verb == VERB_RESEND || verb == VERB_PAID;
}

static bool connect_to_stripe(struct decider *decider, struct error *error)
{
    struct policy in_force;
    if (!policy_read_in_force(decider->db, decider->settings, &in_force, error))
        return false;
    decider->share = (struct rate_share){
        .db = decider->db, .rate = in_force.stripe_rate, .endpoint_rate = in_force.endpoint_rate};
    decider->share.stripe = decider->stripe =
        account_connect(decider->db, decider->settings, error);
    return decider->stripe != NULL;
}

/* Makes decider->stripe ready for more requests. A decision on a single payment makes so few that
 * it does not wait for a share of the rate. */
static bool reach_stripe(struct decider *decider, struct error *error)
{
    if (decider->listener->stripe) {
        struct stripe_client *stripe = decider->listener->stripe(decider, error);
        decider->stripe = stripe ? stripe : decider->stripe;
        return stripe != NULL;
    }
    return (decider->stripe || connect_to_stripe(decider, error)) &&
           (decider->count == 1 || rate_share_renew(&decider->share, error));
}

/* The charge that a person names may be old. The success stands even if this fails. */
static void book_past(struct decider *decider, struct captures *captures,
                      const struct booking_gap *gap)
{
    struct error why;
    struct past past = {decider->stripe, .paid_id = decider->instruction.stripe_id,
                        .captures = captures};
    if (!past_book(&past, decider->db, &why) ||
        (!gap->was_open && !booking_close_gap(decider->db, gap, &why)))
        log_line(LEVEL_WARN, "resolve_unbooked",
                 "its refunds and disputes may be missing (%s); `chargeonce reconcile --record` "
                 "books them",
                 why.message);
}

/* Ends the transaction of inquiry_begin_paid. */
static bool commit_paid(struct application *application, const char *id, struct captures *captures,
                        struct error *why)
{
    struct decider *decider = application->decider;
    PGconn *db = decider->db;
    int64_t missed = application->missed;
    if (!make_changes(decider, application->changes, &application->missed, why))
        return false;
    if (application->missed > missed)
        return db_commit(db, why);
    struct booking_gap gap = {0};
    if (!mismatch_close(db, id, decider->instruction.stripe_id, why) ||
        (!id_is_refund(id) && !booking_open_gap(db, true, &gap, why)) || !db_commit(db, why))
        return false;
    if (!id_is_refund(id))
        book_past(decider, captures, &gap);
    return true;
}

/* A success is recorded in a transaction that keeps one charge from paying for two payments. */
static enum check record_paid(struct application *application, const struct stored_payment *payment,
                              const struct change *change, struct error *why)
{
    struct captures captures = {0};
    enum check check = inquiry_begin_paid(application->decider, payment, *change,
                                          application->changes, &captures, why);
    if (check == CHECK_PASSED && !commit_paid(application, payment->id, &captures, why))
        check = CHECK_FAILED;
    captures_free(&captures);
    return check;
}

static bool decide_again(struct application *application, const struct inquiry *inquiry,
                         struct error *error)
{
    return note_shown(&application->again, (struct previewed){0}, inquiry->past.payment->id, error);
}

/* A refusal may come with a change, such as a success that was found. It is not what the person
 * asked for, so it is not counted. */
static bool pass_over(struct application *application, const struct inquiry *inquiry,
                      struct error *error)
{
    struct decider *decider = application->decider;
    const char *id = inquiry->past.payment->id;
    int64_t missed = inquiry->has_moved;
    int64_t changed = decider->decision.payments;
    if (!make_changes(decider, application->changes, &missed, error))
        return false;
    decider->decision.payments = changed;
    if (application->failures == decider->count && decider->instruction.verb != VERB_CANCEL)
        return error_set(error, "%s: %s", id_shown(id), inquiry->why.message);
    if (missed > 0 && decider->instruction.verb == VERB_CLOSE)
        return decide_again(application, inquiry, error);
    application->missed += missed;
    if (missed == 0)
        decider->listener->refused(decider, id, inquiry->objection_kind, inquiry->why.message);
    return true;
}

/* The change of one that passes goes to `passed`. */
static bool conclude(struct application *application, struct inquiry *inquiry, json_t *passed,
                     struct error *error)
{
    if (application->decider->instruction.verb == VERB_PAID)
        inquiry->check =
            record_paid(application, inquiry->past.payment, &inquiry->change, &inquiry->why);
    else
        inquiry_conclude(inquiry, application->changes);
    application->failures = inquiry->check == CHECK_FAILED ? application->failures + 1 : 0;
    if (inquiry->check != CHECK_PASSED)
        return pass_over(application, inquiry, error);
    json_array_extend(passed, application->changes);
    json_array_clear(application->changes);
    return true;
}

/* If one that has passed has changed since, `close` decides on all of those again, and finds the
 * others closed. */
static bool conclude_round(struct application *application, struct round *round,
                           struct error *error)
{
    json_t *passed = json_array();
    int64_t missed = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < round->count; i++)
        ok = conclude(application, &round->inquiries[i], passed, error);
    ok = ok && make_changes(application->decider, passed, &missed, error);
    json_decref(passed);
    bool closes = application->decider->instruction.verb == VERB_CLOSE;
    application->missed += closes ? 0 : missed;
    for (size_t i = 0; ok && closes && missed > 0 && i < round->count; i++)
        ok = round->inquiries[i].check != CHECK_PASSED ||
             decide_again(application, &round->inquiries[i], error);
    return ok && (application->failures < FAILURES_MAX ||
                  error_set(error, "Stripe fails for one payment after another, so this stops"));
}

static void ask(void *round, size_t item, struct stripe_client *stripe)
{
    inquiry_ask(&((struct round *)round)->inquiries[item], stripe);
}

static bool keep_pace(void *round, struct error *error)
{
    return reach_stripe(((struct round *)round)->decider, error);
}

static bool begin_round(struct round *round, size_t number, struct error *error)
{
    struct decider *decider = round->decider;
    if (round->count == 0)
        return true;
    if (!reach_stripe(decider, error))
        return false;
    if (decider->instruction.verb == VERB_PAID)
        return true;
    if (!inquiries_begin(round->inquiries, round->count, error))
        return false;
    round->pool = (struct stripe_pool){round, round->count, ask, keep_pace, .number = number};
    stripe_pool_start(decider->stripe, &round->pool);
    return true;
}

/* Unless all is `ok` so far, it only abandons the round. */
static bool end_round(struct application *application, struct round *round, bool ok)
{
    struct decider *decider = application->decider;
    if (round->pool.count > 0)
        ok = stripe_pool_finish(decider->stripe, &round->pool, ok, &decider->error);
    ok = ok && (round->count == 0 || conclude_round(application, round, &decider->error));
    for (size_t i = 0; i < round->count; i++)
        inquiry_free(&round->inquiries[i]);
    selection_page_free(&round->page);
    round->page = (struct selection_page){0};
    round->count = round->pool.count = 0;
    return ok;
}

/* The next to begin is also the oldest. */
static struct round *next_round(struct application *application)
{
    bool overlaps =
        application->may_ask && !goes_one_by_one(application->decider->instruction.verb);
    return &application->rounds[application->rounds_begun++ % (overlaps ? STRIPE_POOLS_MAX : 1)];
}

static bool cancel_unseen(struct decider *decider, const char *id, bool *added, struct error *error)
{
    if (!log_once(decider, error) ||
        !selection_cancel_unseen(decider->db, id, &decider->decision, added, error))
        return false;
    decider->unseen_canceled += *added;
    if (*added)
        decider->listener->canceled_unseen(id);
    return true;
}

/* Polls raise the version of a payment that waits for its customer, so there only another attempt
 * counts. */
static bool has_moved_since(const struct previewed *shown, const struct stored_payment *payment)
{
    return shown->waited_in > 0 ? payment->attempt != shown->waited_in
                                : payment->version != shown->version;
}

static bool apply_to_payment(struct application *application, struct round *round,
                             const struct stored_payment *payment, bool has_moved,
                             struct error *error)
{
    struct decider *decider = application->decider;
    enum verb verb = decider->instruction.verb;
    struct change change;
    struct error objection;
    if (decision_is_met(verb, payment))
        return true;
    bool is_allowed =
        decision_rule(&decider->instruction, payment, &decider->facts, &change, &objection);
    bool asks = decision_asks_stripe(verb, payment);
    bool added = false;
    if (!is_allowed && (!has_moved || verb == VERB_CLOSE))
        decider->listener->refused(decider, payment->id, OBJECTION_FINAL, objection.message);
    else if ((has_moved && !(is_allowed && decision_scope(verb)->any_version)) ||
             (asks && !application->may_ask))
        application->missed++;
    else if (asks)
        round->inquiries[round->count++] =
            (struct inquiry){decider, .past.payment = payment, .change = change};
    else if (payment->version == 0 && !cancel_unseen(decider, payment->id, &added, error))
        return false;
    else if (!added)
        selection_add_change(application->changes, payment, &change);
    return true;
}

/* The facts and the rows are read afresh, since a question or Stripe may have taken long. */
static bool apply_to_ids(struct application *application, const struct buffer *ids)
{
    struct decider *decider = application->decider;
    struct error *error = &decider->error;
    struct round *round = next_round(application);
    const struct selection_page *page = &round->page;
    round->decider = decider;
    bool ok =
        end_round(application, round, true) && facts_read(decider->db, &decider->facts, error) &&
        selection_read(decider->db, ids, decider->selection.id_count > 0, &round->page, error);
    for (size_t i = 0; ok && i < page->count; i++)
        ok = apply_to_payment(application, round, &page->payments[i],
                              has_moved_since(&application->shown[i], &page->payments[i]), error);
    return ok && make_changes(decider, application->changes, &application->missed, error) &&
           begin_round(round, (size_t)(round - application->rounds), error);
}

static bool apply_to_page(struct application *application, struct scratch *file, uint64_t *position,
                          size_t rows)
{
    struct decider *decider = application->decider;
    struct buffer record = {0};
    struct buffer ids = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < rows && *position < scratch_end(file); i++) {
        ok = scratch_read(file, position, &record, &decider->error);
        if (ok) {
            memcpy(&application->shown[i], record.data, sizeof(struct previewed));
            db_array_add(&ids, record.data + sizeof(struct previewed));
        }
    }
    ok = ok && apply_to_ids(application, &ids);
    buffer_free(&record);
    buffer_free(&ids);
    return ok;
}

static bool apply_to_file(struct application *application, struct scratch *file, size_t page_rows)
{
    bool ok = true;
    for (uint64_t position = 0; ok && position < scratch_end(file);) {
        progress_part((double)position / (double)scratch_end(file), "Deciding");
        ok = apply_to_page(application, file, &position, page_rows);
    }
    for (size_t i = 0; i < STRIPE_POOLS_MAX; i++)
        ok = end_round(application, next_round(application), ok);
    return ok;
}

static bool ask_and_apply(struct application *application)
{
    struct decider *decider = application->decider;
    size_t page_rows = goes_one_by_one(decider->instruction.verb) ? 1 : STRIPE_POOL_MAX;
    application->may_ask = true;
    bool ok = apply_to_file(application, &decider->to_ask, page_rows);
    for (int tries = 1; ok && scratch_end(&application->again) > 0; tries++) {
        struct scratch file = application->again;
        application->again = (struct scratch){0};
        ok = tries < CLOSE_ROUNDS
                 ? apply_to_file(application, &file, page_rows)
                 : error_set(&decider->error,
                             "new attempts keep starting meanwhile; run this again");
        scratch_free(&file);
    }
    return ok;
}

/* The cancellation or refund of a run has more steps, which Stripe's trouble must not stop. */
static bool apply_with_stripe(struct application *application)
{
    struct decider *decider = application->decider;
    if (ask_and_apply(application))
        return true;
    if (decider->instruction.verb != VERB_CANCEL)
        return false;
    decider->listener->refused(decider, "what waits for its customer can still be paid",
                               OBJECTION_PASSING, decider->error.message);
    return true;
}

bool decide_apply(struct decider *decider)
{
    enum verb verb = decider->instruction.verb;
    struct application application = {.decider = decider, .changes = json_array()};
    bool ok =
        apply_to_file(&application, &decider->plain, PAGE_ROWS) && apply_with_stripe(&application);
    rate_share_leave(&decider->share);
    json_decref(application.changes);
    scratch_free(&application.again);
    /* `pause --run` misses nothing: a worker that took one of the payments meanwhile holds it
     * itself. */
    if (application.missed > 0 && verb != VERB_PAUSE_RUN)
        decider->listener->refused(
            decider,
            decider->selection.id_count == 1 ? decider->selection.ids[0]
                                             : output_count_of(application.missed, "payment").text,
            OBJECTION_PASSING, "changed meanwhile, so passed over; look again");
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
