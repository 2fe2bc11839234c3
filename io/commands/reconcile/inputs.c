#include "io/commands/reconcile/inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/stripe/captures.h"
#include "core/stripe/match.h"
#include "io/account/rate_share.h"
#include "io/commands/reconcile/reconcile.sql.h"
#include "io/commands/report/mistyped.h"
#include "io/ledger/booking.h"
#include "io/ledger/copy_file.h"
#include "io/ledger/policy.h"
#include "io/ledger/rows.h"
#include "io/sys/clock.h"
#include "io/sys/log.h"
#include "io/sys/progress.h"

enum {
    PROGRESS_LOG_MS = 10000,
};

struct inputs {
    struct reconcile_scope scope;
    const char *ledger_name;
    struct rate_share share;
    struct booking booking; /* books nothing while its `booked` is NULL */
    int64_t from_s;
    int64_t began_ms;
    bool has_own_refunds;
    bool lacks_reversals; /* the key may not read one of their lists */
    struct captures captures;
    struct copy_file recorded;
    struct copy_file listed;
    struct copy_file intents;
    struct copy_file reversals;
};

/* One endpoint's listing, while it runs. */
struct walk {
    struct inputs *inputs;
    const char *name;
    enum stripe_api api;
    int64_t count;
    time_t oldest_s;
    int64_t logged_ms;
    bool stopped;
    struct error *error; /* why it stopped */
};

/* A row of the table `recorded`, as text. */
struct paid_row {
    const char *id;
    const char *stripe_id;
    const char *amount;
    const char *currency;
};

static bool note_recorded(void *recorded, const PGresult *row, struct error *error)
{
    (void)error;
    static const struct row_field fields[] = {ROW_FIELD(struct paid_row, id),
                                              ROW_FIELD(struct paid_row, stripe_id),
                                              ROW_FIELD(struct paid_row, amount),
                                              ROW_FIELD(struct paid_row, currency),
                                              {0}};
    struct paid_row paid = {0};
    row_read(row, 0, fields, &paid);
    COPY_FILE_ADD(recorded, paid.id, paid.stripe_id, paid.amount, paid.currency);
    return true;
}

static bool read_recorded(struct inputs *inputs, PGconn *db, bool only_adopted, struct error *error)
{
    return db_stream(db,
                     SQL(reconcile_paid, .run_id = inputs->scope.run_id,
                         .since_s = db_number(inputs->scope.since_s).text,
                         .only_adopted = db_flag(only_adopted)),
                     note_recorded, &inputs->recorded, error);
}

/* Where the listing starts; 0 is the account's beginning. */
static bool find_start(PGconn *db, struct reconcile_scope scope, int64_t *from_s,
                       struct error *error)
{
    *from_s = max_i64(scope.since_s - STRIPE_MATCH_MARGIN_S, 0);
    if (!scope.run_id)
        return true;
    PGresult *row = db_query(db, SQL(reconcile_run_start, .run_id = scope.run_id), error);
    bool ok = row && (db_text(row, 0, 0) ||
                      (mistyped_check(db, KNOWN_RUN, scope.run_id, error) == CHECK_PASSED &&
                       error_set(error, "the ledger has no payment of run \"%s\"", scope.run_id)));
    if (ok)
        *from_s = db_integer(row, 0, 0) - STRIPE_MATCH_MARGIN_S;
    PQclear(row);
    return ok;
}

static void note_listed(void *context, const struct stripe_payment *payment)
{
    struct walk *walk = context;
    struct inputs *inputs = walk->inputs;
    walk->count++;
    walk->oldest_s = payment->created_s;
    booking_add_payment(&inputs->booking, payment);
    captures_note(&inputs->captures, payment);
    if (walk->api == STRIPE_CHARGES && payment->payment_intent[0]) {
        COPY_FILE_ADD(&inputs->intents, payment->id, payment->payment_intent);
        return;
    }
    bool ours = stripe_is_ours(payment, inputs->ledger_name);
    struct db_number attempt = db_number(max_i64(payment->attempt, 1));
    COPY_FILE_ADD(&inputs->listed, db_number(payment->amount).text,
                  db_number(payment->created_s).text, state_name(payment->state),
                  ours ? attempt.text : NULL, ours ? payment->payment_id : NULL, payment->id,
                  stripe_api_name(walk->api), payment->customer_id, payment->currency,
                  payment->reason, ours ? NULL : payment->ledger_name,
                  ours ? payment->method : NULL, payment->advice);
}

static void note_reversal(void *context, const struct reversal *reversal)
{
    struct walk *walk = context;
    struct reversal_meaning meaning = reversal_judge(reversal);
    walk->count++;
    walk->oldest_s = reversal->created_s;
    const char *paid_id = reversal->intent_id[0] ? reversal->intent_id : reversal->charge_id;
    if (captures_take_let_go(&walk->inputs->captures, reversal))
        return;
    bool ours = !reversal->is_dispute && reversal->refund_id[0] && reversal->payment_id[0] &&
                text_equal(reversal->ledger_name, walk->inputs->ledger_name);
    walk->inputs->has_own_refunds |= ours;
    booking_add_reversal(&walk->inputs->booking, reversal);
    COPY_FILE_ADD(&walk->inputs->reversals, db_number(reversal->amount).text,
                  db_flag(meaning.takes_money), reversal->id, paid_id, meaning.kind,
                  reversal->status, db_number(reversal->created_s).text, reversal->currency,
                  reversal->reason, ours ? reversal->payment_id : NULL,
                  ours ? reversal->refund_id : NULL);
}

/* A payment that the listing books as paid was not yet paid when the ledger was read, so it is
 * added to the paid rows now. */
static void note_booked(void *context, const struct stripe_payment *payment)
{
    struct inputs *inputs = context;
    if (payment->created_s >= inputs->scope.since_s)
        COPY_FILE_ADD(&inputs->recorded, payment->payment_id, payment->id,
                      db_number(payment->amount).text, payment->currency);
}

static void show_progress(struct walk *walk)
{
    char reached[32] = "";
    struct tm time;
    if (gmtime_r(&walk->oldest_s, &time))
        strftime(reached, sizeof reached, "%Y-%m-%d %H:%M", &time);
    char *line =
        must_format("listed %" PRId64 " %s, back to %s UTC", walk->count, walk->name, reached);
    progress_show(line);
    if (!progress_is_shown() && clock_steady_ms() - walk->logged_ms >= PROGRESS_LOG_MS) {
        log_line(LEVEL_INFO, "reconcile_progress", "%s", line);
        walk->logged_ms = clock_steady_ms();
    }
    free(line);
}

static bool end_page(void *context)
{
    struct walk *walk = context;
    struct booking *booking = &walk->inputs->booking;
    show_progress(walk);
    walk->stopped = (booking->booked && !booking_commit(booking, walk->error)) ||
                    !rate_share_renew(&walk->inputs->share, walk->error);
    booking_begin(booking);
    return !walk->stopped;
}

static bool is_unused(PGconn *db, const char *endpoint)
{
    struct error ignored;
    bool used = true;
    return db_read_exists(db, SQL(reconcile_endpoint_used, .endpoint = endpoint), &used,
                          &ignored) &&
           !used;
}

/* Reads one of Stripe's lists. Unless it is required, it is skipped with a warning when the key may
 * not read it and the ledger has sent nothing there. */
static bool list(struct inputs *inputs, struct stripe_listing listing, bool required,
                 struct error *error)
{
    const char *name = listing.collection ? listing.collection : stripe_api_name(listing.api);
    struct walk walk = {.inputs = inputs,
                        .name = name,
                        .api = listing.api,
                        .logged_ms = clock_steady_ms(),
                        .error = error};
    struct stripe_page page = {.visit = note_listed,
                               .visit_reversal = listing.collection ? note_reversal : NULL,
                               .context = &walk};
    listing.created_from_s = inputs->from_s;
    booking_begin(&inputs->booking);
    bool ok = rate_share_renew(&inputs->share, error) &&
              stripe_client_list(inputs->share.stripe, listing, &page, end_page, error) &&
              !walk.stopped;
    progress_show(NULL);
    inputs->lacks_reversals |= !ok && listing.collection;
    if (ok)
        log_line(LEVEL_DEBUG, "reconcile_progress", "%s listed: %" PRId64, name, walk.count);
    else if (!required && walk.count == 0 && page.is_forbidden && is_unused(inputs->share.db, name))
        log_line(LEVEL_WARN, "endpoint_skipped", "the key may not list %s, so %s are left out",
                 name, listing.collection ? "they" : "payments made there");
    else
        return error_set(error, "the listing of %s failed after %" PRId64 " %s: %s", name,
                         walk.count, listing.collection ? name : "payments", error->message);
    return true;
}

/* Lists both endpoints, because a ledger that lost rows cannot say which ones it used. */
static bool read_listed(struct inputs *inputs, enum stripe_api used, struct error *error)
{
    static const enum stripe_api apis[] = {STRIPE_PAYMENT_INTENTS, STRIPE_CHARGES};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(apis); i++)
        ok = list(inputs, (struct stripe_listing){.api = apis[i]}, apis[i] == used, error);
    rate_share_leave(&inputs->share);
    return ok;
}

struct inputs *inputs_read(PGconn *db, struct stripe_client *stripe,
                           const struct settings *settings, struct reconcile_scope scope,
                           struct booked *booked, struct error *error)
{
    struct policy in_force;
    if (!policy_read_in_force(db, settings, &in_force, error))
        return NULL;
    struct inputs *inputs = must_alloc(1, sizeof *inputs);
    *inputs = (struct inputs){
        .scope = scope,
        .ledger_name = settings->ledger_name,
        .share = {db, stripe, .rate = in_force.stripe_rate,
                  .endpoint_rate = in_force.endpoint_rate},
        .booking = {db, settings->ledger_name, booked, .paid = note_booked, .context = inputs},
        .began_ms = clock_steady_ms(),
    };
    if (copy_file_open(&inputs->recorded, error) && copy_file_open(&inputs->listed, error) &&
        copy_file_open(&inputs->intents, error) && copy_file_open(&inputs->reversals, error) &&
        read_recorded(inputs, db, false, error) && find_start(db, scope, &inputs->from_s, error) &&
        read_listed(inputs, settings->stripe_api, error))
        return inputs;
    inputs_destroy(inputs);
    return NULL;
}

bool inputs_read_reversals(struct inputs *inputs, struct booked *booked, struct error *error)
{
    bool required = inputs->booking.booked != NULL;
    inputs->booking.booked = booked;
    bool ok = list(inputs, (struct stripe_listing){.collection = "refunds"}, required, error) &&
              list(inputs, (struct stripe_listing){.collection = "disputes"}, required, error);
    rate_share_leave(&inputs->share);
    return ok;
}

bool inputs_lack_reversals(const struct inputs *inputs)
{
    return inputs->lacks_reversals;
}

bool inputs_have_own_refunds(const struct inputs *inputs)
{
    return inputs->has_own_refunds;
}

void inputs_destroy(struct inputs *inputs)
{
    if (!inputs)
        return;
    copy_file_close(&inputs->recorded);
    copy_file_close(&inputs->listed);
    copy_file_close(&inputs->intents);
    copy_file_close(&inputs->reversals);
    booking_free(&inputs->booking);
    captures_free(&inputs->captures);
    free(inputs);
}

bool inputs_add_adopted(struct inputs *inputs, PGconn *db, struct error *error)
{
    return read_recorded(inputs, db, true, error);
}

bool inputs_load(struct inputs *inputs, PGconn *db, struct error *error)
{
    return db_script(db, sql_reconcile_begin, error) &&
           db_run(db,
                  SQL(reconcile_set_scope, .run_id = inputs->scope.run_id,
                      .since_s = db_number(inputs->scope.since_s).text,
                      .close_within_s = db_number(inputs->scope.close_within_ms / 1000).text,
                      .elapsed_ms = db_number(clock_steady_ms() - inputs->began_ms).text),
                  error) &&
           copy_file_load(&inputs->recorded, db, sql_reconcile_copy_recorded, error) &&
           copy_file_load(&inputs->listed, db, sql_reconcile_copy_listed, error) &&
           copy_file_load(&inputs->intents, db, sql_reconcile_copy_intents, error) &&
           copy_file_load(&inputs->reversals, db, sql_reconcile_copy_reversals, error) &&
           db_script(db, sql_reconcile_analyze, error);
}
