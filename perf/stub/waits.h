/* Work put off until a time, or until the control API releases it. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define WAIT_FOREVER INT64_MAX

enum wait_reason {
    WAIT_LATENCY,
    WAIT_STEP,
    WAIT_OUTAGE,
};

struct wait {
    enum wait_reason reason;
    const char *payment_id; /* may be NULL; outlives the wait */
    void (*resume)(void *context);
    void *context;
};

struct waits {
    GSequence *by_time;
    int64_t held; /* those that wait for more than latency */
};

void waits_init(struct waits *waits);

/* With no delay, the work is done before this returns. */
void waits_add(struct waits *waits, int64_t delay_ms, struct wait wait);

/* Does what is due. Returns the milliseconds until more is, or -1 for never. */
int waits_run_due(struct waits *waits);

/* Resumes the waits of one payment id, or with NULL of all. Returns how many. */
int64_t waits_release(struct waits *waits, enum wait_reason reason, const char *payment_id);
