/* What `sync` and `reconcile --record` have booked. */
#pragma once

#include "io/ledger/afterwards.h"

void booked_print(const struct booked *booked);
