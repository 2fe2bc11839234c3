#include "io/commands/billing/forecast.h"

#include <inttypes.h>
#include <string.h>

#include "core/payment/rules.h"
#include "core/payment/stripe_options.h"
#include "io/commands/billing/billing.sql.h"
#include "io/commands/report/customer_name.h"
#include "io/ledger/cautions.h"
#include "io/ledger/facts.h"
#include "io/ledger/rows.h"
#include "io/sys/clock.h"

/* The caps follow these. */
static const char *const holds[][2] = {
    {"run_canceled", "the run's cancellation"},
    {"run_paused", "the run's pause"},
    {"too_old", "their age"},
    {HOLD_MAYBE_PAID, "a charge that may have paid them"},
    {HOLD_METHOD_RULED_OUT, "a card that must not be tried again"},
};

const char *forecast_hold_name(size_t hold)
{
    INVARIANT(hold < FORECAST_HOLD_COUNT);
    return hold < COUNT_OF(holds) ? holds[hold][0] : cap_name((enum cap)(hold - COUNT_OF(holds)));
}

const char *forecast_hold_words(size_t hold)
{
    INVARIANT(hold < FORECAST_HOLD_COUNT);
    return hold < COUNT_OF(holds) ? holds[hold][1] : cap_words((enum cap)(hold - COUNT_OF(holds)));
}

static const char *terms_key(struct forecast *forecast, const struct terms *terms)
{
    buffer_clear(&forecast->key);
    buffer_format(&forecast->key, "%" PRId64 "%s%s", terms->amount, terms->currency,
                  terms->customer_id);
    return forecast->key.data;
}

static bool load_payment(void *context, const PGresult *row, struct error *error)
{
    struct earlier {
        const char *id;
        struct terms terms;
    } earlier = {0};
    static const struct row_field fields[] = {
        ROW_FIELD(struct earlier, id),
        ROW_FIELD_AS(struct earlier, terms.customer_id, "customer_id"),
        ROW_FIELD_AS(struct earlier, terms.amount, "amount"),
        ROW_FIELD_AS(struct earlier, terms.currency, "currency"),
        {0},
    };
    struct forecast *forecast = context;
    row_read(row, 0, fields, &earlier);
    return scratch_map_put(&forecast->ids_by_terms, terms_key(forecast, &earlier.terms), earlier.id,
                           strlen(earlier.id), error);
}

static const char *usage_key(struct forecast *forecast, const char *cap, const char *currency,
                             const char *subject)
{
    buffer_clear(&forecast->key);
    buffer_format(&forecast->key, "%s%s%s", cap, currency, subject);
    return forecast->key.data;
}

static bool load_usage(void *context, const PGresult *row, struct error *error)
{
    struct usage {
        const char *cap;
        const char *currency;
        const char *subject;
        int64_t amount;
    } usage = {0};
    static const struct row_field fields[] = {
        ROW_FIELD(struct usage, cap),
        ROW_FIELD(struct usage, currency),
        ROW_FIELD(struct usage, subject),
        ROW_FIELD(struct usage, amount),
        {0},
    };
    struct forecast *forecast = context;
    row_read(row, 0, fields, &usage);
    const char *key = usage_key(forecast, usage.cap, usage.currency, usage.subject);
    return scratch_map_put(&forecast->cap_usage, key, &usage.amount, sizeof usage.amount, error);
}

/* A NULL method stands for the customer's default. No key of terms starts with a space. */
static const char *method_key(struct forecast *forecast, const char *customer_id,
                              const char *method)
{
    buffer_clear(&forecast->key);
    buffer_format(&forecast->key, " %s %s", customer_id, method ? method : "");
    return forecast->key.data;
}

/* Keeps the methods that are ruled out, with 'a' for all payments or 'm' for those without a
 * mandate, and for each charge's terms when the last was noted. */
static bool load_caution(void *context, const struct caution *caution, bool is_likely_default,
                         struct error *error)
{
    struct forecast *forecast = context;
    struct scratch_map *map = &forecast->cautions;
    const char *customer_id = caution->customer_id;
    if (caution->charge_id)
        return scratch_map_put(map,
                               terms_key(forecast, &(struct terms){customer_id, caution->amount,
                                                                   caution->currency, NULL}),
                               &caution->noted_unix_ms, sizeof caution->noted_unix_ms, error);
    const char *scope = caution_rules_out(caution)                       ? "a"
                        : text_equal(caution->ruling, RULING_NO_MANDATE) ? "m"
                                                                         : NULL;
    return !scope ||
           (scratch_map_put(map, method_key(forecast, customer_id, caution->method), scope, 1,
                            error) &&
            (!is_likely_default ||
             scratch_map_put(map, method_key(forecast, customer_id, NULL), scope, 1, error)));
}

bool forecast_begin(struct forecast *forecast, PGconn *db, const struct policy *in_force,
                    const char *run_id, struct error *error)
{
    facts_set_policy(&forecast->facts, in_force);
    forecast->facts.needs_approval = false; /* a plan shows what is charged once it is approved */
    forecast->caps = in_force->caps;
    forecast->problems = json_array();
    forecast->largest = json_object();
    forecast->lookalikes = json_array();
    if (!db)
        return true;
    return facts_read(db, &forecast->facts, error) &&
           cautions_stream(db, NULL, load_caution, forecast, error) &&
           (forecast->caps.count == 0 ||
            db_stream(db, SQL(forecast_cap_usage), load_usage, forecast, error)) &&
           db_stream(db, SQL(forecast_run_payments, .run_id = run_id), load_payment, forecast,
                     error);
}

static json_t *describe(const struct previewed *previewed)
{
    const struct command *command = previewed->command;
    char *name = customer_name_in(command->metadata);
    json_t *payment =
        json_pack("{s:s, s:s, s:s*, s:I, s:s, s:s}", "id", command->id, "customer",
                  command->customer_id, "name", name, "amount", (json_int_t)command->amount,
                  "currency", command->currency, "place", previewed->place);
    free(name);
    return payment;
}

static void note_largest(struct forecast *forecast, const struct previewed *previewed)
{
    const struct command *command = previewed->command;
    json_t *list = json_object_get(forecast->largest, command->currency);
    if (!list)
        json_object_set_new(forecast->largest, command->currency, list = json_array());
    size_t rank = json_array_size(list);
    while (rank > 0 && json_integer_value(json_object_get(json_array_get(list, rank - 1),
                                                          "amount")) < command->amount)
        rank--;
    if (rank < forecast->top) {
        json_array_insert_new(list, rank, describe(previewed));
        json_array_remove(list, forecast->top);
    }
}

static bool note_lookalike(struct forecast *forecast, const struct previewed *previewed,
                           struct error *error)
{
    const struct command *command = previewed->command;
    const char *key = terms_key(
        forecast, &(struct terms){command->customer_id, command->amount, command->currency, NULL});
    if (!scratch_map_get(&forecast->ids_by_terms, key, &forecast->value, error))
        return false;
    if (forecast->value.length == 0)
        return scratch_map_put(&forecast->ids_by_terms, key, command->id, strlen(command->id),
                               error);
    if (strcmp(forecast->value.data, command->id) != 0 &&
        (size_t)forecast->lookalike_count++ < forecast->top) {
        json_t *lookalike = describe(previewed);
        json_object_set_new(lookalike, "same_as", json_string(forecast->value.data));
        json_array_append_new(forecast->lookalikes, lookalike);
    }
    return true;
}

static void note_problem(struct forecast *forecast, const struct previewed *previewed)
{
    if (json_array_size(forecast->problems) < forecast->top)
        json_array_append_new(forecast->problems,
                              json_pack("{s:s, s:s, s:s}", "place", previewed->place, "code",
                                        previewed->refusal->code, "reason",
                                        previewed->refusal->reason));
}

/* NULL when the cap limits no total that this payment adds to. */
static const char *cap_key(struct forecast *forecast, enum cap cap, const struct command *command)
{
    const char *subject = cap_subject(cap, command);
    if (!subject || caps_limit(&forecast->caps, cap, command->currency) == CAP_NONE)
        return NULL;
    return usage_key(forecast, cap_name(cap), command->currency, subject);
}

/* Sets `held_for` to the name of the cap that holds the payment. If none does, it is NULL, and the
 * payment counts against the caps as if it were sent today and not declined. */
static bool apply_caps(struct forecast *forecast, const struct command *command,
                       const char **held_for, struct error *error)
{
    int64_t used[CAP_COUNT] = {0};
    for (enum cap cap = 0; cap <= CAP_DAY; cap++) {
        const char *key = cap_key(forecast, cap, command);
        if (key && !scratch_map_get(&forecast->cap_usage, key, &forecast->value, error))
            return false;
        if (key && forecast->value.length > 0)
            memcpy(&used[cap], forecast->value.data, sizeof used[cap]);
    }
    *held_for = caps_first_passed(&forecast->caps, command, used, 0);
    for (enum cap cap = 0; !*held_for && cap <= CAP_DAY; cap++) {
        const char *key = cap_key(forecast, cap, command);
        int64_t total = used[cap] + command->amount;
        if (key && !scratch_map_put(&forecast->cap_usage, key, &total, sizeof total, error))
            return false;
    }
    return true;
}

static void count(struct totals *totals, const struct command *command)
{
    totals_add(totals, command->currency, 1, command->amount);
}

static bool heed_cautions(struct forecast *forecast, const struct command *command,
                          struct arrival *arrival, struct error *error)
{
    struct buffer *value = &forecast->value;
    if (forecast->cautions.count == 0)
        return true;
    const char *key = method_key(forecast, command->customer_id, command->payment_method);
    if (!scratch_map_get(&forecast->cautions, key, value, error))
        return false;
    arrival->is_ruled_out = value->length > 0 && (value->data[0] == 'a' ||
                                                  !stripe_options_have_mandate(command->options));
    key = terms_key(
        forecast, &(struct terms){command->customer_id, command->amount, command->currency, NULL});
    if (!scratch_map_get(&forecast->cautions, key, value, error))
        return false;
    if (value->length > 0) {
        int64_t noted_ms = 0;
        int64_t now_ms = clock_unix_ms();
        memcpy(&noted_ms, value->data, sizeof noted_ms);
        arrival->may_be_paid = caution_reaches(noted_ms, now_ms - arrival->age_ms, now_ms);
    }
    return true;
}

static bool add_new(struct forecast *forecast, const struct previewed *previewed,
                    struct error *error)
{
    const struct command *command = previewed->command;
    struct arrival arrival = {
        .age_ms = previewed->timestamp_ms >= 0 ? clock_unix_ms() - previewed->timestamp_ms : 0,
        .published_unix_ms = max_i64(previewed->timestamp_ms, 0)};
    if (!heed_cautions(forecast, command, &arrival, error))
        return false;
    const char *reason = rules_admit(command, &arrival, &forecast->facts).reason;
    forecast->likely_held += text_equal(reason, HOLD_METHOD_RULED_OUT) && !command->payment_method;
    if (!reason && !apply_caps(forecast, command, &reason, error))
        return false;
    size_t hold = 0;
    while (reason && !text_equal(reason, forecast_hold_name(hold)))
        hold++;
    count(reason ? &forecast->held[hold] : &forecast->to_charge, command);
    if (!reason)
        pace_add(&forecast->pace, command->customer_id, !command->payment_method);
    note_largest(forecast, previewed);
    return note_lookalike(forecast, previewed, error);
}

bool forecast_add(void *context, const struct previewed *previewed, struct error *error)
{
    struct forecast *forecast = context;
    forecast->commands++;
    if (previewed->kind == PREVIEWED_NEW || previewed->kind == PREVIEWED_KNOWN) {
        const struct command *command = previewed->command;
        count(&forecast->payments, command);
        digest_add(&forecast->digest, command->id, command->customer_id, command->amount,
                   command->currency, command->options);
    }
    switch (previewed->kind) {
    case PREVIEWED_NEW:
        return add_new(forecast, previewed, error);
    case PREVIEWED_KNOWN:
        count(&forecast->known[previewed->state], previewed->command);
        return note_lookalike(forecast, previewed, error);
    case PREVIEWED_REPEAT:
        count(&forecast->repeats, previewed->command);
        return true;
    case PREVIEWED_CONFLICT:
        count(&forecast->conflicts, previewed->command);
        break;
    case PREVIEWED_INVALID:
        forecast->invalid++;
        break;
    }
    note_problem(forecast, previewed);
    return true;
}

void forecast_free(struct forecast *forecast)
{
    facts_free(&forecast->facts);
    pace_free(&forecast->pace);
    scratch_map_free(&forecast->cap_usage);
    scratch_map_free(&forecast->cautions);
    totals_free(&forecast->payments);
    totals_free(&forecast->to_charge);
    for (size_t i = 0; i < COUNT_OF(forecast->held); i++)
        totals_free(&forecast->held[i]);
    for (size_t i = 0; i < COUNT_OF(forecast->known); i++)
        totals_free(&forecast->known[i]);
    totals_free(&forecast->repeats);
    totals_free(&forecast->conflicts);
    json_decref(forecast->problems);
    json_decref(forecast->largest);
    json_decref(forecast->lookalikes);
    scratch_map_free(&forecast->ids_by_terms);
    buffer_free(&forecast->key);
    buffer_free(&forecast->value);
}
