#include "batching/exchange.h"

#include <stdlib.h>

#include "core/stripe/kind.h"
#include "core/stripe/match.h"
#include "core/stripe/pager.h"

/* A look-up between its pages. */
struct look_up {
    struct stripe_pager pager;
    struct stripe_match match;
};

static struct look_up *start_look_up(const struct payment *payment, const char *ledger_name)
{
    struct look_up *look_up = must_alloc(1, sizeof *look_up);
    look_up->pager.listing =
        payment->kind->look_up(payment->kind->api, payment->command, payment->first_sent_unix_ms);
    look_up->match.ledger_name = ledger_name;
    look_up->match.payment_id = payment->command->id;
    look_up->match.attempt = payment->attempt;
    return look_up;
}

static char *read_path(struct slot *slot, const char *ledger_name)
{
    const struct payment *payment = &slot->entry.payment;
    if (payment->call == CALL_CUSTOMER)
        return stripe_customer_path(payment->command->customer_id);
    if (payment->call == CALL_POLL)
        return stripe_payment_path(payment->kind->api, payment->stripe_id);
    if (!slot->look_up)
        slot->look_up = start_look_up(payment, ledger_name);
    return stripe_pager_path(&slot->look_up->pager);
}

void exchange_request(struct slot *slot, const struct pipeline_config *config)
{
    const struct payment *payment = &slot->entry.payment;
    free(slot->call_text);
    if (payment->call == CALL_CHARGE) {
        char key[KEY_SIZE];
        key_for_attempt(payment->key, payment->attempt, key);
        slot->call_text = must_copy(key);
        slot->call = (struct call){payment->kind->path, payment->request, slot->call_text,
                                   payment->api_version};
    } else {
        slot->call_text = read_path(slot, config->ledger_name);
        slot->call = (struct call){.path = slot->call_text, .api_version = STRIPE_API_VERSION};
    }
}

static void read_payment(const struct stripe_reply *reply, struct answer *answer,
                         struct error *error)
{
    struct stripe_payment payment;
    answer->kind = stripe_payment_read(reply, &payment, error);
    if (answer->kind == REPLY_OK)
        stripe_payment_tell(&payment, answer);
}

static void read_page(struct look_up *look_up, const struct stripe_reply *reply,
                      struct answer *answer, struct error *error)
{
    struct stripe_match match = look_up->match;
    struct stripe_page page = {.visit = stripe_match_visit, .context = &match};
    answer->kind = stripe_pager_read(&look_up->pager, reply, &page, error);
    if (answer->kind != REPLY_OK)
        return;
    look_up->match = match;
    answer->has_more = page.has_more;
    answer->others_amount = match.others_amount;
    if (match.found && !page.has_more)
        stripe_match_tell(&match, answer);
}

void exchange_answer(struct slot *slot, const struct pipeline_config *config,
                     const struct stripe_reply *reply, struct answer *answer, struct error *error)
{
    enum call_kind call = slot->entry.payment.call;
    if (call == CALL_CHARGE) {
        slot->entry.payment.kind->judge(reply, answer);
        return;
    }
    *answer = (struct answer){.state = STATE_UNKNOWN};
    if (call == CALL_CUSTOMER)
        answer->kind = stripe_customer_read(reply, config->api, answer->method, error);
    else if (call == CALL_POLL)
        read_payment(reply, answer, error);
    else
        read_page(slot->look_up, reply, answer, error);
}
