/* What the pipeline tells the log, in words. */
#pragma once

#include "batching/pipeline.h"

void notice(const struct pipeline_effects *effects, enum notice level, const char *event,
            const char *format, ...) PRINTF_LIKE(4, 5);

/* Each is about the reply or the entry that it is given. */
void notice_outage(const struct pipeline_effects *effects, const struct stripe_reply *reply);
void notice_dead_letter(const struct pipeline_effects *effects, const struct entry *entry);
void notice_unknown(const struct pipeline_effects *effects, const struct payment *payment);
void notice_mismatch(const struct pipeline_effects *effects, const struct payment *payment);
