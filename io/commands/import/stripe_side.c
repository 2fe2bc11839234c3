/* What both kinds of import do at Stripe: reaching it, and booking the imported payments' earlier
 * refunds and disputes. */
#include "io/account/account.h"
#include "io/account/past.h"
#include "io/commands/import/import.h"
#include "io/commands/import/import.sql.h"
#include "io/ledger/ledger.h"
#include "io/ledger/policy.h"
#include "io/sys/log.h"
#include "io/worker/jobs/indexes.h"

/* An import of tables binds the ledger to no account, as its key may be there only by chance. */
static bool work_beside_workers(struct import *import, PGconn *db, import_work *work,
                                struct error *error)
{
    struct policy in_force;
    if (!policy_read_in_force(db, import->settings, &in_force, error))
        return false;
    struct charges *charges = &import->charges;
    bool binds = !import->dry_run && charges->metadata_key;
    if (!charges->stripe)
        charges->stripe =
            (binds ? account_connect : account_connect_to_look)(db, import->settings, error);
    struct rate_share share = {db, charges->stripe, .rate = in_force.stripe_rate,
                               .endpoint_rate = in_force.endpoint_rate};
    charges->share = &share;
    bool ok = charges->stripe && work(import, db, error);
    charges->share = NULL;
    return ok;
}

/* There may be no ledger yet, and a dry run makes none. */
static bool work_for_dry_run(struct import *import, PGconn *db, import_work *work,
                             struct error *error)
{
    int version = 0;
    if (!ledger_read_version(db, &version, error))
        return false;
    if (version > 0)
        return ledger_check(db, import->settings, error) &&
               work_beside_workers(import, db, work, error);
    if (!import->charges.stripe)
        import->charges.stripe = stripe_client_create(import->settings, error);
    return import->charges.stripe && work(import, db, error);
}

bool import_at_stripe(struct import *import, import_work *work, struct error *error)
{
    const struct settings *settings = import->settings;
    PGconn *db =
        import->dry_run ? db_connect(settings->database, error) : ledger_open(settings, error);
    bool ok =
        db && (import->dry_run ? work_for_dry_run : work_beside_workers)(import, db, work, error);
    PQfinish(db);
    return ok;
}

static void note_reversal(void *rows, const struct reversal *reversal)
{
    COPY_FILE_ADD(rows, db_flag(reversal->is_dispute), db_number(reversal->amount).text,
                  reversal->status, reversal->id, reversal->intent_id, reversal->charge_id);
}

/* Another account's lists have none of the payments' refunds, which would pass for their having
 * none. REPLY_MISSING tells of such a key. One id may be wrong, so a few are tried. */
static enum reply_kind see_imported(struct stripe_client *stripe, PGconn *db, struct error *error)
{
    PGresult *ids = db_query(db, SQL(import_ids_to_see), error);
    if (!ids)
        return REPLY_UNCLEAR;
    enum reply_kind reply = PQntuples(ids) > 0 ? REPLY_MISSING : REPLY_OK;
    struct stripe_payment unused;
    for (int row = 0; reply == REPLY_MISSING && row < PQntuples(ids); row++)
        reply = stripe_client_read(stripe, PQgetvalue(ids, row, 0), &unused, error);
    if (reply == REPLY_MISSING)
        error_format(error, "the key may be another account's: it does not see the payment %s",
                     PQgetvalue(ids, 0, 0));
    PQclear(ids);
    return reply;
}

/* A reversal is younger than its payment, so those since --since are all that the imported payments
 * have. A gap that was open before may be of older ones. */
static bool list_past(struct import *import, PGconn *db, struct error *error)
{
    const struct charges *charges = &import->charges;
    const struct booking_gap *gap = &import->totals.gap;
    enum reply_kind seen = import->dry_run || charges->metadata_key
                               ? REPLY_OK
                               : see_imported(charges->stripe, db, error);
    if (seen != REPLY_OK) {
        import->has_past_failed = seen != REPLY_MISSING && seen != REPLY_FORBIDDEN;
        return false;
    }
    struct past past = {charges->stripe, charges->share, charges->from_s,
                        .captures = &import->captures, .lists_captures = !charges->metadata_key};
    bool ok = import->dry_run
                  ? past_visit(&past, note_reversal, &import->reversals, error)
                  : stripe_ids_sort_all(db, error) && past_book(&past, db, error) &&
                        ((gap->was_open && past.from_s > 0) || booking_close_gap(db, gap, error));
    import->totals.refunds = past.booked.refunds;
    import->totals.disputes = past.booked.disputes;
    import->has_past_failed = !ok && !past.is_forbidden;
    return ok;
}

static void read_past(struct import *import)
{
    struct stripe_access access;
    import->lacks_past = true;
    if (!stripe_access_load(&access, import->settings, &import->past_error))
        return;
    stripe_access_free(&access);
    import->has_past_failed = true;
    import->lacks_past = !import_at_stripe(import, list_past, &import->past_error);
}

struct import_merge *import_begin(struct import *import, struct error *error)
{
    /* A dry run lists first, so that its transaction is short. */
    if (import->dry_run && !copy_file_open(&import->reversals, error))
        return NULL;
    if (import->dry_run && !text_equal(import->table_name, "processed_events"))
        read_past(import);
    return import_merge_begin(import->settings, import->dry_run, error);
}

bool import_finish(struct import *import, struct import_merge *merge, struct error *error)
{
    if ((import->dry_run && !copy_file_load(&import->reversals, import_merge_connection(merge),
                                            sql_import_copy_reversals, error)) ||
        !import_merge_finish(merge, import->source_name.data, import->reason, &import->totals,
                             error))
        return false;
    if (import->totals.with_stripe_id == 0)
        import->lacks_past = import->has_past_failed = false;
    else if (!import->dry_run)
        read_past(import);
    if (import->lacks_past)
        log_line(LEVEL_WARN, "import_unbooked",
                 "earlier refunds and disputes may be missing (%s); `chargeonce reconcile "
                 "--record` books them",
                 import->past_error.message);
    return true;
}

void import_free(struct import *import)
{
    buffer_free(&import->source_name);
    stripe_client_destroy(import->charges.stripe);
    captures_free(&import->captures);
    copy_file_close(&import->reversals);
}
