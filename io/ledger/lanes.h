/* Runs the pipeline's ledger ops, each lane on a connection of its own. */
#pragma once

#include "batching/pipeline.h"
#include "io/ledger/statements.h"

struct lanes;

/* Takes the connections, and borrows the rest for its life. */
struct lanes *lanes_create(struct event_base *base, PGconn *connections[LANE_COUNT],
                           struct ledger_user *user, struct pipeline *pipeline);
void lanes_destroy(struct lanes *lanes);

/* Reports to pipeline_op_done, unless a lane fails first. */
void lanes_start(struct lanes *lanes, struct ledger_op *op);

/* Why the lanes are of no more use, or NULL. */
const char *lanes_failure(const struct lanes *lanes);
