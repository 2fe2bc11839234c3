/* Where a partition is read from, when Kafka and the ledger each have an offset for it.
 *
 * A topic that is deleted and made again reuses its offsets, and Kafka tells no reader. So an
 * offset travels with a mark, a record of the log that it was counted in, and is believed only
 * while the log still has that record. */
#pragma once

#include "core/base/buffer.h"

/* The ledger stores these numbers. */
enum mark_kind {
    MARK_UNKNOWN = 0, /* the offset came with none */
    MARK_EMPTY = 1,   /* the log has no record before the offset */
    MARK_FIRST = 2,   /* the log's first record */
    MARK_RECORD = 3,
};

struct mark {
    enum mark_kind kind;
    int64_t offset;
    int64_t hash;
};

/* The time is part of it, so a command that is published again makes another mark. */
struct mark mark_of_record(int64_t offset, int64_t timestamp_ms, const void *value, size_t length);
bool mark_equal(struct mark a, struct mark b);

/* The offsets that a partition's log holds: from `low` up to, and without, `high`. */
struct log_range {
    int64_t low;
    int64_t high;
};

/* What a log has in a mark's place: its first record, or for MARK_RECORD its first from the mark's
 * offset on, or for MARK_UNKNOWN any recent one. Where there is none, `found` is MARK_EMPTY. */
struct log_sample {
    struct mark found;
    struct log_range range;
};

enum log_identity {
    LOG_SAME,
    LOG_REPLACED, /* the topic was made again, or the log has lost its end */
    LOG_UNSURE,   /* there is no mark, or retention or compaction has removed it */
};

/* Whether the sampled log is the one that was read up to `offset`. */
enum log_identity position_identify(struct mark mark, int64_t offset, struct log_sample log);

/* A partition's checkpoint in the ledger. */
struct position {
    int64_t offset;
    struct mark mark;
    int64_t hold_below;    /* new payments before this offset enter as held */
    int64_t skipped_below; /* records before it may have been left to an earlier consumer */
};

/* One partition, as Kafka and the ledger see it. */
struct partition_view {
    const char *topic;
    int32_t partition;
    int64_t committed; /* the group's offset; negative: none */
    bool has_checkpoint;
    struct position checkpoint; /* else zero */
    struct log_sample log;      /* for the checkpoint's mark */
};

/* The Kafka witness: how far the group is past the checkpoint. Above 0, the ledger lost writes. */
int64_t position_ahead_by(const struct partition_view *view);

/* Move the group first and store the checkpoint second: a plan that was cut short is then made
 * again. A higher `hold_below` must be stored before either. */
struct position_plan {
    int64_t committed; /* negative: none, so the log is read from its start */
    struct position checkpoint;
};

/* For a worker that is given the partition, once the witness has passed. False when retention has
 * removed records that were never read. */
MUST_USE bool position_plan_start(const struct partition_view *view, struct position_plan *plan,
                                  struct error *error);

/* For `resume --reread` and `resume --accept-offsets`. Each says in `summary` what it does, and
 * nothing when there is nothing to do. */
struct position_plan position_plan_reread(const struct partition_view *view,
                                          struct buffer *summary);
struct position_plan position_plan_accept(const struct partition_view *view,
                                          struct buffer *summary);

/* The two reasons why a worker cannot go on, in words. */
void position_explain_removed(const char *topic, int32_t partition, int64_t from, int64_t low,
                              struct error *error);
void position_explain_replaced(const char *topic, struct error *error);
