/* What the answer to a charge means for its payment. Doubt is sticky: once a send may have run
 * unseen, only an answer that Stripe executed or a look-up ends it. */
#include "batching/parts.h"

static void note_answer(struct slot *slot, const struct answer *answer,
                        const struct stripe_reply *reply)
{
    slot_set(&slot->entry.reason, answer->reason);
    slot_set(&slot->entry.detail, answer->detail);
    slot_set(&slot->entry.request_id, reply->request_id);
}

static void note_health(struct pipeline *pipeline, struct slot *slot, enum reply_kind verdict,
                        const struct stripe_reply *reply)
{
    if (verdict == REPLY_OK || verdict == REPLY_INVALID || verdict == REPLY_KEY_TAKEN) {
        if (breaker_note_charge(&pipeline->breaker))
            pipeline_notify(pipeline, NOTICE_INFO, "stripe_back", "Stripe charges again");
        return;
    }
    /* A payment that was in doubt before may fail for a cause of its own, again and again. */
    if (verdict == REPLY_FORBIDDEN || (verdict == REPLY_UNSENT && !slot->stopped) ||
        (verdict == REPLY_UNCLEAR && !slot->doubt))
        calls_note_failure(pipeline, slot, reply);
}

static void try_again(struct pipeline *pipeline, struct slot *slot)
{
    if (calls_retry(pipeline, slot))
        return;
    if (slot->doubt)
        resolver_search(pipeline, slot);
    else
        recording_park(pipeline, slot, true);
}

/* A refusal cannot speak for an earlier send, but one that persists makes resending pointless. Each
 * resend would also restart the settle time that `resolve` waits for. */
static void refused_in_doubt(struct pipeline *pipeline, struct slot *slot,
                             const struct answer *answer)
{
    if (calls_retry(pipeline, slot))
        return;
    slot_set(&slot->entry.detail, answer->detail);
    slot->entry.forbid_resend = true;
    resolver_search(pipeline, slot);
}

void answers_charge_done(struct pipeline *pipeline, struct slot *slot,
                         const struct stripe_reply *reply)
{
    struct answer answer;
    stripe_charge_judge(reply, &answer);
    calls_note_answer(pipeline, answer.kind == REPLY_THROTTLED);
    note_health(pipeline, slot, answer.kind, reply);
    /* An unknown row keeps the reason for its doubt. */
    if (!slot->doubt || answer.kind == REPLY_OK || answer.kind == REPLY_KEY_TAKEN)
        note_answer(slot, &answer, reply);
    if (reply->resent)
        slot->doubt = true;

    switch (answer.kind) {
    case REPLY_OK:
        slot_set(&slot->entry.stripe_id, answer.stripe_id);
        slot->has_word = true;
        recording_conclude(pipeline, slot, answer.state);
        break;
    case REPLY_INVALID:
        if (slot->doubt) {
            refused_in_doubt(pipeline, slot, &answer);
        } else {
            slot_set(&slot->entry.stripe_id, answer.stripe_id);
            recording_conclude(pipeline, slot, STATE_REJECTED);
        }
        break;
    case REPLY_MISSING:
    case REPLY_UNCLEAR:
    case REPLY_BUSY:
        slot->doubt = true;
        try_again(pipeline, slot);
        break;
    case REPLY_THROTTLED:
    case REPLY_FORBIDDEN:
    case REPLY_UNSENT:
        try_again(pipeline, slot);
        break;
    case REPLY_STUCK:
    case REPLY_KEY_TAKEN:
        slot->doubt = true;
        slot->entry.forbid_resend = true;
        resolver_search(pipeline, slot);
        break;
    }
}
