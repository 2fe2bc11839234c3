/* Turns Ctrl-C, SIGTERM and SIGHUP into an ordinary failure, so that everything is cleaned up. */
#pragma once

#include "core/base/base.h"

void interrupt_catch(void);

/* False once a signal has come. Safe from any thread. */
MUST_USE bool interrupt_check(struct error *error);

/* Sleeps, then checks. */
MUST_USE bool interrupt_sleep(int64_t duration_ms, struct error *error);
