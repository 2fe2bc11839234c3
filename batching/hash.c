#include "batching/hash.h"

#include <stdlib.h>

struct hash {
    const struct stripe_kind *kind;
    struct key_hasher *keys;
    struct text_table rows;
};

struct hash *hash_create(const struct stripe_kind *kind)
{
    struct hash *hash = must_alloc(1, sizeof *hash);
    *hash = (struct hash){.kind = kind, .keys = key_hasher_create()};
    return hash;
}

void hash_destroy(struct hash *hash)
{
    key_hasher_destroy(hash->keys);
    text_table_free(&hash->rows);
    free(hash);
}

void hash_slot(const struct hash *hash, struct slot *slot)
{
    const struct payment *payment = &slot->entry.payment;
    if (!payment->command)
        return;
    const char *lock = (payment->kind ? payment->kind : hash->kind)->locks(payment->command);
    slot->id = text_hash(payment->command->id);
    slot->lock = text_hash(lock ? lock : "");
}

void hash_ids(const struct hash *hash, const struct ledger_op *lookup)
{
    for (size_t i = 0; i < lookup->count; i++)
        hash_slot(hash, slot_of(lookup->entries[i]));
}

void hash_keys(struct hash *hash, const struct ledger_op *claim)
{
    for (size_t i = 0; i < claim->count; i++) {
        struct payment *payment = &claim->entries[i]->payment;
        if (claim->entries[i]->refusal || payment->key || payment->command->refund_of)
            continue;
        char key[KEY_SIZE];
        hash->kind->key(hash->keys, payment->command, key);
        payment->key = must_copy(key);
    }
}

const struct text_table *hash_rows(struct hash *hash, const struct op_result *result)
{
    text_table_clear(&hash->rows);
    for (size_t i = 0; i < result->row_count; i++)
        text_table_add(&hash->rows, result->rows[i].command.id, (void *)&result->rows[i]);
    return &hash->rows;
}
