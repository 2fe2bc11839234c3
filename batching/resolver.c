/* Open rows: taking them from the ledger, and the reads that settle them or make them sendable. */
#include <stdlib.h>

#include "batching/parts.h"

/* A resend needs some of its window left when its turn comes. */
enum {
    RESEND_MARGIN_MS = 100
};

void resolver_step(struct pipeline *pipeline)
{
    const struct pipeline_config *config = &pipeline->config;
    int64_t taken = pipeline->status.in_hand - pipeline->record_slots;
    if (!pipeline->has_due || pipeline->lanes[LANE_READ].busy ||
        taken >= 4 * config->batch_size + 2 * config->concurrency)
        return;
    int64_t room = claiming_room(pipeline);
    if (room <= 0)
        return;
    struct ledger_op *op = op_open(pipeline, LANE_READ, OP_TAKE);
    op->limit = pipeline->counts[STAGE_CLAIM] > 0 ? (room + 1) / 2 : room;
    op_start(pipeline, op);
}

static void adopt(struct pipeline *pipeline, const struct ledger_row *row, int64_t claim)
{
    struct slot *slot = slot_create(pipeline, STAGE_OP);
    slot->entry = (struct entry){
        .command = command_copy(&row->command),
        .key = must_copy(row->key),
        .state = row->state,
        .version = row->version,
        .attempt = row->attempt,
        .checks = row->checks,
        .api = row->api,
        .api_version = must_copy(row->api_version),
        .request = must_copy(row->request),
        .stripe_id = must_copy(row->stripe_id),
        .reason = must_copy(row->reason),
        .detail = must_copy(row->detail),
    };
    slot->owned = true;
    slot->stored_state = row->state;
    slot->claim = claim;
    slot->epoch = pipeline->epoch;
    slot->released_unix_ms = row->released_unix_ms;
    slot->first_sent_unix_ms = row->first_sent_unix_ms;
    slot->doubt = row->state != STATE_QUEUED;
    if (row->key_age_ms >= 0 && row->request && row->key)
        slot->resend_by_ms = pipeline->lanes[LANE_READ].started_at_ms +
                             pipeline->config.key_window_ms - row->key_age_ms;
    resolver_plan(pipeline, slot);
}

void resolver_take_done(struct pipeline *pipeline, const struct ledger_op *op,
                        const struct op_result *result)
{
    pipeline->has_due = (int64_t)result->row_count == op->limit;
    for (size_t i = 0; i < result->row_count; i++)
        adopt(pipeline, &result->rows[i], op->claim);
}

static void plan_first_send(struct pipeline *pipeline, struct slot *slot)
{
    const struct entry *entry = &slot->entry;
    if (heartbeat_run_pause(pipeline, slot)) {
        recording_park(pipeline, slot, false);
    } else if (!entry->request && !entry->command->payment_method) {
        calls_enqueue(pipeline, slot, ERRAND_CUSTOMER);
    } else {
        if (!entry->request)
            claiming_fix_request(pipeline, slot, entry->command->payment_method);
        slot_move(pipeline, slot, STAGE_BEGIN);
    }
}

void resolver_plan(struct pipeline *pipeline, struct slot *slot)
{
    if (slot->stored_state == STATE_QUEUED)
        plan_first_send(pipeline, slot);
    else if (slot->stored_state == STATE_PROCESSING && slot->entry.stripe_id)
        calls_enqueue(pipeline, slot, ERRAND_POLL);
    else if (slot->stored_state == STATE_UNKNOWN && !heartbeat_run_pause(pipeline, slot) &&
             pipeline->now_ms + RESEND_MARGIN_MS < slot->resend_by_ms)
        slot_move(pipeline, slot, STAGE_BEGIN);
    else
        resolver_search(pipeline, slot);
}

void resolver_search(struct pipeline *pipeline, struct slot *slot)
{
    free(slot->search);
    slot->search = must_alloc(1, sizeof *slot->search);
    slot->search->match.ledger_name = pipeline->config.ledger_name;
    slot->search->match.payment_id = slot->entry.command->id;
    slot->search->match.attempt = slot->entry.attempt;
    calls_enqueue(pipeline, slot, ERRAND_LIST);
}

char *resolver_read_path(const struct slot *slot)
{
    const struct entry *entry = &slot->entry;
    if (slot->errand == ERRAND_CUSTOMER)
        return stripe_customer_path(entry->command->customer_id);
    if (slot->errand == ERRAND_POLL)
        return stripe_payment_path(entry->api, entry->stripe_id);
    return stripe_list_path(&(struct stripe_listing){
        .api = entry->api,
        .customer_id = entry->command->customer_id,
        .created_from_s = max_i64(slot->first_sent_unix_ms / 1000 - STRIPE_MATCH_MARGIN_S, 0),
        .starting_after = slot->search->after[0] ? slot->search->after : NULL,
        .limit = 100,
    });
}

static void reject_unsent(struct pipeline *pipeline, struct slot *slot, const char *reason,
                          const char *detail)
{
    slot_set(&slot->entry.reason, reason);
    slot_set(&slot->entry.detail, detail);
    recording_conclude(pipeline, slot, STATE_REJECTED);
}

static void settle(struct pipeline *pipeline, struct slot *slot, enum state state,
                   const char *stripe_id, const char *reason)
{
    slot_set(&slot->entry.stripe_id, stripe_id);
    slot_set(&slot->entry.reason, reason);
    slot_set(&slot->entry.detail, NULL);
    slot->has_word = true;
    recording_conclude(pipeline, slot, state);
}

/* Each of the next three moves the slot on when it returns REPLY_OK. */
static enum reply_kind read_customer(struct pipeline *pipeline, struct slot *slot,
                                     const struct stripe_reply *reply, struct error *error)
{
    char method[256];
    enum reply_kind verdict = stripe_customer_read(reply, pipeline->config.api, method, error);
    if (verdict == REPLY_MISSING) {
        reject_unsent(pipeline, slot, "customer_missing",
                      "Stripe has no such customer, or it is deleted.");
        return REPLY_OK;
    }
    if (verdict == REPLY_OK && !method[0]) {
        reject_unsent(pipeline, slot, "no_payment_method",
                      "The customer has no default payment method.");
    } else if (verdict == REPLY_OK) {
        claiming_fix_request(pipeline, slot, method);
        slot_move(pipeline, slot, STAGE_BEGIN);
    }
    return verdict;
}

static enum reply_kind read_payment(struct pipeline *pipeline, struct slot *slot,
                                    const struct stripe_reply *reply, struct error *error)
{
    struct stripe_payment payment;
    enum reply_kind verdict = stripe_payment_read(reply, &payment, error);
    if (verdict == REPLY_OK)
        settle(pipeline, slot, payment.state, payment.id, payment.reason);
    return verdict;
}

static enum reply_kind read_page(struct pipeline *pipeline, struct slot *slot,
                                 const struct stripe_reply *reply, struct error *error)
{
    struct stripe_match match = slot->search->match;
    struct stripe_page page = {.visit = stripe_match_visit, .context = &match};
    enum reply_kind verdict = stripe_page_read(reply, &page, error);
    if (verdict != REPLY_OK)
        return verdict;
    slot->search->match = match;
    if (page.has_more) {
        text_copy(slot->search->after, sizeof slot->search->after, page.last_id);
        calls_enqueue(pipeline, slot, ERRAND_LIST);
    } else if (match.found) {
        slot_set(&slot->entry.mismatch_id, match.second_success);
        settle(pipeline, slot, match.state, match.stripe_id, match.reason);
    } else {
        /* Stripe may yet complete a request that it answered with a 500. */
        recording_park(pipeline, slot, true);
    }
    return REPLY_OK;
}

/* Look-ups that fail are held back by their schedule, and need not stop the charges. Nor does one
 * customer who cannot be read, again and again. */
static bool speaks_of_outage(const struct slot *slot, enum reply_kind verdict)
{
    bool is_first_try = slot->tries == 0 && slot->entry.checks == 0;
    return slot->errand == ERRAND_CUSTOMER &&
           (verdict == REPLY_FORBIDDEN || (verdict == REPLY_UNCLEAR && is_first_try));
}

void resolver_read_done(struct pipeline *pipeline, struct slot *slot,
                        const struct stripe_reply *reply)
{
    struct error error;
    enum reply_kind verdict =
        slot->errand == ERRAND_CUSTOMER ? read_customer(pipeline, slot, reply, &error)
        : slot->errand == ERRAND_POLL   ? read_payment(pipeline, slot, reply, &error)
                                        : read_page(pipeline, slot, reply, &error);
    calls_note_answer(pipeline, verdict == REPLY_THROTTLED);
    if (verdict == REPLY_OK) {
        breaker_note_read(&pipeline->breaker);
        return;
    }
    if (speaks_of_outage(slot, verdict))
        calls_note_failure(pipeline, slot, reply);
    if ((verdict == REPLY_THROTTLED || verdict == REPLY_UNCLEAR) && calls_retry(pipeline, slot))
        return;
    pipeline_notify(pipeline, NOTICE_WARN, "read_failed",
                    "payment %s stays open and is tried again later: %s", slot->entry.command->id,
                    error.message);
    recording_park(pipeline, slot, true);
}
