/* The inside of the pipeline, shared by the files of its stages. */
#pragma once

#include "batching/breaker.h"
#include "batching/offset_tracker.h"
#include "batching/pipeline.h"
#include "batching/rate.h"
#include "core/base/text_table.h"
#include "core/payment/key.h"
#include "core/stripe/match.h"

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum stage {
    /* No row is ours yet. Such a slot can be dropped: its record comes again. */
    STAGE_LOOKUP,
    STAGE_CLAIM, /* new, and waits for room to send */
    STAGE_STORE, /* a dead letter, or a row that is not to be sent */
    /* The row is ours. */
    STAGE_BEGIN,
    STAGE_READY,
    STAGE_BACKOFF,
    STAGE_RECORD,
    /* In no queue of the pipeline's. */
    STAGE_BEHIND,  /* another call for its customer */
    STAGE_SHELVED, /* unclaimed when the worker began to stop */
    STAGE_CALL,
    STAGE_OP,
};
enum {
    STAGE_COUNT = STAGE_OP + 1,
    QUEUE_COUNT = STAGE_BEHIND
};

enum errand {
    ERRAND_CHARGE,
    ERRAND_CUSTOMER,
    ERRAND_POLL,
    ERRAND_LIST
};

TAILQ_HEAD(slot_queue, slot);

struct partition {
    TAILQ_ENTRY(partition) link;
    const char *topic;
    int32_t number;
    uint64_t assignment;
    struct offset_tracker tracker;
    int64_t stored;
    int64_t hold_below;
    bool at_end;
};

/* A look-up at Stripe, between its pages. */
struct search {
    struct stripe_match match;
    char after[256];
};

/* A record or a row, from its arrival to its end. It is never freed while an op or a call has it,
 * so a late reply always finds the slot that asked. */
struct slot {
    struct entry entry; /* first, so that an op's entries are its slots */
    TAILQ_ENTRY(slot) link;
    TAILQ_ENTRY(slot) all_link;
    enum stage stage;

    struct partition *partition; /* NULL for a taken row, and once revoked */
    struct tracked_offset tracked;
    const char *hold_reason; /* static */
    bool counted;            /* towards the streak of dead letters */
    bool ends_streak;

    bool owned;
    enum state stored_state; /* what the ledger holds */
    int64_t claim;
    uint64_t epoch;
    int64_t released_unix_ms;
    int64_t first_sent_unix_ms;

    bool doubt;    /* a send may have run without our knowing the result */
    bool has_word; /* entry.state is Stripe's own word, to be kept even if the write loses */
    bool stopped;  /* pipeline_call_may_leave refused the call */
    int tries;
    int64_t send_by_ms;
    int64_t resend_by_ms;
    int64_t wake_at_ms;
    int64_t not_due_before_ms; /* once it has opened the breaker */

    enum errand errand;
    struct call call;
    char *call_text; /* the key of a charge; the path of a read */
    struct search *search;
    struct slot_queue behind; /* slots that wait for this one's call */
};

struct lane {
    struct ledger_op op;
    bool busy;
    int64_t started_at_ms;
};

struct streak {
    char code[64];
    int64_t length;
};

struct pipeline {
    struct pipeline_config config;
    struct pipeline_effects effects;
    struct pipeline_status status;
    int64_t now_ms;
    int64_t wake_at_ms;
    uint64_t random;
    struct key_hasher *hasher;
    struct text_table ids; /* scratch, for one op */
    bool stopping;

    struct slot_queue all;
    struct slot_queue queues[QUEUE_COUNT];
    int64_t queued_at_ms[QUEUE_COUNT]; /* when each was last empty */
    int64_t counts[STAGE_COUNT];
    int64_t record_slots;
    size_t record_bytes;

    TAILQ_HEAD(, partition) partitions;
    char **topics; /* every name seen, so that slots can borrow them */
    size_t topic_count;
    uint64_t assignments;
    bool assigned;

    struct lane lanes[LANE_COUNT];
    bool connected;
    uint64_t epoch; /* rises whenever the ledger is lost */
    int64_t claims;
    int64_t record_limit;
    bool recovering; /* outcomes from an earlier connection come first */

    int64_t beat_at_ms;
    int64_t lease_until_ms;
    int64_t ledger_clock_ms; /* add to now_ms for the ledger's Unix time */
    bool heard;              /* a heartbeat has answered since pipeline_ledger_up */
    bool has_imports;
    bool has_due;
    struct run_pause *run_pauses;
    size_t run_pause_count;
    struct pipeline_status at_beat; /* the counts when the last heartbeat started */
    int64_t beat_started_ms;
    int64_t pace; /* calls a second, lately */

    struct streak rejections;
    struct streak letters;
    const char *pause_cause; /* a pause of ours that the ledger has yet to hold */
    struct error pause_detail;

    struct rate rate;
    bool hungry;
    struct breaker breaker;
    struct call probe;
    bool probing;
    struct text_table customers; /* the slot whose charge is in flight */
    int64_t backoff_wake_at_ms;
};

/* pipeline.c */
void pipeline_wake_by(struct pipeline *pipeline, int64_t at_ms);
void pipeline_notify(struct pipeline *pipeline, enum notice level, const char *event,
                     const char *format, ...) PRINTF_LIKE(4, 5);
/* Connected, not paused and not stopping. */
bool pipeline_is_working(const struct pipeline *pipeline);

/* slot.c */
struct slot *slot_create(struct pipeline *pipeline, enum stage stage);
void slot_move(struct pipeline *pipeline, struct slot *slot, enum stage stage);
/* Its record, if it has one that is still ours, is durable in the ledger. */
void slot_finish(struct pipeline *pipeline, struct slot *slot);
/* Frees it, and leaves its offset unfinished for good; only for a partition that is given up. */
void slot_drop(struct pipeline *pipeline, struct slot *slot);
/* Replaces one of the entry's strings with a copy; "" stores NULL. */
void slot_set(char **field, const char *text);

/* op.c */
struct ledger_op *op_open(struct pipeline *pipeline, enum op_lane lane, enum op_kind kind);
/* Adds the slot, unless the op writes and has its payment already. */
bool op_add(struct pipeline *pipeline, struct ledger_op *op, struct slot *slot);
void op_start(struct pipeline *pipeline, struct ledger_op *op);
struct slot *op_slot(const struct ledger_op *op, size_t index);
/* Whether a queue holds a full batch or has waited long enough. */
bool op_is_ripe(struct pipeline *pipeline, enum stage stage, int64_t linger_ms);
/* The returned row with this id, while the op's result is being handled. */
const struct ledger_row *op_row(const struct pipeline *pipeline, const char *id);

/* partitions.c */
struct partition *partitions_find(const struct pipeline *pipeline, const char *topic,
                                  int32_t number);
void partitions_revoke_all(struct pipeline *pipeline);
bool partitions_all_read(const struct pipeline *pipeline);
bool partitions_all_stored(const struct pipeline *pipeline);
void partitions_list_checkpoints(const struct pipeline *pipeline, struct beat *beat);
void partitions_store_checkpoints(struct pipeline *pipeline, const struct beat *beat);

/* intake.c */
void intake_step(struct pipeline *pipeline);
void intake_lookup_done(struct pipeline *pipeline, const struct ledger_op *op);

/* claiming.c */
/* How many more payments may be made ours now. */
int64_t claiming_room(const struct pipeline *pipeline);
void claiming_step(struct pipeline *pipeline);
void claiming_claim_done(struct pipeline *pipeline, const struct ledger_op *op);
void claiming_begin_done(struct pipeline *pipeline, const struct ledger_op *op);
void claiming_fix_request(struct pipeline *pipeline, struct slot *slot, const char *method);

/* resolver.c */
void resolver_step(struct pipeline *pipeline);
void resolver_take_done(struct pipeline *pipeline, const struct ledger_op *op,
                        const struct op_result *result);
/* Chooses the next errand of an open row that is ours. */
void resolver_plan(struct pipeline *pipeline, struct slot *slot);
void resolver_search(struct pipeline *pipeline, struct slot *slot);
char *resolver_read_path(const struct slot *slot);
void resolver_read_done(struct pipeline *pipeline, struct slot *slot,
                        const struct stripe_reply *reply);

/* calls.c */
void calls_step(struct pipeline *pipeline);
void calls_enqueue(struct pipeline *pipeline, struct slot *slot, enum errand errand);
/* Repeats the errand after a wait. False when its tries are used up. */
bool calls_retry(struct pipeline *pipeline, struct slot *slot);
void calls_note_answer(struct pipeline *pipeline, bool throttled);
/* A failure that is Stripe's or the key's, not the payment's. */
void calls_note_failure(struct pipeline *pipeline, struct slot *slot,
                        const struct stripe_reply *reply);

/* answers.c */
void answers_charge_done(struct pipeline *pipeline, struct slot *slot,
                         const struct stripe_reply *reply);

/* recording.c */
void recording_step(struct pipeline *pipeline);
void recording_done(struct pipeline *pipeline, const struct ledger_op *op);
/* Writes an outcome, whose reason, detail and Stripe id the entry has. */
void recording_conclude(struct pipeline *pipeline, struct slot *slot, enum state state);
/* Hands an open row to the resolver: at once if it was not `tried`, else after a widening wait. */
void recording_park(struct pipeline *pipeline, struct slot *slot, bool tried);
/* Decides about Stripe's word whose write lost, given the row as it is now, or NULL. */
void recording_reconsider(struct pipeline *pipeline, struct slot *slot,
                          const struct ledger_row *row);

/* heartbeat.c */
void heartbeat_step(struct pipeline *pipeline);
void heartbeat_done(struct pipeline *pipeline, const struct ledger_op *op,
                    const struct op_result *result);
/* The pause of the slot's run that applies to it, or NULL. */
const struct run_pause *heartbeat_run_pause(const struct pipeline *pipeline,
                                            const struct slot *slot);
void heartbeat_forget_run_pauses(struct pipeline *pipeline);
/* Counts one more of a code, or ends the streak for NULL. True each time it reaches the limit. */
bool heartbeat_extend_streak(struct streak *streak, const char *code);
void heartbeat_ask_pause(struct pipeline *pipeline, const char *cause, const char *what,
                         const char *code);
