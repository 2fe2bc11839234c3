#include "batching/intake.h"

#include <stdlib.h>
#include <string.h>

enum {
    BATCHES_IN_HAND = 4,
    RECORD_BYTES_MAX = 16 * 1024 * 1024,
};

struct intake {
    const struct pipeline_config *config;
    struct slot_list in_hand;
    int64_t records;
    int64_t rows;
    size_t record_bytes;
};

struct intake *intake_create(const struct pipeline_config *config)
{
    struct intake *intake = must_alloc(1, sizeof *intake);
    intake->config = config;
    TAILQ_INIT(&intake->in_hand);
    return intake;
}

void intake_destroy(struct intake *intake)
{
    for (struct slot *slot; (slot = intake_first(intake));)
        intake_release(intake, slot);
    free(intake);
}

static struct slot *add_slot(struct intake *intake)
{
    struct slot *slot = must_alloc(1, sizeof *slot);
    TAILQ_INSERT_TAIL(&intake->in_hand, slot, in_hand_link);
    return slot;
}

struct slot *intake_add_record(struct intake *intake, const struct record *record)
{
    struct slot *slot = add_slot(intake);
    struct entry *entry = &slot->entry;
    slot->arrival.age_ms = record->age_ms;
    /* Even a usable command may turn out a conflict, whose dead letter keeps the bytes. */
    entry->value = must_resize(NULL, record->value_length, 1);
    memcpy(entry->value, record->value, record->value_length);
    entry->value_length = record->value_length;
    intake->records++;
    intake->record_bytes += record->value_length;

    struct refusal refusal;
    entry->payment.command =
        command_parse(&intake->config->rules, record->value, record->value_length, &refusal);
    if (!entry->payment.command)
        entry->refusal = memcpy(must_alloc(1, sizeof refusal), &refusal, sizeof refusal);
    return slot;
}

struct slot *intake_add_row(struct intake *intake, const struct ledger_row *row,
                            const struct ledger_op *take)
{
    struct slot *slot = add_slot(intake);
    slot->entry.payment = payment_from_row(row, take->started_at_ms, intake->config->key_window_ms);
    intake->rows++;
    return slot;
}

void intake_release(struct intake *intake, struct slot *slot)
{
    TAILQ_REMOVE(&intake->in_hand, slot, in_hand_link);
    *(slot->entry.topic ? &intake->records : &intake->rows) -= 1;
    intake->record_bytes -= slot->entry.value_length;
    slot_free(slot);
}

static int64_t most_of_a_kind(const struct intake *intake)
{
    return BATCHES_IN_HAND * intake->config->batch_size + 2 * intake->config->concurrency;
}

size_t intake_record_room(const struct intake *intake)
{
    int64_t batch_size = intake->config->batch_size;
    bool fits = intake->records + batch_size <= most_of_a_kind(intake);
    return fits && intake_has_bytes_left(intake) ? (size_t)batch_size : 0;
}

bool intake_has_bytes_left(const struct intake *intake)
{
    return intake->record_bytes < RECORD_BYTES_MAX;
}

bool intake_has_row_room(const struct intake *intake)
{
    return intake->rows < most_of_a_kind(intake);
}

struct slot *intake_first(const struct intake *intake)
{
    return TAILQ_FIRST(&intake->in_hand);
}
