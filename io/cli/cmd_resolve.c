#include <stdlib.h>
#include <string.h>

#include "io/cli/inquiry.h"

/* A worker lets no bytes leave later than this after a row's last_sent_at. */
enum {
    SEND_GRACE_MS = 30000
};

struct options {
    struct decide_options decide;
    const char *paid;
    bool not_paid;
    bool resend;
    const char *close_mismatch;
};

struct resolution {
    struct decider *decider;
    struct stripe_client *client;
};

#define ONLY_UNKNOWN "only an unknown payment can be resolved"

/* $2 is the quiet time in milliseconds, and $3 whether it is to be resent. */
static const char too_soon_sql[] =
    "SELECT CASE"
    " WHEN $3 AND request IS NULL"
    "  THEN 'the ledger lacks its request; use --not-paid, and then `retry`'"
    " WHEN wait > '0' THEN format('its last send may still charge; try again in %s s, when"
    " --settle-time and the send''s own time limit have passed', ceil(extract(epoch FROM wait)))"
    " END FROM chargeonce.payments,"
    " LATERAL (SELECT coalesce(last_sent_at, created_at) - now()"
    "  + $2::bigint * interval '1 millisecond' AS wait) w"
    " WHERE id = $1";

static enum check guard_unpaid(void *context, const struct selected *payment, struct error *error)
{
    struct resolution *resolution = context;
    const struct cli_call *call = resolution->decider->call;
    const struct options *options = call->options;
    int64_t quiet_ms =
        max_i64(call->settings->settle_time_ms, SEND_GRACE_MS + call->settings->stripe_timeout_ms);
    enum check ruling = inquiry_object(
        resolution->decider, too_soon_sql,
        DB_PARAMS(payment->id, db_number(quiet_ms).text, db_flag(options->resend)), error);
    if (ruling != CHECK_PASSED)
        return ruling;
    return inquiry_rule_out_money(resolution->decider, resolution->client, payment, error);
}

static bool resolve_unpaid(struct decider *decider)
{
    const struct options *options = decider->call->options;
    struct resolution resolution = {.decider = decider};
    struct verb verb = {
        .name = "declare not paid",
        .done = "Rejected",
        .rule = ONLY_UNKNOWN,
        .change = {STATE_BIT(STATE_UNKNOWN),
                   .set = "state = 'rejected', reason = 'not_paid', due_at = NULL,"
                          " detail = 'an operator declared it not paid'"},
        .objections = OBJECT_TO_MISMATCHES,
        .guard = guard_unpaid,
        .context = &resolution,
    };
    if (options->resend) {
        verb.name = "resend";
        verb.done = "Workers will resend";
        verb.objections = OBJECT_TO_MISMATCHES " UNION ALL " OBJECT_TO_CANCELED_RUNS;
        verb.change.set = "reason = 'resend', detail = NULL, key_sent_at = now(), due_at = now(),"
                          " checks = 0";
    }
    return inquiry_decide(decider, &verb, &resolution.client);
}

/* $2 to $4 are the terms of the object at Stripe, and $5 and $6 the ids that it goes by. */
static const char not_its_own_sql[] =
    "SELECT CASE"
    " WHEN (customer_id, amount, currency) IS DISTINCT FROM ($2::text, $3::bigint, $4::text)"
    "  THEN format('that payment is %s %s from %s, and this one %s %s from %s',"
    "              $3, $4, $2, amount, currency, customer_id)"
    " ELSE (SELECT 'that payment already pays for ' || other.id FROM chargeonce.payments other"
    "       WHERE other.stripe_id IN ($5, $6) AND other.id <> $1 LIMIT 1)"
    " END FROM chargeonce.payments WHERE id = $1";

struct proof {
    struct decider *decider;
    struct stripe_payment payment;
    char other_id[256]; /* of its PaymentIntent or Charge; may be empty */
};

static enum check guard_paid(void *context, const struct selected *payment, struct error *error)
{
    const struct proof *proof = context;
    const struct stripe_payment *found = &proof->payment;
    if (found->state != STATE_SUCCEEDED) {
        error_format(error, "%s has not succeeded; its status is %s", found->id, found->status);
        return CHECK_REFUSED;
    }
    if (found->payment_id[0] &&
        (!text_equal(found->payment_id, payment->id) ||
         !text_equal(found->ledger_name, proof->decider->call->settings->ledger_name))) {
        error_format(error, "%s pays for %s of the ledger \"%s\"", found->id, found->payment_id,
                     found->ledger_name);
        return CHECK_REFUSED;
    }
    return inquiry_object(proof->decider, not_its_own_sql,
                          DB_PARAMS(payment->id, found->customer_id, db_number(found->amount).text,
                                    found->currency, found->id, proof->other_id),
                          error);
}

static void note_charge(void *context, const struct stripe_payment *charge)
{
    struct proof *proof = context;
    if (charge->state == STATE_SUCCEEDED && text_equal(charge->payment_intent, proof->payment.id))
        text_copy(proof->other_id, sizeof proof->other_id, charge->id);
}

/* Only an imported row can name a PaymentIntent by its Charge. */
static bool find_charge(struct proof *proof, struct stripe_client *client)
{
    struct stripe_listing listing = {.api = STRIPE_CHARGES,
                                     .customer_id = proof->payment.customer_id,
                                     .created_from_s = proof->payment.created_s,
                                     .limit = 100};
    struct stripe_page page = {.visit = note_charge, .context = proof};
    int64_t imports = 0;
    return decide_count(proof->decider, "SELECT 1 FROM chargeonce.ledger WHERE has_imports",
                        DB_NO_PARAMS, &imports) &&
           (!imports || !listing.customer_id[0] ||
            stripe_client_list(client, listing, &page, NULL, &proof->decider->error));
}

static bool fetch(struct decider *decider, const char *stripe_id, struct proof *proof)
{
    struct stripe_client *client = inquiry_connect(decider);
    if (!client)
        return false;
    bool is_intent = strncmp(stripe_id, "pi_", 3) == 0;
    char *path =
        stripe_payment_path(is_intent ? STRIPE_PAYMENT_INTENTS : STRIPE_CHARGES, stripe_id);
    struct stripe_reply reply = stripe_client_get(client, path);
    bool ok = stripe_payment_read(&reply, &proof->payment, &decider->error) == REPLY_OK;
    text_copy(proof->other_id, sizeof proof->other_id, proof->payment.payment_intent);
    ok = (ok && (!is_intent || find_charge(proof, client))) ||
         error_set(&decider->error, "cannot read %s: %s", stripe_id, decider->error.message);
    free(path);
    stripe_client_destroy(client);
    return ok;
}

static bool has_mismatch(struct decider *decider, const char *stripe_id, int64_t *count)
{
    return decide_count(decider,
                        "SELECT count(*) FROM chargeonce.mismatches"
                        " WHERE payment_id = $1 AND stripe_id = $2 AND closed_at IS NULL",
                        DB_PARAMS(decider->call->arguments[0], stripe_id), count);
}

static const char close_mismatch_sql[] =
    "UPDATE chargeonce.mismatches SET closed_at = now()"
    " WHERE payment_id = $1 AND stripe_id = $2 AND closed_at IS NULL";

/* The lock keeps two operators from giving one object at Stripe to two payments. Repair mode lets
 * an end state give way to a mismatch that proves it wrong. */
static bool record_paid(struct decider *decider, const struct verb *verb)
{
    const struct options *options = decider->call->options;
    return db_script(decider->db,
                     "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL chargeonce.repair = 'on';"
                     "SELECT pg_advisory_xact_lock(hashtext('chargeonce.resolve'))",
                     &decider->error) &&
           decide_apply(decider, verb) &&
           (decider->decision.payments == 0 ||
            db_run(decider->db, close_mismatch_sql,
                   DB_PARAMS(decider->call->arguments[0], options->paid), &decider->error)) &&
           db_script(decider->db, "COMMIT", &decider->error);
}

static bool resolve_paid(struct decider *decider)
{
    const struct options *options = decider->call->options;
    struct proof proof = {.decider = decider};
    struct verb verb = {
        .name = "record as paid",
        .done = "Recorded the success of",
        .rule = ONLY_UNKNOWN,
        .change = {STATE_BIT(STATE_UNKNOWN),
                   .set = "state = 'succeeded', stripe_id = given.value, request = NULL,"
                          " reason = NULL, detail = NULL, due_at = NULL"},
        .guard = guard_paid,
        .context = &proof,
    };
    int64_t mismatches = 0;
    if (!has_mismatch(decider, options->paid, &mismatches))
        return false;
    if (mismatches) {
        verb.change.from |= STATES_UNSENT | STATE_BIT(STATE_DECLINED) | STATE_BIT(STATE_REJECTED) |
                            STATE_BIT(STATE_CANCELED);
        verb.rule = "this would be a second charge; refund it, and use --close-mismatch";
    }
    /* Stripe is asked first, so that the row is as fresh as can be when it is changed. */
    if (!fetch(decider, options->paid, &proof) || !decide_select(decider, &verb))
        return false;
    verb.change.value =
        proof.payment.payment_intent[0] ? proof.payment.payment_intent : proof.payment.id;
    decide_show(decider, &verb);
    return record_paid(decider, &verb);
}

static bool close_mismatch(struct decider *decider)
{
    const struct options *options = decider->call->options;
    const char *id = decider->call->arguments[0];
    int64_t mismatches = 0;
    if (!has_mismatch(decider, options->close_mismatch, &mismatches))
        return false;
    if (!mismatches) {
        decide_refuse(decider, id, "it has no open mismatch with that Stripe id");
        return true;
    }
    if (!decide_execute(decider, close_mismatch_sql, DB_PARAMS(id, options->close_mismatch)))
        return false;
    output_line("Closed the mismatch of %s with %s.", id, options->close_mismatch);
    return true;
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    const char *stripe_id = options->paid ? options->paid : options->close_mismatch;
    if (!!options->paid + options->not_paid + options->resend + !!options->close_mismatch != 1)
        return cli_misuse("give one of --paid STRIPE_ID, --not-paid, --resend and "
                          "--close-mismatch STRIPE_ID");
    if (!stripe_id)
        return decide_run(call, options->resend ? "resolve --resend" : "resolve --not-paid", true,
                          resolve_unpaid);
    if (call->argument_count != 1)
        return cli_misuse("%s belongs to one payment; name it by its id", stripe_id);
    char *action =
        must_format("resolve %s %s", options->paid ? "--paid" : "--close-mismatch", stripe_id);
    enum exit_status status =
        decide_run(call, action, true, options->paid ? resolve_paid : close_mismatch);
    free(action);
    return status;
}

const struct cli_command cmd_resolve = {
    .name = "resolve",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Settle unknown payments, or a mismatch.",
    .description = "Each answer is checked against Stripe. --not-paid and --resend are refused "
                   "within --settle-time of the last send, and when a look-up fails or finds "
                   "money.",
    .options =
        (const struct setting[]){
            {"paid", SETTING_TEXT, offsetof(struct options, paid), "STRIPE_ID",
             .help = "This PaymentIntent or Charge paid it. Also closes a mismatch that names it."},
            {"not-paid", SETTING_SWITCH, offsetof(struct options, not_paid),
             .help = "No money moved: it becomes rejected, and `retry` can try it again."},
            {"resend", SETTING_SWITCH, offsetof(struct options, resend),
             .help = "Send the same request with the same key, in a new key window."},
            {"close-mismatch", SETTING_TEXT, offsetof(struct options, close_mismatch), "STRIPE_ID",
             .help = "This charge was refunded or explained: close its mismatch."},
            DECIDE_OPTIONS_OF_MANY,
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
