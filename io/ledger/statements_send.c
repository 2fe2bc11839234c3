/* The sending half of io/ledger/statements.h. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/payment/timing.h"
#include "core/stripe/kind.h"
#include "generated/sql.h"
#include "io/ledger/statements.h"

static bool is_refund(const struct entry *entry)
{
    return entry->payment.command && entry->payment.command->refund_of;
}

/* Without any, a statement is planned as if there were only payments. */
static const char *flag_refunds(const struct ledger_op *op)
{
    size_t i = 0;
    while (i < op->count && !is_refund(op->entries[i]))
        i++;
    return db_flag(i < op->count);
}

static int send_lookup(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        if (is_refund(op->entries[i]))
            COLUMNS_ADD(&statements->columns, op->entries[i]->payment.command->id);
    }
    statements->refunds_place =
        columns_send(&statements->columns, link, sql_op_lookup_refunds, 1, DB_NO_PARAMS);
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct command *command = op->entries[i]->payment.command;
        if (command)
            COLUMNS_ADD(&statements->columns, command->id);
        if (command && op->with_event_ids && command->event_id) {
            char *row_id = command_event_row_id(command);
            COLUMNS_ADD(&statements->columns, command->event_id);
            if (!text_equal(row_id, command->event_id))
                COLUMNS_ADD(&statements->columns, row_id);
            free(row_id);
        }
    }
    return columns_send(&statements->columns, link, sql_op_lookup, 1, DB_NO_PARAMS);
}

/* Its place among the parked, or NULL. */
#define PLACE(op, i) ((op)->entries[i]->is_parked ? db_number((int64_t)(i) + 1).text : NULL)

/* The last statement of its op, so that a line is locked briefly, and after the payments. */
static void send_lines(struct statements *statements, struct link *link,
                       const struct ledger_user *user, const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        if (op->entries[i]->is_parked)
            COLUMNS_ADD(&statements->columns, op->entries[i]->payment.command->customer_id);
    }
    columns_send(&statements->columns, link, sql_op_park, 1, DB_PARAMS(user->identity.id));
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(((const struct listed *)a)->id, ((const struct listed *)b)->id);
}

static void list_payments(struct statements *statements, const struct ledger_op *op,
                          enum step_kind step)
{
    struct listed *listed = statements->listed =
        must_resize(statements->listed, op->count, sizeof *listed);
    size_t count = 0;
    for (size_t i = 0; i < op->count; i++) {
        if (op->entries[i]->step == step && !is_refund(op->entries[i]))
            listed[count++] = (struct listed){op->entries[i]->payment.command->id, i};
    }
    qsort(listed, count, sizeof *listed, compare_ids);
    statements->listed_count = count;

    columns_clear(&statements->columns);
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = op->entries[listed[i].index];
        const struct payment *payment = &entry->payment;
        const struct command *command = payment->command;
        COLUMNS_ADD(&statements->columns, command->id,
                    entry->state == STATE_SENDING ? NULL : state_name(entry->state),
                    command->customer_id, db_number(command->amount).text, command->currency,
                    command->run_id, command->event_id, command->payment_method,
                    command->description, command->metadata, command->options, payment->key,
                    payment->request, payment->used_method, payment->reason,
                    PLACE(op, listed[i].index));
    }
}

static void list_refunds(struct statements *statements, const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *refund = &op->entries[i]->payment;
        if (op->entries[i]->step == STEP_CLAIM && refund->command->refund_of)
            COLUMNS_ADD(&statements->columns, refund->command->id, refund->command->refund_of,
                        db_number(refund->command->amount).text, refund->reason);
    }
}

static void list_letters(struct statements *statements, const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        const struct command *command = entry->payment.command;
        if (!entry->refusal)
            continue;
        columns_set_bytes(&statements->columns, 3, entry->value, entry->value_length);
        columns_set_bytes(&statements->columns, 8, (const char *)entry->value + entry->value_length,
                          entry->headers_length);
        COLUMNS_ADD(&statements->columns, entry->topic, db_number(entry->partition).text,
                    db_number(entry->offset).text, NULL, entry->refusal->code,
                    entry->refusal->reason, command && !command->refund_of ? command->id : NULL,
                    command ? command->run_id : NULL);
    }
}

static int send_claim(struct statements *statements, struct link *link,
                      const struct ledger_user *user, const struct ledger_op *op)
{
    /* Requests that are fixed in one op share their endpoint and version. */
    const struct payment *fixed = &op->entries[0]->payment;
    for (size_t i = 1; i < op->count && !fixed->request; i++)
        fixed = &op->entries[i]->payment;

    list_letters(statements, op);
    statements->letters_place =
        columns_send(&statements->columns, link, sql_op_dead_letters, 9, DB_NO_PARAMS);
    list_payments(statements, op, STEP_FILL);
    statements->second_place =
        columns_send(&statements->columns, link, sql_op_fill, 12, DB_NO_PARAMS);
    list_refunds(statements, op);
    statements->refunds_place =
        columns_send(&statements->columns, link, sql_op_claim_refunds, 4, DB_NO_PARAMS);
    list_payments(statements, op, STEP_CLAIM);
    char *caps =
        caps_limit_charges(&user->in_force.caps) ? caps_to_json(&user->in_force.caps) : NULL;
    int place =
        columns_send(&statements->columns, link, sql_op_claim, 16,
                     DB_PARAMS(user->identity.id, db_number(op->claim).text,
                               fixed->request ? fixed->kind->name : NULL, fixed->api_version, caps,
                               db_flag(statements->wary_claims > 0)));
    free(caps);
    return place;
}

static int send_begin(struct statements *statements, struct link *link,
                      const struct ledger_user *user, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        COLUMNS_ADD(&statements->columns, payment->command->id, db_number(payment->version).text,
                    payment->kind->name, payment->api_version, payment->request,
                    payment->used_method);
    }
    if (user->in_force.caps.count > 0) {
        char *caps = caps_to_json(&user->in_force.caps);
        columns_send(&statements->columns, link, sql_op_caps, 2, DB_PARAMS(caps));
        free(caps);
    }
    return columns_send(&statements->columns, link, sql_op_begin, 6, DB_PARAMS(flag_refunds(op)));
}

static void send_bookings(struct statements *statements, struct link *link,
                          const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        if (is_refund(entry) && entry->step == STEP_RECORD && entry->state == STATE_SUCCEEDED)
            COLUMNS_ADD(&statements->columns, entry->payment.command->id);
    }
    columns_send(&statements->columns, link, sql_op_book_refunds, 1, DB_NO_PARAMS);
}

static bool is_plain_success(const struct entry *entry)
{
    const struct payment *payment = &entry->payment;
    return entry->step == STEP_RECORD && payment->state == STATE_SENDING &&
           entry->state == STATE_SUCCEEDED && !is_refund(entry) && payment->stripe_id &&
           !payment->reason && !payment->detail && !payment->advice && !payment->checks &&
           !payment->forbids_resend && !payment->former_owner;
}

static int send_paid(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        if (is_plain_success(op->entries[i]))
            COLUMNS_ADD(&statements->columns, payment->command->id,
                        db_number(payment->version).text, payment->stripe_id, payment->request_id);
    }
    return columns_send(&statements->columns, link, sql_op_record_paid, 4, DB_NO_PARAMS);
}

static int send_record(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        if (payment->mismatch_id)
            COLUMNS_ADD(&statements->columns, payment->command->id, payment->mismatch_id,
                        op->entries[i]->step == STEP_MISMATCH
                            ? "Stripe reported this payment after the ledger had decided otherwise"
                            : "Stripe lists two successful payments for one attempt");
    }
    columns_send(&statements->columns, link, sql_op_mismatches, 3, DB_NO_PARAMS);
    statements->second_place = send_paid(statements, link, op);
    columns_clear(&statements->columns);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        const struct payment *payment = &entry->payment;
        if (entry->step == STEP_RECORD && !is_plain_success(entry))
            COLUMNS_ADD(&statements->columns, payment->command->id,
                        db_number(payment->version).text, state_name(entry->state),
                        payment->stripe_id, payment->request_id, payment->reason, payment->detail,
                        payment->checks ? db_number(payment->checks).text : NULL,
                        entry->due_in_ms < 0 ? NULL : db_number(entry->due_in_ms).text,
                        payment->forbids_resend ? "t" : NULL, payment->advice, PLACE(op, i),
                        payment->former_owner ? db_number(payment->former_owner).text : NULL,
                        payment->new_amount ? db_number(payment->new_amount).text : NULL);
    }
    int place = columns_send(&statements->columns, link, sql_op_record, 14,
                             DB_PARAMS(db_number(WORKER_DEAD_MS).text, flag_refunds(op)));
    send_bookings(statements, link, op);
    return place;
}

static int send_take(struct link *link, const struct ledger_user *user, const struct ledger_op *op)
{
    struct buffer full = {0};
    for (size_t i = 0; i < op->full_line_count; i++)
        db_array_add(&full, op->full_lines[i]);
    link_add(link, sql_op_wake_refunds, DB_NO_PARAMS);
    int place =
        link_add(link, sql_op_take,
                 DB_PARAMS(user->identity.id, db_number(op->claim).text, db_number(op->limit).text,
                           db_number(op->follow_up_limit).text, db_number(op->key_window_ms).text,
                           db_number(op->unpark_limit).text, db_array_text(&full),
                           db_number(op->overflow_limit).text));
    buffer_free(&full);
    link_add(link, sql_op_close_lines, DB_PARAMS(user->identity.id));
    return place;
}

static int send_budgets(struct link *link, const struct ledger_user *user, const struct beat *beat)
{
    struct buffer waits = {0};
    struct buffer uses = {0};
    for (const struct budget_use *use = beat->budgets; use < beat->budgets + BUDGET_COUNT; use++) {
        char used[32];
        snprintf(used, sizeof used, "%" PRId64 "e-6", (int64_t)(use->used * 1e6));
        db_array_add(&waits, db_flag(use->waits));
        db_array_add(&uses, use->is_limited ? used : NULL);
    }
    int place =
        link_add(link, sql_op_share_rate, DB_PARAMS(user->identity.id, waits.data, uses.data));
    buffer_free(&waits);
    buffer_free(&uses);
    return place;
}

static void send_checkpoints(struct statements *statements, struct link *link,
                             const struct ledger_user *user, const struct beat *beat)
{
    for (size_t i = 0; i < beat->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &beat->checkpoints[i];
        COLUMNS_ADD(&statements->columns, checkpoint->topic, db_number(checkpoint->partition).text,
                    db_number(checkpoint->position).text, db_number(checkpoint->mark.kind).text,
                    db_number(checkpoint->mark.offset).text, db_number(checkpoint->mark.hash).text);
    }
    columns_send(&statements->columns, link, sql_op_checkpoints, 6,
                 DB_PARAMS(user->group, user->identity.id));
}

/* Returns the place of the first of its last five statements, whose results are read. */
static int send_beat(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op)
{
    const struct beat *beat = &op->beat;
    const char *me = user->identity.id;
    /* First, as any of the others may wait for a stalled worker's lock. */
    link_add(link, sql_op_end_stalled, DB_PARAMS(me, db_number(WORKER_DEAD_MS).text));
    send_checkpoints(statements, link, user, beat);
    struct buffer open_claims = {0};
    for (size_t i = 0; i < beat->open_claim_count; i++)
        db_array_add_integer(&open_claims, beat->open_claims[i]);
    link_add(link, sql_op_beat_write,
             DB_PARAMS(me, db_number(beat->duplicates).text, db_number(beat->tombstones).text,
                       db_number(beat->claims_below).text, db_array_text(&open_claims),
                       beat->pause_cause, beat->pause_detail, db_number(beat->left_out).text));
    buffer_free(&open_claims);
    int place = send_budgets(link, user, beat);
    link_add(link, sql_op_retire, DB_PARAMS(me, db_number(WORKER_DEAD_MS).text));
    link_add(link, sql_facts_read, DB_PARAMS(db_number(op->facts_version).text));
    link_add(link, sql_op_beat_read,
             DB_PARAMS(me, user->lag < 0 ? NULL : db_number(user->lag).text,
                       db_number(beat->facts_obeyed).text, db_flag(beat->ask_drained),
                       trouble_name(beat->trouble), db_number(beat->trouble_age_ms).text,
                       db_number(beat->latency_ms).text));
    /* After the facts, so that it is no older than their version. */
    link_add(link, sql_policy_read, DB_NO_PARAMS);
    return place;
}

static int send_main(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op)
{
    switch (op->kind) {
    case OP_LOOKUP:
        return send_lookup(statements, link, op);
    case OP_CLAIM:
        return send_claim(statements, link, user, op);
    case OP_TAKE:
        return send_take(link, user, op);
    case OP_BEGIN:
        return send_begin(statements, link, user, op);
    case OP_RECORD:
        return send_record(statements, link, op);
    case OP_BEAT:
        break;
    }
    return send_beat(statements, link, user, op);
}

void statements_send(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op)
{
    columns_clear(&statements->columns);
    statements->second_place = -1;
    statements->refunds_place = -1;
    statements->letters_place = -1;
    link_begin(link);
    statements->open_place = link_add(
        link, sql_op_open,
        DB_PARAMS(user->identity.id, user->identity.server, db_number(user->beats).text,
                  db_number(op->facts_version).text, db_number(link_server_timeout_ms(link)).text));
    statements->main_place = send_main(statements, link, user, op);
    send_lines(statements, link, user, op);
    link_commit(link);
}
