/* The sending half of io/ledger/statements.h. */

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

static int send_lookup(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct command *command = op->entries[i]->command;
        if (command)
            ADD_ROW(statements, command->id);
        if (command && op->with_event_ids && command->event_id)
            ADD_ROW(statements, command->event_id);
    }
    return send_columns(statements, link, sql_op_lookup, 1, DB_NO_PARAMS);
}

static void list_payments(struct statements *statements, const struct ledger_op *op, bool fills)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        const struct command *command = entry->command;
        if (!entry->refusal && entry->is_fill == fills)
            ADD_ROW(statements, command->id, state_name(entry->state), command->customer_id,
                    db_number(command->amount).text, command->currency, command->run_id,
                    command->event_id, command->payment_method, command->description,
                    command->metadata, entry->key, entry->request, entry->reason);
    }
}

static void list_letters(struct statements *statements, const struct ledger_op *op)
{
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        if (!entry->refusal)
            continue;
        db_array_add_bytes(cell(statements, 3), entry->value, entry->value_length);
        ADD_ROW(statements, entry->topic, db_number(entry->partition).text,
                db_number(entry->offset).text, NULL, entry->refusal->code, entry->refusal->reason,
                entry->command ? entry->command->id : NULL,
                entry->command ? entry->command->run_id : NULL);
    }
}

static int send_claim(struct statements *statements, struct link *link,
                      const struct ledger_user *user, const struct ledger_op *op)
{
    /* Requests that are fixed in one op share their endpoint and version. */
    const struct entry *fixed = op->entries[0];
    for (size_t i = 1; i < op->count && !fixed->request; i++)
        fixed = op->entries[i];

    list_letters(statements, op);
    statements->letters_place =
        send_columns(statements, link, sql_op_dead_letters, 8, DB_NO_PARAMS);
    list_payments(statements, op, true);
    statements->fill_place = send_columns(statements, link, sql_op_fill, 11, DB_NO_PARAMS);
    list_payments(statements, op, false);
    return send_columns(statements, link, sql_op_claim, 13,
                        DB_PARAMS(user->worker, db_number(op->claim).text,
                                  stripe_api_name(fixed->api), fixed->api_version));
}

static int send_begin(struct statements *statements, struct link *link,
                      const struct ledger_user *user, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        ADD_ROW(statements, entry->command->id, db_number(entry->version).text,
                stripe_api_name(entry->api), entry->api_version, entry->request);
    }
    if (user->caps)
        send_columns(statements, link, "SELECT chargeonce.hold_over_cap($1, $2, $3)", 2,
                     DB_PARAMS(user->caps));
    return send_columns(statements, link, sql_op_begin, 5, DB_NO_PARAMS);
}

static int send_record(struct statements *statements, struct link *link, const struct ledger_op *op)
{
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        if (entry->mismatch_id)
            ADD_ROW(statements, entry->command->id, entry->mismatch_id,
                    entry->mismatch_only
                        ? "Stripe reported this payment after the ledger had decided otherwise"
                        : "Stripe lists two successful payments for one attempt");
    }
    send_columns(statements, link,
                 "INSERT INTO chargeonce.mismatches (payment_id, stripe_id, detail)"
                 " SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) ON CONFLICT DO NOTHING",
                 3, DB_NO_PARAMS);
    clear_columns(statements);
    for (size_t i = 0; i < op->count; i++) {
        const struct entry *entry = op->entries[i];
        if (!entry->mismatch_only)
            ADD_ROW(statements, entry->command->id, db_number(entry->version).text,
                    state_name(entry->state), entry->stripe_id, entry->request_id, entry->reason,
                    entry->detail, entry->checks ? db_number(entry->checks).text : NULL,
                    entry->due_in_ms == DUE_NEVER ? NULL : db_number(entry->due_in_ms).text,
                    entry->forbid_resend ? "t" : NULL);
    }
    return send_columns(statements, link, sql_op_record, 10, DB_NO_PARAMS);
}

/* Returns the place of the first of its last four statements, whose results are read. */
static int send_beat(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct beat *beat)
{
    const struct buffer *columns = statements->columns;
    for (size_t i = 0; i < beat->checkpoint_count; i++) {
        const struct checkpoint *checkpoint = &beat->checkpoints[i];
        ADD_ROW(statements, checkpoint->topic, db_number(checkpoint->partition).text,
                db_number(checkpoint->position).text);
    }
    for (size_t i = 0; i < beat->open_claim_count; i++)
        db_array_add_integer(&statements->columns[3], beat->open_claims[i]);
    link_add(link, sql_op_beat_write,
             DB_PARAMS(user->worker, user->group, db_array_text(&columns[0]),
                       db_array_text(&columns[1]), db_array_text(&columns[2]),
                       db_number(beat->duplicates).text, db_number(beat->tombstones).text,
                       db_number(beat->claims_below).text, db_array_text(&columns[3]),
                       beat->pause_cause, beat->pause_detail));
    int place =
        link_add(link, "SELECT chargeonce.share_rate($1, $2, $3, $4)",
                 DB_PARAMS(user->worker, db_number(user->stripe_rate).text, db_flag(beat->hungry),
                           db_number((int64_t)(beat->rate_used + 0.5)).text));
    link_add(link, "SELECT chargeonce.retire_dead_workers($1)", DB_PARAMS(user->worker));
    link_add(link, sql_op_beat_read,
             DB_PARAMS(user->worker, user->lag < 0 ? NULL : db_number(user->lag).text,
                       db_flag(beat->ask_drained)));
    link_add(link,
             "SELECT run_id, floor(extract(epoch FROM paused_at) * 1000), canceled"
             " FROM chargeonce.run_pauses",
             DB_NO_PARAMS);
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
        return link_add(
            link, sql_op_take,
            DB_PARAMS(user->worker, db_number(op->claim).text, db_number(op->limit).text));
    case OP_BEGIN:
        return send_begin(statements, link, user, op);
    case OP_RECORD:
        return send_record(statements, link, op);
    case OP_BEAT:
        break;
    }
    return send_beat(statements, link, user, &op->beat);
}

void statements_send(struct statements *statements, struct link *link,
                     const struct ledger_user *user, const struct ledger_op *op)
{
    clear_columns(statements);
    statements->fill_place = -1;
    statements->letters_place = -1;
    link_begin(link);
    link_add(link, sql_op_settings, DB_PARAMS(user->worker));
    statements->main_place = send_main(statements, link, user, op);
    link_commit(link);
}
