/* Judging a finished trial. The commands and the stub's charges are loaded beside the ledger, and
 * the three are compared there. */
#pragma once

#include "perf/loadtest/rig.h"

MUST_USE bool evidence_load(struct rig *rig, const struct workload *workload, struct error *error);

/* The report's member "money", or NULL. */
json_t *evidence_money(const struct rig *rig, int64_t stub_declines, struct error *error);

/* An object with the report's members latency_ms, commit_ms, busiest_customer_payments and
 * timeline, or NULL. `origin_ms` is by our clock, which need not be the database's. */
json_t *evidence_times(const struct rig *rig, int64_t origin_ms, int64_t arrival_rate,
                       struct error *error);
