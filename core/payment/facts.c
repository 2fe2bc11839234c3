#include "core/payment/facts.h"

#include <stdlib.h>
#include <string.h>

static int compare_runs(const void *a, const void *b)
{
    return strcmp(((const struct run_pause *)a)->run_id, ((const struct run_pause *)b)->run_id);
}

void facts_set_run_pauses(struct facts *facts, const struct run_pause *pauses, size_t count)
{
    facts_free(facts);
    facts->run_pauses = must_alloc(count, sizeof *pauses);
    facts->run_pause_count = count;
    for (size_t i = 0; i < count; i++) {
        facts->run_pauses[i] = pauses[i];
        facts->run_pauses[i].run_id = must_copy(pauses[i].run_id);
    }
    qsort(facts->run_pauses, count, sizeof *pauses, compare_runs);
}

void facts_free(struct facts *facts)
{
    for (size_t i = 0; i < facts->run_pause_count; i++)
        free((char *)facts->run_pauses[i].run_id);
    free(facts->run_pauses);
    facts->run_pauses = NULL;
    facts->run_pause_count = 0;
}

void facts_set_policy(struct facts *facts, const struct policy *in_force)
{
    facts->stripe_rate = in_force->stripe_rate;
    facts->endpoint_rate = in_force->endpoint_rate;
    facts->needs_approval = in_force->needs_approval;
    facts->max_age_ms = in_force->max_age_ms;
}

const struct run_pause *facts_run_pause(const struct facts *facts, const char *run_id,
                                        int64_t released_unix_ms)
{
    if (!run_id || facts->run_pause_count == 0)
        return NULL;
    const struct run_pause *pause =
        bsearch(&(struct run_pause){.run_id = run_id}, facts->run_pauses, facts->run_pause_count,
                sizeof *pause, compare_runs);
    return pause && (pause->canceled || pause->paused_unix_ms > released_unix_ms) ? pause : NULL;
}

const struct run_pause *facts_refund_pause(const struct facts *facts, const char *run_id,
                                           int64_t released_unix_ms)
{
    const struct run_pause *pause = facts_run_pause(facts, run_id, released_unix_ms);
    return pause && !pause->spares_refunds && pause->paused_unix_ms > released_unix_ms ? pause
                                                                                       : NULL;
}
