#include "io/app/billing/gates.h"

#include <string.h>

static const char *usage_key(struct gates *gates, const char *cap, const char *currency,
                             const char *subject)
{
    buffer_clear(&gates->key);
    buffer_add_text(&gates->key, cap);
    buffer_add_text(&gates->key, currency);
    buffer_add_text(&gates->key, subject);
    return gates->key.data;
}

static bool load_usage(void *context, const PGresult *row, struct error *error)
{
    struct gates *gates = context;
    const char *key = usage_key(gates, db_text(row, 0, 0), db_text(row, 0, 1), db_text(row, 0, 2));
    return scratch_map_put(&gates->usage, key, &(int64_t){db_integer(row, 0, 3)}, sizeof(int64_t),
                           error);
}

bool gates_load(struct gates *gates, PGconn *db, struct error *error)
{
    if (!db_read_exists(db, "SELECT FROM chargeonce.pauses", DB_NO_PARAMS, &gates->all_paused,
                        error))
        return false;
    gates->run_pauses =
        db_query(db, "SELECT run_id, canceled FROM chargeonce.run_pauses", DB_NO_PARAMS, error);
    return gates->run_pauses &&
           (gates->caps.count == 0 ||
            db_stream(db,
                      "SELECT cap, currency, subject, amount FROM chargeonce.cap_usage_scanned"
                      " WHERE day IN ((now() AT TIME ZONE 'UTC')::date, 'infinity')",
                      DB_NO_PARAMS, load_usage, gates, error));
}

static enum gate gate_of_run(const struct gates *gates, const char *run_id)
{
    for (int row = 0; row < PQntuples(gates->run_pauses); row++)
        if (text_equal(db_text(gates->run_pauses, row, 0), run_id))
            return db_boolean(gates->run_pauses, row, 1) ? GATE_RUN_CANCELED : GATE_RUN_PAUSED;
    return GATE_OPEN;
}

/* The key of the total that the cap limits, or NULL when it limits none for this payment. */
static const char *total_key(struct gates *gates, enum cap cap, const struct command *command)
{
    const char *const subjects[CAP_COUNT] = {
        [CAP_CUSTOMER_DAY] = command->customer_id, [CAP_RUN] = command->run_id, [CAP_DAY] = ""};
    if (!subjects[cap] || caps_limit(&gates->caps, cap, command->currency) == CAP_NONE)
        return NULL;
    return usage_key(gates, cap_name(cap), command->currency, subjects[cap]);
}

static bool pass_caps(struct gates *gates, const struct command *command, enum gate *gate,
                      struct error *error)
{
    int64_t totals[CAP_COUNT] = {0};
    for (enum cap cap = 0; cap <= CAP_DAY; cap++) {
        const char *key = total_key(gates, cap, command);
        if (key && !scratch_map_get(&gates->usage, key, &gates->value, error))
            return false;
        if (key && gates->value.length > 0)
            memcpy(&totals[cap], gates->value.data, sizeof totals[cap]);
        totals[cap] += command->amount;
        if ((key || cap == CAP_CHARGE) &&
            totals[cap] > caps_limit(&gates->caps, cap, command->currency)) {
            *gate = (enum gate)(GATE_CAP + cap);
            return true;
        }
    }
    for (enum cap cap = 0; cap <= CAP_DAY; cap++) {
        const char *key = total_key(gates, cap, command);
        if (key && !scratch_map_put(&gates->usage, key, &totals[cap], sizeof totals[cap], error))
            return false;
    }
    return true;
}

bool gates_pass(struct gates *gates, const struct command *command, int64_t timestamp_ms,
                enum gate *gate, struct error *error)
{
    *gate = gate_of_run(gates, command->run_id);
    if (*gate == GATE_OPEN && timestamp_ms >= 0 && timestamp_ms < gates->oldest_ms)
        *gate = GATE_TOO_OLD;
    return *gate != GATE_OPEN || gates->caps.count == 0 || pass_caps(gates, command, gate, error);
}

void gates_free(struct gates *gates)
{
    PQclear(gates->run_pauses);
    scratch_map_free(&gates->usage);
    buffer_free(&gates->key);
    buffer_free(&gates->value);
}
