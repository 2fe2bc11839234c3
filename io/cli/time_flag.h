/* A moment as the command line names it. */
#pragma once

#include "core/base/base.h"

/* Reads the TIME of `flag`: "2026-12-01", "2026-12-01T09:30:00+01:00" (UTC without a zone), "now",
 * or a duration before `now_ms` such as "24h". */
MUST_USE bool time_flag_parse(const char *flag, const char *text, int64_t now_ms, int64_t *unix_ms,
                              struct error *error);
