/* What a bank's answer means for another try of the same card. A code or an advice may be NULL or
 * "". A decline that is neither soft nor forbidding is for a person or a new card. */
#pragma once

#include "core/base/base.h"

/* Whether a schedule may try again. */
bool decline_is_soft(const char *code, const char *advice);

/* Gives each pair for which that is true in turn, for the ledger's table of them. False past the
 * last. */
bool decline_soft_pair(size_t place, const char **code, const char **advice);

/* The code or the advice that forbids the card, or NULL. */
const char *decline_prohibition(const char *code, const char *advice);
