/* The one way into the ledger, with the small transactions and what the triggers do. */
#include "tests/sim/world.h"

bool texts_have(const struct texts *texts, const char *text)
{
    while (texts && !text_equal(texts->text, text))
        texts = texts->older;
    return texts != NULL;
}

void texts_add(struct world *world, const struct texts **texts, const char *text)
{
    struct texts *added = world_alloc(world, 1, sizeof *added);
    *added = (struct texts){*texts, text};
    *texts = added;
}

/* Any later change takes a payment out of its line. */
static enum need need_of(const struct row *row, const struct row *old)
{
    if (!row->due_at_ms)
        return NEED_NONE;
    if (row->state == STATE_QUEUED)
        return row->need == NEED_PARKED && old->need == NEED_NONE ? NEED_PARKED : NEED_SEND;
    return row->state != STATE_PROCESSING && row->key_sent_at_ms ? NEED_RESEND : NEED_FOLLOW_UP;
}

void ledger_write(struct world *world, struct order *payment, struct row row,
                  const struct session *writer)
{
    row.version = payment->row.version + 1;
    if (!row.owner || row.owner != writer) {
        row.owner = NULL;
        if (!state_is_open(row.state) || row.state == STATE_HELD)
            row.due_at_ms = 0;
        else if (!row.due_at_ms)
            row.due_at_ms = world->now_ms;
    }
    row.need = need_of(&row, &payment->row);
    if (row.version == 1 || row.state != payment->row.state ||
        row.attempt != payment->row.attempt || !text_equal(row.reason, payment->row.reason))
        row.moved_at_ms = world->now_ms;
    if (!payment->refund_of)
        ledger_keep_schedule(world, &payment->row, &row);
    if ((row.state == STATE_DECLINED || row.state == STATE_REJECTED) && row.stripe_id)
        texts_add(world, &row.failures, row.stripe_id);
    world_trace(world, "ledger: %s v%d is %s (%s), attempt %d, by %s%d", payment->id, row.version,
                state_name(row.state), row.reason ? row.reason : "", row.attempt,
                writer ? "w" : "command ", writer ? writer->worker->number : 0);
    promise_check_write(world, payment, &row, writer != NULL);
    payment->row = row;
    promise_check_no_orphan(world, payment);
}

const char *ledger_mismatch(const struct row *row)
{
    const struct texts *each = row->mismatches;
    while (each && texts_have(row->closed_mismatches, each->text))
        each = each->older;
    return each ? each->text : NULL;
}

void ledger_open_mismatch(struct world *world, struct order *payment, const char *stripe_id)
{
    if (texts_have(payment->row.mismatches, stripe_id))
        return;
    world_trace(world, "ledger: %s has a mismatch, %s", payment->id, stripe_id);
    texts_add(world, &payment->row.mismatches, stripe_id);
    payment->row.last_mismatch = (struct news){world->tables.facts_version + 1, world->now_ms};
    world->facts_changed = true;
}

void ledger_close_mismatch(struct world *world, struct order *payment, const char *stripe_id)
{
    if (texts_have(payment->row.mismatches, stripe_id))
        texts_add(world, &payment->row.closed_mismatches, stripe_id);
}

void ledger_pause(struct world *world, enum pause_cause cause)
{
    if (cause == PAUSE_BEHIND && world->server + world->topic == 0)
        world_fail(world, "progress", "a ledger that has lost nothing is called behind");
    world->facts_changed |= !(world->tables.pauses & cause);
    world->tables.pauses |= cause;
}

static void end_pauses(struct world *world, unsigned causes)
{
    world->facts_changed = world->tables.pauses & causes;
    world->tables.pauses &= ~causes;
}

static void set_run(struct world *world, int number, int64_t paused_at_ms, bool canceled)
{
    struct run_pause *run = &world->tables.runs[number];
    world->facts_changed = paused_at_ms || run->paused_unix_ms;
    *run = (struct run_pause){run->run_id, paused_at_ms, .canceled = canceled};
}

static void set_policy(struct world *world, bool *item, bool is_set)
{
    world->facts_changed = *item != is_set;
    *item = is_set;
}

struct facts ledger_facts(struct world *world)
{
    const struct tables *tables = &world->tables;
    struct facts facts = {tables->facts_version, tables->pauses != 0,
                          .has_imports = world->has_imports};
    for (int i = 0; i < RUN_COUNT; i++) {
        if (!tables->runs[i].paused_unix_ms)
            continue;
        if (!facts.run_pauses)
            facts.run_pauses = world_alloc(world, RUN_COUNT, sizeof *facts.run_pauses);
        facts.run_pauses[facts.run_pause_count++] = tables->runs[i];
    }
    return facts;
}

static void enrol(struct world *world, struct session *session)
{
    session->older = world->sessions;
    session->id = max_i64(world->now_ms * 1000, world->sessions ? world->sessions->id + 1 : 0);
    session->server = world->server;
    session->row =
        (struct worker_row){true, .started_at_ms = world->now_ms, .seen_at_ms = world->now_ms};
    world->sessions = session;
}

static void back_up(struct world *world)
{
    world->backup = world->tables;
    for (int i = 0; i < world->customer_count; i++)
        world->customers[i].backup = world->customers[i].line;
    for (int i = 0; i < world->payment_count; i++)
        world->payments[i].backup = world->payments[i].row;
    for (struct session *session = world->sessions; session; session = session->older)
        session->backup = session->row;
}

static void restore(struct world *world)
{
    world->server++;
    world->tables = world->backup;
    for (int i = 0; i < world->customer_count; i++)
        world->customers[i].line = world->customers[i].backup;
    for (int i = 0; i < world->payment_count; i++)
        world->payments[i].row = world->payments[i].backup;
    for (struct session *session = world->sessions; session; session = session->older)
        session->row = session->backup;
}

static void cancel_unseen(struct world *world, struct order *payment)
{
    struct row row = payment->row;
    row.state = STATE_CANCELED;
    row.attempt = 1;
    if (row.version == 0)
        ledger_write(world, payment, row, NULL);
}

static void run(struct world *world, struct transaction *transaction)
{
    struct tables *tables = &world->tables;
    int number = transaction->number;
    switch (transaction->kind) {
    case TX_ENROL:
        enrol(world, transaction->session);
        break;
    case TX_RETIRE:
        ledger_retire(world, transaction->session);
        break;
    case TX_RECHECK:
        ledger_recheck(world);
        break;
    case TX_OP:
        ledger_run_op(world, transaction);
        ledger_open_lines(world, transaction);
        break;
    case TX_CHECKPOINT:
        tables->has_checkpoint[number] = true;
        tables->checkpoints[number] = transaction->position;
        break;
    case TX_PAUSE:
        ledger_pause(world, PAUSE_OPERATOR);
        world->facts_changed = true;
        break;
    case TX_RESUME:
        end_pauses(world, ~(unsigned)PAUSE_BEHIND);
        break;
    case TX_PAUSE_RUN:
    case TX_CANCEL_RUN:
        set_run(world, number, world->now_ms,
                tables->runs[number].canceled || transaction->kind == TX_CANCEL_RUN);
        break;
    case TX_RESUME_RUN:
        set_run(world, number, 0, false);
        break;
    case TX_CANCEL_UNSEEN:
        cancel_unseen(world, transaction->payment);
        break;
    case TX_CHANGE:
        ledger_change(world, transaction);
        break;
    case TX_OPEN_MISMATCH:
        ledger_open_mismatch(world, transaction->payment, transaction->stripe_id);
        break;
    case TX_CLOSE_MISMATCH:
        ledger_close_mismatch(world, transaction->payment, transaction->stripe_id);
        break;
    case TX_SET_CAP:
    case TX_UNSET_CAP:
        set_policy(world, &tables->has_cap, transaction->kind == TX_SET_CAP);
        break;
    case TX_SET_SCHEDULE:
        if (!tables->has_schedule)
            ledger_clear_retries(world);
        set_policy(world, &tables->has_schedule, true);
        break;
    case TX_UNSET_SCHEDULE:
        set_policy(world, &tables->has_schedule, false);
        break;
    case TX_TAKE_RETRIES:
        ledger_take_retries(world);
        break;
    case TX_AWAIT_CARD:
    case TX_DROP_RETRY:
        ledger_end_retry(&transaction->payment->row.retry, transaction->kind == TX_AWAIT_CARD);
        break;
    case TX_NEW_DEFAULT:
        ledger_note_new_default(world, number);
        break;
    case TX_BOOK:
        ledger_book(world, transaction);
        break;
    case TX_PAUSE_BEHIND:
        ledger_pause(world, PAUSE_BEHIND);
        break;
    case TX_RESUME_BEHIND:
        end_pauses(world, PAUSE_BEHIND);
        break;
    case TX_ADOPT:
        ledger_adopt(world);
        break;
    case TX_BACK_UP:
        back_up(world);
        break;
    case TX_RESTORE:
        restore(world);
        break;
    }
}

/* The version of the facts rises once in a transaction, as its last step. */
void ledger_commit(struct world *world, struct transaction *transaction)
{
    run(world, transaction);
    world->tables.facts_version += world->facts_changed;
    world->facts_changed = false;
    if (world->observer)
        world->observer(world, transaction);
}
