/* How far one partition may be committed. Offsets arrive rising, perhaps with gaps, and finish in
 * any order. Memory follows the unfinished records alone, however many finish behind them. */
#pragma once

#include <sys/queue.h>

#include "core/base/base.h"

#define OFFSET_NONE INT64_C(-1)

/* Lives in whatever holds the record, from offset_tracker_add until offset_tracker_finish. */
struct tracked_offset {
    TAILQ_ENTRY(tracked_offset) link;
    int64_t offset;
};

struct offset_tracker {
    TAILQ_HEAD(, tracked_offset) unfinished;
    int64_t first; /* the first offset delivered */
    int64_t next;  /* one past the last */
};

void offset_tracker_init(struct offset_tracker *tracker);

/* An offset that comes again, or below an earlier one, is tracked like any other. */
void offset_tracker_add(struct offset_tracker *tracker, struct tracked_offset *entry,
                        int64_t offset);

/* The record must be durable in the ledger. */
void offset_tracker_finish(struct offset_tracker *tracker, struct tracked_offset *entry);

/* Everything before `offset` was delivered or needs no work: a tombstone, a transaction marker. */
void offset_tracker_reach(struct offset_tracker *tracker, int64_t offset);

/* Where a restart must read from, or OFFSET_NONE while nothing has finished. */
int64_t offset_tracker_position(const struct offset_tracker *tracker);
