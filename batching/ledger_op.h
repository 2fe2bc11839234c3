/* What the pipeline asks of the ledger. Each op is one transaction, and its result is reported only
 * once that has committed. io/ledger/sql/ holds the statement for each. */
#pragma once

#include "core/payment/command.h"
#include "core/payment/facts.h"
#include "core/payment/state.h"
#include "core/stripe/request.h"

enum op_kind {
    /* Returns the rows with the entries' ids, and with their event ids if `with_event_ids`. */
    OP_LOOKUP,
    /* Inserts the rows that do not exist, as version 1 and, if queued or sending, owned under
     * `claim`; completes placeholders; stores dead letters. Returns the ids it changed. */
    OP_CLAIM,
    /* Takes up to `limit` rows that are due, under `claim`, raising their versions. Returns them
     * whole; one that was `sending` comes back as `unknown`. */
    OP_TAKE,
    /* Stamps the send time of rows still at their version, and makes the queued ones `sending` with
     * their request, unless a cap holds them. Returns the ids that may be sent. */
    OP_BEGIN,
    /* Writes the state of rows still at their version and ends their ownership; stores mismatches
     * whatever the version. Returns the ids it wrote. */
    OP_RECORD,
    /* The heartbeat: see struct beat. */
    OP_BEAT,
};

/* Ops of one lane run one at a time, and the lanes side by side. */
enum op_lane {
    LANE_READ,
    LANE_CLAIM,
    LANE_RECORD,
    LANE_BEAT
};
enum {
    LANE_COUNT = LANE_BEAT + 1
};

enum {
    DUE_NEVER = -1
};

/* One record or payment in an op. It owns its strings, and a string that is not known is NULL. */
struct entry {
    struct command *command; /* NULL for a record that could not be read */
    char *key;               /* of attempt 1 */
    enum state state;        /* to write */
    int version;             /* expected */
    int attempt;
    int checks;

    enum stripe_api api;
    char *api_version;
    char *request;

    char *stripe_id;
    char *request_id;
    char *reason;
    char *detail;
    int64_t due_in_ms; /* or DUE_NEVER */
    bool forbid_resend;

    char *mismatch_id; /* a payment at Stripe that contradicts the row */
    bool mismatch_only;
    bool is_fill; /* OP_CLAIM: the row exists and lacks the command's terms or key */

    /* OP_CLAIM: with a refusal, the entry is a dead letter. */
    struct refusal *refusal;
    const char *topic; /* borrowed */
    int32_t partition;
    int64_t offset;
    void *value;
    size_t value_length;
    bool is_new_letter; /* out */
};

/* A row that an op returns. Everything is borrowed. */
struct ledger_row {
    struct command command; /* OP_LOOKUP gives the id and the terms; OP_TAKE all but order_id */

    /* OP_LOOKUP and OP_TAKE */
    enum state state;
    int version;
    int attempt;
    const char *stripe_id;
    bool needs_fill;

    /* OP_TAKE */
    const char *key;
    int checks;
    enum stripe_api api;
    const char *api_version;
    const char *request;
    const char *reason;
    const char *detail;
    int64_t key_age_ms; /* by the ledger's clock; negative when a resend is forbidden */
    int64_t first_sent_unix_ms;
    int64_t released_unix_ms; /* 0: never */
};

struct checkpoint {
    const char *topic;
    int32_t partition;
    int64_t position;
    uint64_t assignment;
};

/* What a heartbeat writes. It also retires dead workers. */
struct beat {
    bool hungry;
    double rate_used;
    struct checkpoint *checkpoints;
    size_t checkpoint_count;
    /* Claims numbered below `claims_below` that are not in `open_claims` are over. */
    int64_t claims_below;
    int64_t *open_claims;
    size_t open_claim_count;
    int64_t duplicates; /* since the last beat */
    int64_t tombstones;
    const char *pause_cause; /* to set; may be NULL */
    const char *pause_detail;
    bool ask_drained;
};

struct ledger_op {
    enum op_kind kind;
    enum op_lane lane;
    struct entry **entries; /* no two write the same payment */
    size_t count;
    bool with_event_ids;
    int64_t claim;
    int64_t limit;
    struct beat beat;
};

/* Everything is borrowed. */
struct op_result {
    const struct ledger_row *rows;
    size_t row_count;
    int64_t now_unix_ms; /* the ledger's clock; OP_BEAT only, like all below */
    bool alive;          /* false: this worker was given up for dead */
    double rate_share;
    const char *pause; /* why all workers are paused, or NULL */
    const struct run_pause *run_pauses;
    size_t run_pause_count;
    bool has_imports;
    bool has_due; /* OP_TAKE would find a row */
    /* When asked: no other worker has a claim, and no row waits that is queued or has checks 0. */
    bool drained;
};
