#include "core/payment/reversal.h"

#include <string.h>

static bool is_returned_debit(const char *reason)
{
    return text_equal(reason, "insufficient_funds") || text_equal(reason, "bank_cannot_process") ||
           text_equal(reason, "incorrect_account_details");
}

struct reversal_meaning reversal_judge(const struct reversal *reversal)
{
    const char *status = reversal->status;
    if (!reversal->is_dispute)
        return (struct reversal_meaning){"refund", .takes_money = !text_equal(status, "failed") &&
                                                                  !text_equal(status, "canceled")};
    bool is_inquiry = strstr(status, "warning_") == status;
    return (struct reversal_meaning){
        is_returned_debit(reversal->reason) ? "return" : "dispute",
        .takes_money =
            !is_inquiry && !text_equal(status, "won") && !text_equal(status, "prevented"),
        .needs_response = strstr(status, "needs_response") != NULL,
    };
}
