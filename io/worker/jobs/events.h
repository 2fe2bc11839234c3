/* The job that follows Stripe's events (docs/reports.md). A pass through Stripe's list notes the
 * events in the ledger, and then their objects are read and booked. Each step is committed before
 * the one that forgets it, and may be repeated, so the job can die at any point. */
#pragma once

#include "io/ledger/booking.h"

/* Stripe's lists were booked whole, starting at `began_ms` on the steady clock: no gap is left. */
MUST_USE bool events_close_gap(PGconn *db, int64_t began_ms, struct error *error);

struct events_trouble {
    bool has_gap;
    bool key_is_refused;
};
MUST_USE bool events_read_trouble(PGconn *db, struct events_trouble *trouble, struct error *error);
