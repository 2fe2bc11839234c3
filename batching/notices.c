#include "batching/notices.h"

#include <inttypes.h>
#include <stdio.h>

void notice(const struct pipeline_effects *effects, enum notice level, const char *event,
            const char *format, ...)
{
    char message[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    effects->notify(effects->context, level, event, message);
}

void notice_outage(const struct pipeline_effects *effects, const struct stripe_reply *reply)
{
    if (stripe_refuses_key(reply))
        notice(effects, NOTICE_ERROR, "stripe_key_refused",
               "Stripe refuses the key (HTTP %d), so charging stops and no payment fails; "
               "restore its permissions, or restart with a good key",
               reply->status);
    else if (stripe_forbids_charges(reply))
        notice(effects, NOTICE_ERROR, "stripe_account_disabled",
               "Stripe does not let the account charge, so charging stops and no payment fails; "
               "see Stripe's dashboard. Charging goes on by itself once that is cured");
    else if (reply->delivery == DELIVERY_ANSWERED)
        notice(effects, NOTICE_ERROR, "stripe_down",
               "Stripe keeps failing (HTTP %d); charging stops, and goes on by itself when Stripe "
               "is back",
               reply->status);
    else
        notice(effects, NOTICE_ERROR, "stripe_down",
               "Stripe does not answer (%s); charging stops, and goes on by itself when Stripe is "
               "back",
               reply->failure ? reply->failure : "no reply");
}

void notice_dead_letter(const struct pipeline_effects *effects, const struct entry *entry)
{
    notice(effects, NOTICE_WARN, "dead_letter", "%s [%" PRId32 "] at offset %" PRId64 ": %s",
           entry->topic, entry->partition, entry->offset, entry->refusal->reason);
}

void notice_unknown(const struct pipeline_effects *effects, const struct payment *payment)
{
    notice(effects, NOTICE_WARN, "payment_unknown",
           "%s may or may not be paid (%s); workers go on asking Stripe",
           id_label(payment->command->id).text, payment->reason ? payment->reason : "no answer");
}

void notice_mismatch(const struct pipeline_effects *effects, const struct payment *payment)
{
    notice(effects, NOTICE_ERROR, "mismatch",
           "Stripe has %s for %s, against what the ledger says; see `chargeonce show`",
           payment->mismatch_id, id_label(payment->command->id).text);
}
