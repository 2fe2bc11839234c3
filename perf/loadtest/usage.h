/* What processes on this machine have used so far, from /proc. What cannot be read counts as 0. */
#pragma once

#include <sys/types.h>

#include "core/base/base.h"

int64_t usage_cpu_us(pid_t pid);

/* With its children, living or ended. */
int64_t usage_family_cpu_us(pid_t pid);

int64_t usage_peak_rss_bytes(pid_t pid);

/* The parent of a process whose command line holds `text`, else 0. */
pid_t usage_parent_if_titled(pid_t pid, const char *text);

/* Of all cores together, in clock ticks. */
struct machine_time {
    int64_t busy;
    int64_t total;
};
struct machine_time usage_machine_time(void);
