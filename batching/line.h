/* Each customer's payments stand in a line, since Stripe locks the customer for a charge. A worker
 * holds only the head of a long line. The rest is parked in the ledger, where it takes no room. */
#pragma once

#include "batching/slot.h"

struct line {
    struct hashed_text lock;
    int64_t length;   /* of the part in hand */
    bool has_parked;  /* so a newcomer goes to the ledger too, behind those */
    bool is_charging; /* one is ready for its call, or in it */
    struct slot_queue behind;
    char name[];
};

/* Starts as {0}, and is set to a length. */
struct lines {
    struct text_table table;
    int64_t length_max;
    char *barred; /* the customer whose line counts as full, or NULL */
};

enum line_entry {
    LINE_NEW,
    LINE_UNPARKED,
    LINE_RESEND, /* never parked, as its key window runs */
};

/* Sets slot->line, or is false: park the payment. */
MUST_USE bool lines_join(struct lines *lines, struct slot *slot, enum line_entry entry);
/* Does nothing for a slot in no line. True when its line now has room for more of its parked. */
MUST_USE bool lines_leave(struct lines *lines, struct slot *slot);

/* Tells an OP_TAKE how much to unpark of a line, and which lines have no room for that. */
void lines_list_full(const struct lines *lines, struct ledger_op *take);

/* The slots in hand have left, or are freed without looking at their lines again. */
void lines_free(struct lines *lines);
