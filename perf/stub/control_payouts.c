#include "perf/stub/balance.h"
#include "perf/stub/control.h"

void control_payout(struct stub *stub, struct call *call, json_t *body)
{
    const char *currency = "usd";
    int is_automatic = true;
    if (!control_unpack(call, body, "{s?s, s?b}", "currency", &currency, "automatic",
                        &is_automatic))
        return;
    struct payout draft = {.object.created = now_seconds(),
                           .currency = g_intern_string(currency),
                           .status = "pending",
                           .is_automatic = is_automatic};
    call_set_json(call, payout_describe(balance_pay_out(stub, &draft)));
}

void control_payout_status(struct stub *stub, struct call *call, json_t *body)
{
    static const char *const statuses[] = {"in_transit", "paid", "failed", "canceled", NULL};
    const char *id = NULL;
    const char *status = NULL;
    unsigned index = 0;
    if (!control_unpack(call, body, "{s:s, s:s}", "id", &id, "status", &status) ||
        !control_choose(call, status, statuses, &index))
        return;
    struct payout *payout = collection_get(&stub->payouts, stripe_id_read(PAYOUT_PREFIX, id));
    if (!payout) {
        call_reject_missing(call, 400, "id", id);
        return;
    }
    payout->status = statuses[index];
    payout->is_reconciled = true;
}
