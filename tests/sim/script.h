/* The frame of a scripted test: a calm world with one partition, in which the test causes one fault
 * by hand. The checkers watch throughout. */
#pragma once

#include <criterion/criterion.h>

#include "tests/sim/world.h"

/* Every payment has a customer of its own and a good card. No worker runs yet. */
struct world *script_begin(int payments);
struct worker *script_add_worker(void);

/* Publishes the commands of payments `first` to `last`, both included. */
void script_publish(int first, int last);

/* Runs for a while, and fails the test if a promise is broken. */
void script_run(int64_t duration_ms);

int script_count(enum state state);
int64_t script_committed(void);

/* Ends the faults, and demands closed books in which Stripe has been paid exactly `charges` times.
 */
void script_end(int charges);
