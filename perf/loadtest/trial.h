/* One whole trial: set up, drive, judge, clean up. */
#pragma once

#include <jansson.h>

#include "io/cli/cli.h"
#include "io/commands/loadtest/loadtest.h"

/* The report that docs/performance.md describes, or NULL. `reading` has the rules for the plan's
 * file; rig_open says what is taken from `tuning`. */
json_t *trial_run(const struct plan *plan, const struct settings *reading,
                  const struct settings *tuning, struct error *error);

/* Done only if the money agrees, some was charged, and nothing is held, rejected or unknown. */
enum exit_status trial_status(const json_t *report);
