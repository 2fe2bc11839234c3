#include "perf/stub/scripts.h"

#include "perf/stub/record.h"

struct script {
    size_t next;
    size_t count;
    bool repeat;
    struct step steps[];
};

void scripts_init(struct scripts *scripts)
{
    for (size_t match = 0; match < MATCH_COUNT; match++)
        scripts->by_match[match] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static struct script *parse_steps(json_t *steps, bool repeat, struct call *call)
{
    size_t count = json_array_size(steps);
    struct script *script = g_malloc0(sizeof *script + count * sizeof(struct step));
    script->count = count;
    script->repeat = repeat;
    for (size_t i = 0; i < count; i++) {
        if (!step_parse(&script->steps[i], json_array_get(steps, i), call)) {
            g_free(script);
            return NULL;
        }
    }
    return script;
}

bool scripts_add(struct scripts *scripts, json_t *body, struct call *call)
{
    const char *values[MATCH_COUNT] = {0};
    json_t *steps = NULL;
    int repeat = false;
    json_error_t error;
    if (json_unpack_ex(body, &error, JSON_STRICT, "{s?s, s?s, s?s, s:o, s?b}", "id",
                       &values[MATCH_ID], "customer", &values[MATCH_CUSTOMER], "payment_method",
                       &values[MATCH_METHOD], "steps", &steps, "repeat", &repeat) != 0)
        return call_reject(call, 400, NULL, NULL, "%s", error.text);

    size_t given = 0;
    size_t match = 0;
    for (size_t i = 0; i < MATCH_COUNT; i++) {
        if (values[i]) {
            given++;
            match = i;
        }
    }
    if (given != 1 || !json_is_array(steps))
        return call_reject(call, 400, NULL, NULL,
                           "give one of id, customer and payment_method, and a list of steps");

    struct script *script = parse_steps(steps, repeat, call);
    if (script)
        g_hash_table_insert(scripts->by_match[match], g_strdup(values[match]), script);
    return script != NULL;
}

void scripts_values_of(const struct payment *payment, const char *values[MATCH_COUNT])
{
    values[MATCH_ID] = payment_id_of(payment);
    values[MATCH_CUSTOMER] = payment->customer ? payment->customer->id : NULL;
    values[MATCH_METHOD] = payment->method;
}

bool scripts_take(struct scripts *scripts, const char *const values[MATCH_COUNT], struct step *step)
{
    for (size_t match = 0; match < MATCH_COUNT; match++) {
        struct script *script =
            values[match] ? g_hash_table_lookup(scripts->by_match[match], values[match]) : NULL;
        if (!script || script->next == script->count)
            continue;
        *step = script->steps[script->next];
        if (!script->repeat || script->next + 1 < script->count)
            script->next++;
        return true;
    }
    return false;
}
