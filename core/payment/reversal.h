/* Money that comes back after a charge: refunds, disputes and returned debits. */
#pragma once

#include "core/base/base.h"

/* A refund or a dispute. Every string is "" when absent. */
struct reversal {
    bool is_dispute;
    char id[256];
    char status[48];
    char reason[64]; /* of a failed refund: why it failed */
    int64_t amount;
    char currency[4];
    int64_t created_s;
    int64_t respond_by_s; /* 0: no deadline */
    char charge_id[256];
    char intent_id[256];
    /* From the metadata of a refund that a ledger made. */
    char ledger_name[128];
    char payment_id[512];
    char refund_id[512];
};

struct reversal_meaning {
    const char *kind; /* "refund", "dispute", or "return" for a debit that the bank took back */
    bool takes_money;
    bool needs_response;
};

/* A status that is not known takes the money, so that the books never show too much. */
struct reversal_meaning reversal_judge(const struct reversal *reversal);
