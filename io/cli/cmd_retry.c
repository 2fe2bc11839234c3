#include "io/cli/inquiry.h"

struct options {
    struct decide_options decide;
    const char *payment_method;
};

struct retry {
    struct decider *decider;
    struct stripe_client *client;
};

/* $2 is --payment-method. Gives what stands against a retry in the ledger alone, or NULL. */
static const char objection_sql[] =
    "SELECT CASE"
    " WHEN idempotency_key IS NULL"
    "  THEN CASE WHEN EXISTS (SELECT FROM chargeonce.history"
    "                         WHERE payment_id = p.id AND reason = 'imported')"
    "   THEN 'it was imported' ELSE 'it was rebuilt from Stripe' END"
    "   || ', so its payment method is not known; publish its command again, which charges"
    " nothing, and retry once a worker has read it'"
    " WHEN EXISTS (SELECT FROM chargeonce.run_pauses r WHERE r.run_id = p.run_id AND canceled)"
    "  THEN 'its run is canceled'"
    " WHEN EXISTS (SELECT FROM chargeonce.mismatches WHERE payment_id = id AND closed_at IS NULL)"
    "  THEN 'it has an open mismatch; settle that with `resolve` first'"
    " WHEN strpos(detail, 'do_not_try_again') > 0 AND payment_method = coalesce($2, payment_method)"
    "  THEN 'the bank forbids another try of this card; name a new one with --payment-method'"
    " END FROM chargeonce.payments p WHERE id = $1";

static enum check guard(void *context, const struct selected *payment, struct error *error)
{
    struct retry *retry = context;
    const struct options *options = retry->decider->call->options;
    enum check ruling = inquiry_object(retry->decider, objection_sql,
                                       DB_PARAMS(payment->id, options->payment_method), error);
    if (ruling != CHECK_PASSED)
        return ruling;
    return inquiry_rule_out_money(retry->decider, retry->client, payment, error);
}

static bool retry_payments(struct decider *decider)
{
    const struct options *options = decider->call->options;
    struct retry retry = {.decider = decider};
    const struct verb verb = {
        .name = "retry",
        .done = "Queued a new attempt of",
        .rule = "only a declined or rejected payment can be retried",
        .change = {STATE_BIT(STATE_DECLINED) | STATE_BIT(STATE_REJECTED),
                   .set = CHANGE_REQUEUE
                   ", attempt = attempt + 1, request = NULL, stripe_id = NULL, request_id = NULL,"
                   " key_sent_at = NULL, released_at = NULL,"
                   " payment_method = CASE WHEN given.value IS NULL THEN payment_method"
                   " ELSE nullif(given.value, 'default') END",
                   .value = options->payment_method},
        .guard = guard,
        .context = &retry,
    };
    return inquiry_decide(decider, &verb, &retry.client);
}

static enum exit_status run(const struct cli_call *call)
{
    const struct options *options = call->options;
    if (options->payment_method && !text_equal(options->payment_method, "default") &&
        call->argument_count != 1)
        return cli_misuse("a payment method belongs to one customer, so name one payment; "
                          "for many, use --payment-method default");
    return decide_run(call, "retry", true, retry_payments);
}

const struct cli_command cmd_retry = {
    .name = "retry",
    .group = CLI_DECIDE,
    .usage = "[ID...]",
    .summary = "Try declined or rejected payments again, as a new attempt.",
    .description = "Each payment's earlier attempts are looked up at Stripe first, and it is "
                   "refused if one of them moved money. A worker then sends it with a new key.",
    .options =
        (const struct setting[]){
            {"payment-method", SETTING_TEXT, offsetof(struct options, payment_method), "ID",
             .help = "Charge this method instead; `default` is the customer's present default."},
            DECIDE_OPTIONS_OF_MANY,
            {0},
        },
    .options_size = sizeof(struct options),
    .arguments_max = SIZE_MAX,
    .run = run,
};
