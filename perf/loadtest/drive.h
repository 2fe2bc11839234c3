/* Running workers on a rig until they have finished the workload, and what was seen meanwhile. */
#pragma once

#include "perf/loadtest/rig.h"
#include "perf/loadtest/usage.h"

struct cpu_times {
    int64_t workers_us;
    int64_t stub_us;
    int64_t postgres_us;
};

/* Starts as {0}. */
struct observations {
    int64_t origin_ms; /* the Unix time at which the first command was due */
    struct cpu_times cpu;
    int64_t worker_peak_bytes; /* of the largest */
    int64_t stub_peak_bytes;
    bool gave_up; /* nothing moved for the plan's patience */

    bool killed;
    int64_t charges_at_kill;
    int64_t in_doubt_at_kill; /* rows that the dead worker left as `sending` */

    /* Sums over the looks at which the stub's charges had risen. */
    int64_t looks;
    int64_t active_statements;
    struct machine_time machine;
};

/* No worker is left when it returns. */
MUST_USE bool drive(struct rig *rig, const struct workload *workload, struct observations *seen,
                    struct error *error);
