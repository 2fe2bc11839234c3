#include "perf/stub/control.h"

#include "perf/stub/insert.h"

bool control_unpack(struct call *call, json_t *body, const char *format, ...)
{
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    int status = json_vunpack_ex(body, &error, JSON_STRICT, format, arguments);
    va_end(arguments);
    return status == 0 || call_reject(call, 400, NULL, NULL, "%s", error.text);
}

bool control_choose(struct call *call, const char *word, const char *const *choices,
                    unsigned *index)
{
    g_autoptr(GString) expected = g_string_new(NULL);
    for (*index = 0; choices[*index]; ++*index) {
        if (g_str_equal(word, choices[*index]))
            return true;
        g_string_append_printf(expected, " %s", choices[*index]);
    }
    return call_reject(call, 400, NULL, NULL, "%s is not one of:%s", word, expected->str);
}

static void change_config(struct stub *stub, struct call *call, json_t *body)
{
    g_autofree char *problem = config_change(&stub->config, body);
    if (problem)
        call_reject(call, 400, NULL, NULL, "%s", problem);
    else
        call_set_json(call, config_describe(&stub->config));
}

static void add_script(struct stub *stub, struct call *call, json_t *body)
{
    scripts_add(&stub->scripts, body, call);
}

static void add_cancel_script(struct stub *stub, struct call *call, json_t *body)
{
    scripts_add(&stub->cancel_scripts, body, call);
}

static void set_outage(struct stub *stub, struct call *call, json_t *body)
{
    static const char *const modes[] = {"none", "401", "403", "429",  "500", "502",
                                        "503",  "504", "cut", "hang", NULL};
    static const char *const names[] = {"all",       "creates", "reads", "lists",
                                        "customers", "cancels", NULL};
    static const enum scope scopes[] = {SCOPE_ALL,   SCOPE_CREATES,   SCOPE_READS,
                                        SCOPE_LISTS, SCOPE_CUSTOMERS, SCOPE_CANCELS};
    const char *mode = NULL;
    const char *scope = "all";
    json_int_t after = 0;
    unsigned index = 0;
    if (!control_unpack(call, body, "{s:s, s?s, s?I}", "mode", &mode, "scope", &scope, "after",
                        &after) ||
        !control_choose(call, mode, modes, &index) || !control_choose(call, scope, names, &index))
        return;
    stub->outage = (struct outage){step_kind_named(mode), scopes[index], MAX(after, 0)};
    waits_release(&stub->waits, WAIT_OUTAGE, NULL);
}

static void release(struct stub *stub, struct call *call, json_t *body)
{
    const char *id = NULL;
    if (!control_unpack(call, body, "{s?s}", "id", &id))
        return;
    json_int_t released = waits_release(&stub->waits, WAIT_STEP, id);
    call_set_json(call, json_pack("{s:I}", "released", released));
}

static struct payment *find_processing(const struct store *store, const char *id)
{
    for (enum endpoint endpoint = 0; endpoint < ENDPOINT_COUNT; endpoint++) {
        struct payment *payment = store_find(store, endpoint, id);
        if (payment && payment->state == PAYMENT_PROCESSING)
            return payment;
    }
    for (unsigned i = 0; i < store->payments->len; i++) {
        struct payment *payment = store->payments->pdata[i];
        if (payment->state == PAYMENT_PROCESSING && payment->tally &&
            g_str_equal(payment->tally->id, id))
            return payment;
    }
    return NULL;
}

static void settle(struct stub *stub, struct call *call, json_t *body)
{
    const char *id = NULL;
    int succeed = true;
    struct decline codes = {0};
    if (!control_unpack(call, body, "{s:s, s:b, s?s, s?s}", "id", &id, "succeed", &succeed,
                        "decline_code", &codes.decline_code, "advice_code", &codes.advice_code))
        return;
    struct payment *payment = find_processing(&stub->store, id);
    if (!payment) {
        call_reject(call, 400, NULL, NULL, "no payment %s is processing", id);
        return;
    }
    codes.decline_code = g_intern_string(codes.decline_code);
    codes.advice_code = g_intern_string(codes.advice_code);
    payment->decline = succeed ? NULL : g_memdup2(&codes, sizeof codes);
    record_settle(&stub->record, payment, succeed ? PAYMENT_SUCCEEDED : PAYMENT_DECLINED);
}

static void complete(struct stub *stub, struct call *call, json_t *body)
{
    const char *id = NULL;
    if (!control_unpack(call, body, "{s:s}", "id", &id))
        return;
    struct payment *payment = store_find(&stub->store, ENDPOINT_INTENTS, id);
    bool completed = payment && payment_is_payable(payment);
    if (completed)
        record_settle(&stub->record, payment, PAYMENT_SUCCEEDED);
    call_set_json(call, json_pack("{s:b}", "completed", completed));
}

static void expire_keys(struct stub *stub, struct call *call, json_t *body)
{
    if (control_unpack(call, body, "{}"))
        keys_expire(&stub->keys);
}

static void set_api_key(struct stub *stub, struct call *call, json_t *body)
{
    static const char *const names[] = {"full", "invalid", "read_only", "no_account", NULL};
    const char *key = NULL;
    const char *name = NULL;
    unsigned index = 0;
    if (!control_unpack(call, body, "{s:s, s:s}", "key", &key, "access", &name) ||
        !control_choose(call, name, names, &index))
        return;
    enum access access = index;
    g_hash_table_insert(stub->access_by_api_key, g_strdup(key), g_memdup2(&access, sizeof access));
}

static void set_customer(struct stub *stub, struct call *call, json_t *body)
{
    static const char *const states[] = {"default", "no_method", "source_only",
                                         "deleted", "missing",   NULL};
    const char *id = NULL;
    const char *name = "default";
    const char *method = NULL;
    unsigned state = 0;
    if (!control_unpack(call, body, "{s:s, s?s, s?s}", "id", &id, "state", &name, "payment_method",
                        &method) ||
        !control_choose(call, name, states, &state))
        return;
    struct customer *customer = store_customer(&stub->store, id);
    customer->state = state;
    if (!method)
        method = state == CUSTOMER_SOURCE_ONLY ? DEFAULT_SOURCE : DEFAULT_METHOD;
    customer->method = store_intern(&stub->store, method);
}

static void reset(struct stub *stub, struct call *call, json_t *body)
{
    if (control_unpack(call, body, "{}"))
        record_reset(&stub->record);
}

static const struct command {
    const char *name;
    void (*run)(struct stub *stub, struct call *call, json_t *body);
} commands[] = {
    {"config", change_config}, {"scripts", add_script},     {"outage", set_outage},
    {"release", release},      {"settle", settle},          {"expire_keys", expire_keys},
    {"api_keys", set_api_key}, {"customers", set_customer}, {"payments", insert_payments},
    {"reset", reset},          {"complete", complete},      {"cancel_scripts", add_cancel_script},
};

static void run_command(struct stub *stub, struct call *call, const struct command *command)
{
    json_error_t error;
    json_t *body = call->upload->len == 0
                       ? json_object()
                       : json_loadb(call->upload->str, call->upload->len, 0, &error);
    if (json_is_object(body))
        command->run(stub, call, body);
    else
        call_reject(call, 400, NULL, NULL, "%s", body ? "expected an object" : error.text);
    json_decref(body);
    if (call->answer->len == 0)
        call_set_json(call, json_object());
}

static bool handle_post(struct stub *stub, struct call *call, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name)) {
            run_command(stub, call, &commands[i]);
            return true;
        }
    }
    return false;
}

static bool handle_get(const struct stub *stub, struct call *call, const char *name)
{
    const char *id = call_query(call, "id");
    if (g_str_equal(name, "summary"))
        call_set_json(call, record_summary(&stub->record, stub->waits.held));
    else if (g_str_equal(name, "requests"))
        call_set_json(call, record_requests(&stub->record, id));
    else if (g_str_equal(name, "charges"))
        record_render_payments(call->answer, stub->record.charges, id);
    else if (g_str_equal(name, "payments"))
        record_render_payments(call->answer, stub->store.payments, id);
    else
        return false;
    return true;
}

void control_handle(struct stub *stub, struct call *call)
{
    const char *name = call->path + strlen(CONTROL_PREFIX);
    if (!(call->is_post ? handle_post(stub, call, name) : handle_get(stub, call, name)))
        call_reject(call, 404, NULL, NULL, "the control API has no %s %s",
                    call->is_post ? "POST" : "GET", call->path);
    call_finish(call);
}
