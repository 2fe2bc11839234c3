/* Bulk hashing, a batch at a time: xxHash of each id and customer, which every later table uses,
 * and SHA-256 for the Stripe keys of what is about to be claimed. A duplicate never costs a key. */
#pragma once

#include "batching/slot.h"
#include "core/stripe/kind.h"

struct hash;
struct hash *hash_create(const struct stripe_kind *kind);
void hash_destroy(struct hash *hash);

void hash_slot(const struct hash *hash, struct slot *slot);
void hash_ids(const struct hash *hash, const struct ledger_op *lookup);
void hash_keys(struct hash *hash, const struct ledger_op *claim);

/* The rows that an op returned, by id, until the next call. */
const struct text_table *hash_rows(struct hash *hash, const struct op_result *result);
