/* `chargeonce sync`: runs every job now, to its end. */
#pragma once

#include "core/settings/settings.h"

/* A job that fails does not keep the others from running. */
MUST_USE bool sync_run(struct settings *settings, struct error *error);
