#include "io/cli/inquiry.h"

#include "generated/sql.h"
#include "io/cli/confirm.h"
#include "io/ledger/ledger.h"

struct stripe_client *inquiry_connect(struct decider *decider)
{
    struct error *error = &decider->error;
    struct stripe_client *client = stripe_client_create(decider->call->settings, error);
    struct stripe_identity identity;
    if (!client)
        return NULL;
    if (stripe_client_identify(client, &identity, error) == REPLY_OK &&
        ledger_bind(decider->db, identity.account[0] ? identity.account : NULL, identity.live,
                    error))
        return client;
    stripe_client_destroy(client);
    return NULL;
}

bool inquiry_decide(struct decider *decider, const struct verb *verb, struct stripe_client **client)
{
    if (!decide_select(decider, verb) || !decide_ask(decider, verb))
        return false;
    if (decider->selection.count == 0)
        return decide_apply(decider, verb);
    *client = inquiry_connect(decider);
    if (!*client)
        return false;
    bool ok = decide_apply(decider, verb);
    stripe_client_destroy(*client);
    return ok;
}

enum check inquiry_object(struct decider *decider, const char *sql, struct db_params params,
                          struct error *error)
{
    PGresult *result = db_query(decider->db, sql, params, error);
    if (!result)
        return CHECK_FAILED;
    const char *objection = PQntuples(result) > 0 ? db_text(result, 0, 0) : NULL;
    if (objection)
        error_format(error, "%s", objection);
    PQclear(result);
    return objection ? CHECK_REFUSED : CHECK_PASSED;
}

static enum check refuse_for_money(PGconn *db, const struct selected *payment,
                                   const struct stripe_match *match, struct error *error)
{
    if (match->state == STATE_PROCESSING) {
        error_format(error, "Stripe is still processing %s for it", match->stripe_id);
        return CHECK_REFUSED;
    }
    if (!state_is_open(payment->state) &&
        !db_run(db,
                "INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)"
                " VALUES ($1, $2, 'succeeded at Stripe, but ' || $3 || ' in the ledger')"
                " ON CONFLICT DO NOTHING",
                DB_PARAMS(payment->id, match->stripe_id, state_name(payment->state)), error))
        return CHECK_FAILED;
    error_format(error, "Stripe has charged it; record that with `resolve --paid %s`",
                 match->stripe_id);
    return CHECK_REFUSED;
}

struct findings {
    const struct selected *payment;
    struct stripe_match match;
    /* Successes of the same amount that carry no ledger's mark, as array parameters: each one's id,
     * and its PaymentIntent's if it has one. */
    struct buffer lookalikes;
    struct buffer intents;
};

static void visit(void *context, const struct stripe_payment *found)
{
    struct findings *findings = context;
    stripe_match_visit(&findings->match, found);
    if (found->state == STATE_SUCCEEDED && !found->payment_id[0] &&
        found->amount == findings->payment->amount &&
        text_equal(found->currency, findings->payment->currency)) {
        db_array_add(&findings->lookalikes, found->id);
        db_array_add(&findings->intents,
                     found->payment_intent[0] ? found->payment_intent : found->id);
    }
}

/* An earlier system's charge cannot be matched, so only a person can tell, payment by payment. */
static enum check ask_about(const struct decider *decider, const char *id, const char *lookalikes,
                            struct error *error)
{
    output_line("Somebody else charged the customer of %s the same amount: %s.", id, lookalikes);
    if (decider->options->yes && decider->call->argument_count != 1) {
        error_format(error, "--yes answers for that charge only if this payment is named alone");
        return CHECK_REFUSED;
    }
    return cli_confirm(decider->options->yes, "Was that for something else?", error)
               ? CHECK_PASSED
               : CHECK_REFUSED;
}

static enum check judge_lookalikes(const struct decider *decider, const struct findings *findings,
                                   struct error *error)
{
    PGresult *row = db_query(decider->db, sql_inquiry_lookalikes,
                             DB_PARAMS(findings->lookalikes.data, findings->intents.data), error);
    if (!row)
        return CHECK_FAILED;
    const char *unexplained = db_text(row, 0, 0);
    enum check ruling =
        unexplained ? ask_about(decider, findings->payment->id, unexplained, error) : CHECK_PASSED;
    PQclear(row);
    return ruling;
}

static enum check look_up(struct decider *decider, struct stripe_client *client,
                          struct findings *findings, struct stripe_listing listing,
                          struct error *error)
{
    struct stripe_page page = {.visit = visit, .context = findings};
    if (!stripe_client_list(client, listing, &page, NULL, error)) {
        error_format(error, "cannot rule out a charge, as the look-up failed: %s", error->message);
        return CHECK_FAILED;
    }
    if (findings->match.found && findings->match.state != STATE_DECLINED)
        return refuse_for_money(decider->db, findings->payment, &findings->match, error);
    return CHECK_PASSED;
}

enum check inquiry_rule_out_money(struct decider *decider, struct stripe_client *client,
                                  const struct selected *payment, struct error *error)
{
    struct findings findings = {
        payment,
        .match = {.ledger_name = decider->call->settings->ledger_name, .payment_id = payment->id},
    };
    PGresult *used = db_query(decider->db, sql_inquiry_listings, DB_PARAMS(payment->id), error);
    enum check ruling = used ? CHECK_PASSED : CHECK_FAILED;
    for (int row = 0; ruling == CHECK_PASSED && row < PQntuples(used); row++) {
        struct stripe_listing listing = {
            .customer_id = db_text(used, row, 1),
            .created_from_s = max_i64(db_integer(used, row, 2) - STRIPE_MATCH_MARGIN_S, 0),
            .limit = 100,
        };
        if (stripe_api_parse(db_text(used, row, 0), &listing.api)) {
            ruling = look_up(decider, client, &findings, listing, error);
        } else {
            error_format(error, "it was sent to %s; upgrade chargeonce", db_text(used, row, 0));
            ruling = CHECK_FAILED;
        }
    }
    if (ruling == CHECK_PASSED && payment->state == STATE_UNKNOWN && findings.lookalikes.data)
        ruling = judge_lookalikes(decider, &findings, error);
    PQclear(used);
    buffer_free(&findings.lookalikes);
    buffer_free(&findings.intents);
    return ruling;
}
