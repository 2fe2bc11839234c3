/* One array lookup for a batch tells duplicates, conflicts and new payments apart. */
#pragma once

#include "batching/slot.h"

struct filter;
struct filter *filter_create(int64_t batch_size);
void filter_destroy(struct filter *filter);

/* Unreadable records pass through too, so that a streak of them is counted in their order. */
void filter_add(struct filter *filter, struct slot *slot, int64_t now_ms);
void filter_withdraw(struct filter *filter, struct slot_queue *to, int64_t now_ms);

/* When the next lookup should start; INT64_MAX while nothing waits. */
int64_t filter_due_at(const struct filter *filter);
void filter_fill(struct filter *filter, struct ledger_op *lookup);

/* What the rows that the lookup found mean for one of its records. */
struct step filter_judge(struct filter *filter, struct slot *slot, const struct text_table *rows,
                         const struct facts *facts);
