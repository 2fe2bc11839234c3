/* All that chargeonce finds doubtful. No money moves on a doubt until a person has accepted it by
 * its code, or has removed its cause. */
#pragma once

#include "core/base/buffer.h"

/* In the order in which they are shown. */
enum doubt {
    DOUBT_STATUS,
    DOUBT_TYPE,
    DOUBT_OTHER_AMOUNT,
    DOUBT_CREDIT,
    DOUBT_CURRENCY,
    DOUBT_METHOD,
    DOUBT_SPLIT,
    DOUBT_NO_DESTINATION,
    DOUBT_SPLIT_UNIT,
    DOUBT_MINIMUM,
    DOUBT_DECIMALS,
    DOUBT_RESAVED_ID,
    DOUBT_RESEMBLANCE,
    DOUBT_COMPACTION,
    DOUBT_ASKED_BEFORE,
    DOUBT_EARLIER_REFUND,

    DOUBT_UNNAMED_TYPE,
    DOUBT_REFUND_MEMBER,

    DOUBT_METHOD_RULED_OUT,
    DOUBT_MAYBE_PAID,
    DOUBT_COUNT
};

/* Where a doubt arises, which says what it does. */
enum doubt_place {
    DOUBT_IN_FILE = 1,   /* it stops the whole file; --accept takes its code */
    DOUBT_ON_TOPIC = 2,  /* the record is a dead letter with its code */
    DOUBT_IN_LEDGER = 4, /* the payment is held, with its code as the reason */
};

struct doubt_kind {
    const char *code;
    unsigned places;
    const char *way_on; /* in its first place, other than accepting it; with no full stop */
    const char *words;  /* of one in a file, for somebody who has no terminal; likewise */
};

const struct doubt_kind *doubt_kind(enum doubt doubt);

/* DOUBT_COUNT when no doubt has the code. */
enum doubt doubt_named(const char *code);

enum {
    DOUBT_ROWS_MAX = 10
};

/* The doubts of one file. Starts as {0}. */
struct doubts {
    struct doubt_met {
        bool is_accepted;
        int64_t count;
        char *text;                   /* about the first case; NULL without one */
        int64_t rows[DOUBT_ROWS_MAX]; /* the first that have it */
        size_t row_count;
        int64_t last_row;
    } of[DOUBT_COUNT];
};

/* Takes the values of --accept. */
MUST_USE bool doubts_accept(struct doubts *doubts, const char *const *codes, size_t count,
                            struct error *error);

/* `row` is 0 for a doubt of the file as a whole. A row counts once if its cases come together. */
void doubts_add(struct doubts *doubts, enum doubt doubt, int64_t row, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Forgets the cases of a doubt that a later row has dispelled. */
void doubts_drop(struct doubts *doubts, enum doubt doubt);

bool doubts_are_met(const struct doubts *doubts);

/* False when a doubt was met and is not accepted, with an error that names those. */
MUST_USE bool doubts_allow(const struct doubts *doubts, struct error *error);

/* Fills in the codes of those that were met and accepted, and returns how many they are. */
size_t doubts_list_accepted(const struct doubts *doubts, const char *codes[DOUBT_COUNT]);

void doubts_free(struct doubts *doubts);
