#include "perf/stub/payments.h"

#include "perf/stub/balance.h"

void payment_end(struct stub *stub, struct payment *payment, enum payment_state state,
                 const struct decline *decline, const char *method)
{
    payment_prepare_change(payment);
    if (decline)
        payment->decline = decline;
    if (method)
        payment->method = method;
    if (state == PAYMENT_SUCCEEDED) {
        payment->has_no_charge = false;
        balance_add_charge(stub, payment);
    }
    record_settle(&stub->record, payment, state);
    events_of_state(&stub->events, payment);
}
