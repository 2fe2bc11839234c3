/* The sending half of io/ledger/statements.h. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/payment/timing.h"
#include "core/stripe/kind.h"
#include "generated/sql.h"
#include "io/ledger/statements.h"

static void clear_columns(struct statements *statements)
{
    for (int i = 0; i < COLUMNS_MAX; i++) {
        buffer_clear(&statements->columns[i]);
        statements->lengths[i] = 0;
    }
    statements->row_count = 0;
}

/* unnest() pads a short array with NULLs, so those at a column's end are never sent. */
static struct buffer *cell(struct statements *statements, int column)
{
    while (statements->lengths[column]++ < statements->row_count)
        db_array_add(&statements->columns[column], NULL);
    return &statements->columns[column];
}

static void add_row(struct statements *statements, const char *const *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (cells[i])
            db_array_add(cell(statements, (int)i), cells[i]);
    }
    statements->row_count++;
}
#define ADD_ROW(statements, ...)                                                                   \
    add_row(statements, (const char *const[]){__VA_ARGS__},                                        \
            COUNT_OF(((const char *const[]){__VA_ARGS__})))

/* Sends the first `count` columns, then the other parameters; nothing when there is no row. */
static int send_columns(const struct statements *statements, struct link *link, const char *sql,
                        int count, struct db_params others)
{
    const char *values[COLUMNS_MAX + 4];
    INVARIANT(count + others.count <= (int)COUNT_OF(values));
    if (statements->row_count == 0)
        return -1;
    for (int i = 0; i < count; i++)
        values[i] = db_array_text(&statements->columns[i]);
    for (int i = 0; i < others.count; i++)
        values[count + i] = others.values[i];
    return link_add(link, sql, (struct db_params){count + others.count, values});
}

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
            ADD_ROW(statements, op->entries[i]->payment.command->id);
    }
    statements->refunds_place =
        send_columns(statements, link, sql_op_lookup_refunds, 1, DB_NO_PARAMS);
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct command *command = op->entries[i]->payment.command;
        if (command)
            ADD_ROW(statements, command->id);
        if (command && op->with_event_ids && command->event_id) {
            char *row_id = command_event_row_id(command);
            ADD_ROW(statements, command->event_id);
            if (!text_equal(row_id, command->event_id))
                ADD_ROW(statements, row_id);
            free(row_id);
        }
    }
    return send_columns(statements, link, sql_op_lookup, 1, DB_NO_PARAMS);
}

/* Its place among the parked, or NULL. */
#define PLACE(op, i) ((op)->entries[i]->is_parked ? db_number((int64_t)(i) + 1).text : NULL)

/* The last statement of its op, so that a line is locked briefly, and after the payments. */
static void send_lines(struct statements *statements, struct link *link,
                       const struct ledger_user *user, const struct ledger_op *op)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        if (op->entries[i]->is_parked)
            ADD_ROW(statements, op->entries[i]->payment.command->customer_id);
    }
    send_columns(statements, link, sql_op_park, 1, DB_PARAMS(user->identity.id));
}

static void list_payments(struct statements *statements, const struct ledger_op *op,
                          enum step_kind step)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        const struct command *command = payment->command;
        if (op->entries[i]->step == step && !command->refund_of)
            ADD_ROW(statements, command->id, state_name(op->entries[i]->state),
                    command->customer_id, db_number(command->amount).text, command->currency,
                    command->run_id, command->event_id, command->payment_method,
                    command->description, command->metadata, command->options, payment->key,
                    payment->request, payment->reason, PLACE(op, i));
    }
}

static void list_refunds(struct statements *statements, const struct ledger_op *op)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *refund = &op->entries[i]->payment;
        if (op->entries[i]->step == STEP_CLAIM && refund->command->refund_of)
            ADD_ROW(statements, refund->command->id, refund->command->refund_of,
                    db_number(refund->command->amount).text, refund->reason);
    }
}

static void list_letters(struct statements *statements, const struct ledger_op *op)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        const struct command *command = entry->payment.command;
        if (!entry->refusal)
            continue;
        db_array_add_bytes(cell(statements, 3), entry->value, entry->value_length);
        db_array_add_bytes(cell(statements, 8), (const char *)entry->value + entry->value_length,
                           entry->headers_length);
        ADD_ROW(statements, entry->topic, db_number(entry->partition).text,
                db_number(entry->offset).text, NULL, entry->refusal->code, entry->refusal->reason,
                command && !command->refund_of ? command->id : NULL,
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
        send_columns(statements, link, sql_op_dead_letters, 9, DB_NO_PARAMS);
    list_payments(statements, op, STEP_FILL);
    statements->fill_place = send_columns(statements, link, sql_op_fill, 12, DB_NO_PARAMS);
    list_refunds(statements, op);
    statements->refunds_place =
        send_columns(statements, link, sql_op_claim_refunds, 4, DB_NO_PARAMS);
    list_payments(statements, op, STEP_CLAIM);
    return send_columns(statements, link, sql_op_claim, 15,
                        DB_PARAMS(user->identity.id, db_number(op->claim).text,
                                  fixed->request ? fixed->kind->name : NULL, fixed->api_version));
}

static int send_begin(struct statements *statements, struct link *link,
                      const struct ledger_user *user, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        ADD_ROW(statements, payment->command->id, db_number(payment->version).text,
                payment->kind->name, payment->api_version, payment->request, payment->used_method);
    }
    if (user->in_force.caps.count > 0) {
        char *caps = caps_to_json(&user->in_force.caps);
        send_columns(statements, link, sql_op_caps, 2, DB_PARAMS(caps));
        free(caps);
    }
    return send_columns(statements, link, sql_op_begin, 6, DB_PARAMS(flag_refunds(op)));
}

static void send_bookings(struct statements *statements, struct link *link,
                          const struct ledger_op *op)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        if (is_refund(entry) && entry->step == STEP_RECORD && entry->state == STATE_SUCCEEDED)
            ADD_ROW(statements, entry->payment.command->id);
    }
    send_columns(statements, link, sql_op_book_refunds, 1, DB_NO_PARAMS);
}

static int send_record(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct payment *payment = &op->entries[i]->payment;
        if (payment->mismatch_id)
            ADD_ROW(statements, payment->command->id, payment->mismatch_id,
                    op->entries[i]->step == STEP_MISMATCH
                        ? "Stripe reported this payment after the ledger had decided otherwise"
                        : "Stripe lists two successful payments for one attempt");
    }
    send_columns(statements, link, sql_op_mismatches, 3, DB_NO_PARAMS);
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        const struct payment *payment = &entry->payment;
        if (entry->step == STEP_RECORD)
            ADD_ROW(statements, payment->command->id, db_number(payment->version).text,
                    state_name(entry->state), payment->stripe_id, payment->request_id,
                    payment->reason, payment->detail,
                    payment->checks ? db_number(payment->checks).text : NULL,
                    entry->due_in_ms < 0 ? NULL : db_number(entry->due_in_ms).text,
                    payment->forbids_resend ? "t" : NULL, payment->advice, PLACE(op, i),
                    payment->former_owner ? db_number(payment->former_owner).text : NULL,
                    payment->new_amount ? db_number(payment->new_amount).text : NULL);
    }
    int place = send_columns(statements, link, sql_op_record, 14,
                             DB_PARAMS(db_number(WORKER_DEAD_MS).text, flag_refunds(op)));
    send_bookings(statements, link, op);
    return place;
}

static int send_take(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op)
{
    struct buffer *full = &statements->columns[0];
    for (size_t i = 0; i < op->full_line_count; i++)
        db_array_add(full, op->full_lines[i]);
    link_add(link, sql_op_wake_refunds, DB_NO_PARAMS);
    int place =
        link_add(link, sql_op_take,
                 DB_PARAMS(user->identity.id, db_number(op->claim).text, db_number(op->limit).text,
                           db_number(op->follow_up_limit).text, db_number(op->key_window_ms).text,
                           db_number(op->unpark_limit).text, db_array_text(full),
                           db_number(op->overflow_limit).text));
    link_add(link, sql_op_close_lines, DB_PARAMS(user->identity.id));
    return place;
}

static int send_budgets(struct statements *statements, struct link *link,
                        const struct ledger_user *user, const struct beat *beat)
{
    clear_columns(statements);
    for (const struct budget_use *use = beat->budgets; use < beat->budgets + BUDGET_COUNT; use++) {
        char used[32];
        snprintf(used, sizeof used, "%" PRId64 "e-6", (int64_t)(use->used * 1e6));
        db_array_add(&statements->columns[0], db_flag(use->waits));
        db_array_add(&statements->columns[1], use->is_limited ? used : NULL);
    }
    return link_add(
        link, sql_op_share_rate,
        DB_PARAMS(user->identity.id, statements->columns[0].data, statements->columns[1].data));
}

static void send_checkpoints(struct statements *statements, struct link *link,
                             const struct ledger_user *user, const struct beat *beat)
{
    for (size_t i = 0; i < beat->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &beat->checkpoints[i];
        ADD_ROW(statements, checkpoint->topic, db_number(checkpoint->partition).text,
                db_number(checkpoint->position).text, db_number(checkpoint->mark.kind).text,
                db_number(checkpoint->mark.offset).text, db_number(checkpoint->mark.hash).text);
    }
    send_columns(statements, link, sql_op_checkpoints, 6,
                 DB_PARAMS(user->group, user->identity.id));
    clear_columns(statements);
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
    struct buffer *open_claims = &statements->columns[0];
    for (size_t i = 0; i < beat->open_claim_count; i++)
        db_array_add_integer(open_claims, beat->open_claims[i]);
    link_add(link, sql_op_beat_write,
             DB_PARAMS(me, db_number(beat->duplicates).text, db_number(beat->tombstones).text,
                       db_number(beat->claims_below).text, db_array_text(open_claims),
                       beat->pause_cause, beat->pause_detail, db_number(beat->left_out).text));
    int place = send_budgets(statements, link, user, beat);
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
        return send_take(statements, link, user, op);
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
    clear_columns(statements);
    statements->fill_place = -1;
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
