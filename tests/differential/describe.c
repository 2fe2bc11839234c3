#include "tests/differential/describe.h"

#include <inttypes.h>

#include "core/stripe/kind.h"

#define LINE(...) texts_add(world, lines, world_format(world, __VA_ARGS__))

static const char *shown(const char *text)
{
    return text ? text : "";
}

static void describe_payment(struct world *world, const struct texts **lines,
                             const struct order *payment)
{
    const struct row *row = &payment->row;
    if (row->version > 0)
        LINE("payment %s v%d %s attempt=%d checks=%d amount=%" PRId64 " owner=%" PRId64
             " due=%" PRId64 " first=%" PRId64 " last=%" PRId64 " key_sent=%" PRId64
             " released=%" PRId64 " waived=%u endpoint=%s run=%s method=%s used=%s key=%s "
             "stripe=%s reason=%s advice=%s request=%s",
             payment->id, row->version, state_name(row->state), row->attempt, row->checks,
             row->amount, row->owner ? row->owner->id : 0, row->due_at_ms, row->first_sent_at_ms,
             row->last_sent_at_ms, row->key_sent_at_ms, row->released_at_ms, row->waived,
             row->kind ? row->kind->name : "", shown(row->run_id), shown(row->method),
             shown(row->used_method), shown(row->key), shown(row->stripe_id), shown(row->reason),
             shown(row->advice), shown(row->request));
    if (row->retry.first_attempt)
        LINE("retry %s first=%d given_up=%d due=%" PRId64 " new_default=%" PRId64 " tried=%" PRId64,
             payment->id, row->retry.first_attempt, row->retry.is_given_up, row->retry.due_at_ms,
             row->retry.new_default_at_ms, row->retry.tried_at_ms);
    if (row->need)
        LINE("need %s %s", payment->id,
             (const char *[]){"", "resend", "send", "parked", "follow_up"}[row->need]);
    for (const struct texts *each = row->mismatches; each; each = each->older)
        LINE("mismatch %s %s open=%d", payment->id, each->text,
             !texts_have(row->closed_mismatches, each->text));
}

static void describe_workers(struct world *world, const struct texts **lines)
{
    for (const struct session *each = world->sessions; each; each = each->older) {
        if (each->row.exists)
            LINE("worker %" PRId64 " seen=%" PRId64 " obeys=%" PRId64, each->id,
                 each->row.seen_at_ms, each->row.facts_obeyed);
        for (const struct claims *claim = each->row.claims; claim; claim = claim->older)
            LINE("claim %" PRId64 " %" PRId64, each->id, claim->number);
    }
}

static void describe_run(struct world *world, const struct texts **lines,
                         const struct run_pause *run)
{
    if (run->paused_unix_ms)
        LINE("run %s paused=%" PRId64 " canceled=%d", run->run_id, run->paused_unix_ms,
             run->canceled);
}

void describe_tables(struct world *world, const struct texts **lines)
{
    static const char *const causes[] = {"operator", "rejections", "dead_letters", "ledger_behind"};
    const struct tables *tables = &world->tables;
    for (int i = 0; i < world->payment_count; i++)
        describe_payment(world, lines, &world->payments[i]);
    for (int i = 0; i < world->customer_count; i++) {
        const struct customer *each = &world->customers[i];
        if (each->line.worker)
            LINE("line %s %" PRId64 " served=%" PRId64, each->id, each->line.worker->id,
                 each->line.served_at_ms);
    }
    describe_workers(world, lines);
    LINE("facts %" PRId64, tables->facts_version);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (tables->pauses & 1U << i)
            LINE("pause %s", causes[i]);
    }
    for (int i = 0; i < RUN_COUNT; i++)
        describe_run(world, lines, &tables->runs[i]);
    for (int i = 0; i < PARTITIONS_MAX; i++) {
        const struct position *at = &tables->checkpoints[i];
        if (tables->has_checkpoint[i])
            LINE("checkpoint %d at=%" PRId64 " mark=%d,%" PRId64 ",%" PRId64 " hold=%" PRId64, i,
                 at->offset, at->mark.kind, at->mark.offset, at->mark.hash, at->hold_below);
    }
    for (const struct texts *each = tables->dead_letters; each; each = each->older)
        LINE("letter %s", each->text);
}

static void describe_row(struct world *world, const struct texts **lines,
                         const struct ledger_row *row)
{
    const struct command *command = &row->command;
    LINE("result %s v%d %s attempt=%d checks=%d %s %" PRId64 " %s parked=%d lacks=%d mismatch=%d "
         "key_age=%" PRId64 " first=%" PRId64 " released=%" PRId64 " endpoint=%s api=%s run=%s "
         "method=%s used=%s key=%s stripe=%s reason=%s request=%s",
         command->id, row->version, state_name(row->state), row->attempt, row->checks,
         shown(command->customer_id), command->amount, command->currency, row->was_parked,
         row->lacks_command, row->has_mismatch, row->key_age_ms, row->first_sent_unix_ms,
         row->released_unix_ms, row->kind ? row->kind->name : "", shown(row->api_version),
         shown(command->run_id), shown(command->payment_method), shown(row->used_method),
         shown(row->key), shown(row->stripe_id), shown(row->reason), shown(row->request));
}

void describe_result(struct world *world, const struct texts **lines, const struct ledger_op *op,
                     const struct op_result *result)
{
    const struct facts *facts = &result->facts;
    LINE("op %d stale=%d now=%" PRId64 " alive=%d pause=%d due=%d,%d drained=%d facts=%" PRId64
         " paused=%d imports=%d over_cap=%d",
         op->kind, result->is_stale, result->now_unix_ms, result->alive, result->pause != NULL,
         result->has_due_sends, result->has_due_follow_ups, result->drained, facts->version,
         facts->is_paused, facts->has_imports, result->is_over_cap);
    for (size_t i = 0; i < facts->run_pause_count; i++)
        describe_run(world, lines, &facts->run_pauses[i]);
    for (size_t i = 0; i < result->row_count; i++)
        describe_row(world, lines, &result->rows[i]);
    for (size_t i = 0; i < op->count; i++) {
        if (op->entries[i]->is_new_letter)
            LINE("new letter %d@%" PRId64, op->entries[i]->partition, op->entries[i]->offset);
    }
}

void describe_stored(struct world *world, const struct texts **lines,
                     const struct stored_payment *payment)
{
    LINE("stored %s v%" PRId64 " %s reason=%s run=%s method=%s stripe=%s quiet=%" PRId64
         " command=%d request=%d mismatch=%d attempt=%d used=%s due=%d new_default=%d",
         payment->id, payment->version, state_name(payment->state), shown(payment->reason),
         shown(payment->run_id), shown(payment->payment_method), shown(payment->stripe_id),
         payment->state == STATE_UNKNOWN ? payment->quiet_ms : 0, payment->has_command,
         payment->has_request, payment->has_mismatch, payment->attempt, shown(payment->used_method),
         payment->is_due, payment->has_new_default);
}

static bool print_extra(const char *side, const struct texts *lines, const struct texts *others)
{
    bool has_extra = false;
    for (; lines; lines = lines->older) {
        if (texts_have(others, lines->text))
            continue;
        printf("only %s: %s\n", side, lines->text);
        has_extra = true;
    }
    return has_extra;
}

void expect_same(struct world *world, const struct texts *model, const struct texts *ledger)
{
    if (print_extra("the model", model, ledger) + print_extra("PostgreSQL", ledger, model))
        world_fail(world, "the likeness", "the model and PostgreSQL differ");
}
