/* The rules of an operator's decisions. A payment, the facts and an instruction go in; a change or
 * an objection comes out. None of them changes anything. */
#pragma once

#include "core/payment/facts.h"
#include "core/payment/state.h"

enum verb {
    VERB_PAUSE,
    VERB_PAUSE_RUN, /* for the payments of a run, once its pause is among the facts */
    VERB_RESUME,
    VERB_RESUME_RUN,
    VERB_RELEASE,
    VERB_CANCEL,
    VERB_RETRY,
    VERB_NOT_PAID,
    VERB_RESEND,
    VERB_PAID,
};

/* What a person asks for, and the settings that bear on it. */
struct instruction {
    enum verb verb;
    const char *payment_method; /* retry: a method, "default", or NULL for the payment's own */
    bool force;                 /* retry: even a card that the bank forbids */
    const char *stripe_id;      /* paid */
    bool closes_mismatch;       /* paid: an open mismatch of the payment names that id */
    bool ids_name_customers;
    int64_t settle_time_ms;
    int64_t stripe_timeout_ms;
};

/* A payment as the ledger holds it. The strings are borrowed, and all but the id may be NULL. */
struct stored_payment {
    const char *id;
    int64_t version; /* 0: there is no row, and nothing below is set */
    enum state state;
    const char *reason;
    const char *run_id;
    const char *customer_id;
    const char *currency;
    int64_t amount;
    const char *payment_method; /* NULL: the customer's default */
    const char *endpoint;
    const char *stripe_id;
    int64_t quiet_ms; /* since its last send */
    bool has_command;
    bool was_imported; /* needed only without a command */
    bool has_request;
    bool has_mismatch; /* an open one */
};

/* Every change also ends a worker's ownership, and makes an open payment due unless it is held.
 * The strings are static, or borrowed from the rule's arguments. */
struct change {
    enum state state;
    const char *reason; /* with the detail, in place of the payment's; either may be NULL */
    const char *detail;
    bool releases;          /* from this moment, it outranks an earlier pause of its run */
    const char *waived_cap; /* may be NULL */
    bool renews_key_window;
    const char *stripe_id; /* of a success */
    /* The next attempt, under a new key: the request, its outcome and any release are dropped. */
    bool starts_attempt;
    const char *payment_method; /* of that attempt; NULL: the customer's default */
    const char *used_method;    /* that default, when it was checked; NULL: the worker reads it */
};

/* The payments that a verb takes from a run or from the whole ledger. */
struct verb_scope {
    unsigned states;    /* STATE_BITs */
    const char *reason; /* NULL: any */
    /* It only stops money, so it holds for a payment that has changed within these states since it
     * was read. Any other verb's change is made at the version that the rule saw, or not at all. */
    bool any_version;
};
const struct verb_scope *decision_scope(enum verb verb);

/* Whether the payment is where the verb would put it, so that nothing is left to do. */
bool decision_is_met(enum verb verb, const struct stored_payment *payment);

/* What the ledger alone has to say. The change of a retry, a resend or a declaration of non-payment
 * is made only once the rules below agree. */
MUST_USE bool decision_rule(const struct instruction *instruction,
                            const struct stored_payment *payment, const struct facts *facts,
                            struct change *change, struct error *objection);

/* What an earlier attempt left at Stripe. Strings are "" where nothing is known. */
struct attempt {
    char stripe_id[256];
    enum state state; /* succeeded, processing or declined */
    bool is_payable;  /* no money is on its way, but the customer can still complete it */
    bool is_recorded; /* the ledger has it as a decline or a rejection */
    char method[256];
    char reason[64];
    char advice[64];
};

/* Whether the bank's answer forbids another try of the same card. */
bool decision_forbids_card(const struct attempt *attempt);

/* Takes in what the ledger or Stripe says of it; each may be NULL or "". A prohibition stays, since
 * Stripe forgets the decline of an intent that is canceled. */
void attempt_note_answer(struct attempt *attempt, const char *method, const char *reason,
                         const char *advice);

/* Whether a retry may use `method`: the change's own, or else the customer's present default. */
MUST_USE bool decision_allows_card(const struct instruction *instruction, const char *method,
                                   const struct attempt *attempts, size_t count,
                                   struct error *objection);

enum attempts_step {
    ATTEMPTS_GO_ON,    /* none has moved money or stands in the way */
    ATTEMPTS_CANCEL,   /* cancel this one at Stripe, and ask again */
    ATTEMPTS_WAIT,     /* this one is processing */
    ATTEMPTS_PAID,     /* the customer completed this one: the payment has succeeded */
    ATTEMPTS_MISMATCH, /* this one has succeeded, and the ledger does not know of it */
};

/* What the earlier attempts mean for the verb. Unless it may go on, *which is the one to blame. */
enum attempts_step decision_after_attempts(enum verb verb, const struct attempt *attempts,
                                           size_t count, size_t *which);
