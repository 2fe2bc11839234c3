/* Asking Stripe about one payment, for the guards of `retry` and `resolve`. */
#pragma once

#include "core/stripe/match.h"
#include "io/cli/decide.h"
#include "io/stripe/client.h"

/* A client whose key belongs to the ledger's account and mode: any other would find no money where
 * there is some. NULL, with decider->error filled, when there is none. */
struct stripe_client *inquiry_connect(struct decider *decider);

/* The usual steps of a decision, with *client connected while the verb's guard runs. */
MUST_USE bool inquiry_decide(struct decider *decider, const struct verb *verb,
                             struct stripe_client **client);

/* Runs a query whose one cell is an objection, or NULL when there is none. */
enum check inquiry_object(struct decider *decider, const char *sql, struct db_params params,
                          struct error *error);

/* Lists the customer's payments at every endpoint that an attempt used. Allowed when none of this
 * payment's has succeeded or is processing. A success that contradicts an end state is kept as a
 * mismatch. For an unknown payment, it asks about somebody else's charges of the same amount. */
enum check inquiry_rule_out_money(struct decider *decider, struct stripe_client *client,
                                  const struct selected *payment, struct error *error);
