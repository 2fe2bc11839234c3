#include "perf/stub/create.h"

#include "perf/stub/api.h"
#include "perf/stub/form.h"
#include "perf/stub/render.h"
#include "perf/stub/routes.h"

enum {
    KEY_LENGTH_MAX = 255
};

/* A create request on its way to becoming a payment. */
struct creation {
    struct stub *stub;
    struct call *call;
    struct key *key; /* may be NULL */
    struct step step;
    struct payment draft;
};

static const struct api_error no_such_customer = {
    400, "invalid_request_error", "resource_missing", "No such customer.", "customer", NULL};
static const struct api_error no_method[ENDPOINT_COUNT] = {
    {400, "invalid_request_error", "payment_intent_unexpected_state",
     "This PaymentIntent has no payment method to confirm it with.", NULL, NULL},
    {402, "card_error", "missing", "This customer has no card to charge.", "card", NULL},
};
static const struct api_error other_parameters = {
    400, "idempotency_error", NULL, "This key was first used with other parameters.", NULL, NULL};
static const struct decline authentication_required = {
    "authentication_required", "authentication_required", "confirm_card_data"};

static const char *payment_id_of(const struct creation *creation)
{
    return creation->draft.tally ? creation->draft.tally->id : NULL;
}

/* Goes on with a copy of `creation`, which `resume` frees. */
static void continue_after(const struct creation *creation, int64_t delay_ms,
                           enum wait_reason reason, void (*resume)(void *))
{
    struct wait wait = {reason, payment_id_of(creation), resume,
                        g_memdup2(creation, sizeof *creation)};
    waits_add(&creation->stub->waits, delay_ms, wait);
}

static struct result make_payment(struct creation *creation)
{
    creation->draft.created = g_get_real_time() / G_USEC_PER_SEC;
    struct payment *payment = store_add(&creation->stub->store, &creation->draft);
    record_payment(&creation->stub->record, payment);
    return (struct result){.payment = payment, .state = payment->state};
}

static void charge_late(void *creation)
{
    make_payment(creation);
    g_free(creation);
}

/* Returns the error of a request that has nothing to charge, else NULL. */
static const struct api_error *choose_method(struct payment *draft)
{
    const struct customer *customer = draft->customer;
    if (customer && (customer->state == CUSTOMER_DELETED || customer->state == CUSTOMER_MISSING))
        return &no_such_customer;
    /* A PaymentIntent falls back to default_source only, never to the invoice settings. */
    if (!draft->method && customer &&
        (customer->state == CUSTOMER_SOURCE_ONLY ||
         (customer->state == CUSTOMER_DEFAULT && draft->endpoint == ENDPOINT_CHARGES)))
        draft->method = customer->method;
    return draft->method ? NULL : &no_method[draft->endpoint];
}

static void choose_state(struct payment *draft, const struct step *step)
{
    if (step->kind->outcome == OUTCOME_DECLINES) {
        draft->state = PAYMENT_DECLINED;
        draft->decline = g_memdup2(&step->codes, sizeof step->codes);
    } else if (step->kind->outcome == OUTCOME_STAYS_UNCONFIRMED &&
               draft->endpoint == ENDPOINT_INTENTS) {
        draft->state = PAYMENT_UNCONFIRMED;
        draft->has_no_charge = true;
    } else if (strstr(draft->method, "chargeDeclined")) {
        draft->state = PAYMENT_DECLINED;
    } else if (strstr(draft->method, "authenticationRequired")) {
        draft->state = PAYMENT_DECLINED;
        draft->decline = &authentication_required;
    } else if (step->kind->outcome == OUTCOME_PROCESSES || strstr(draft->method, "_processing")) {
        draft->state = PAYMENT_PROCESSING;
        draft->processing_status = step->status;
    }
}

static struct api_error error_of(const struct step *step)
{
    struct api_error error = step->kind->error;
    if (step->codes.code)
        error.code = step->codes.code;
    return error;
}

static struct result run_endpoint(struct creation *creation)
{
    const struct step *step = &creation->step;
    const struct api_error *unchargeable = choose_method(&creation->draft);
    if (unchargeable)
        return (struct result){.error = unchargeable};

    choose_state(&creation->draft, step);
    if (step->kind->outcome == OUTCOME_FAILS_THEN_CHARGES)
        continue_after(creation, step->delay_ms, WAIT_STEP, charge_late);
    if (!step->kind->error.status)
        return make_payment(creation);
    struct api_error error = error_of(step);
    return (struct result){.error = g_memdup2(&error, sizeof error)};
}

static void set_answer(struct call *call, const struct result *result)
{
    call->stored = true;
    if (!result->payment) {
        call_set_error(call, result->error);
        return;
    }
    /* A replay shows the payment as it was, whatever has been settled since. */
    struct payment then = *result->payment;
    then.state = result->state;
    if (then.state == PAYMENT_DECLINED) {
        call->status = 402;
        render_decline(call->answer, &then);
    } else if (then.state == PAYMENT_UNCONFIRMED) {
        call->status = 400;
        render_intent_error(call->answer, &then, "payment_intent_mandate_invalid",
                            "This payment method needs a mandate.");
    } else {
        call->status = 200;
        render_payment(call->answer, &then, then.endpoint);
    }
}

static void refuse(const struct creation *creation)
{
    struct api_error error = error_of(&creation->step);
    if (error.status)
        call_set_error(creation->call, &error);
}

static void deliver(void *context)
{
    struct creation *creation = context;
    const struct step *step = &creation->step;
    creation->call->delivery = step->kind->delivery;
    api_answer_after(creation->stub, creation->call, step->kind->holds_answer ? step->delay_ms : 0,
                     WAIT_STEP, payment_id_of(creation));
    g_free(creation);
}

static void execute(void *context)
{
    struct creation *creation = context;
    struct step *step = &creation->step;
    if (step->kind->holds_execution) {
        step->kind = step->then;
        step->delay_ms = WAIT_FOREVER;
    }
    struct result result = {0};
    bool runs = step->kind->outcome != OUTCOME_REFUSED;
    if (runs) {
        result = run_endpoint(creation);
        set_answer(creation->call, &result);
    } else {
        refuse(creation);
    }
    if (creation->key) {
        creation->key->state = runs ? KEY_STORED : KEY_UNUSED;
        creation->key->result = result;
    }
    deliver(creation);
}

static void answer_used_key(const struct creation *creation, uint64_t fingerprint)
{
    struct call *call = creation->call;
    if (creation->key->state == KEY_RUNNING) {
        step_refuse(step_kind_named("409"), call);
    } else if (creation->key->fingerprint != fingerprint) {
        call_set_error(call, &other_parameters);
    } else {
        set_answer(call, &creation->key->result);
        call->replayed = true;
    }
}

static void fill_draft(struct creation *creation, const struct form *form)
{
    struct store *store = &creation->stub->store;
    struct payment *draft = &creation->draft;
    draft->customer = creation->call->payer;
    draft->method = store_intern(store, form->method);
    draft->description = store_intern(store, form->description);
    draft->key = creation->key ? creation->key->text : NULL;
    draft->livemode = creation->call->livemode;
    draft->metadata = render_lasting(store, json_incref(form->metadata));
}

static bool is_valid_key(const char *text)
{
    return g_utf8_validate(text, -1, NULL) && g_utf8_strlen(text, -1) <= KEY_LENGTH_MAX;
}

static bool check_request(struct creation *creation, const struct form *form)
{
    const char *key = call_header(creation->call, "Idempotency-Key");
    if (key && *key && !creation->key)
        return call_reject(creation->call, 400, NULL, NULL,
                           "An idempotency key has up to %d characters.", KEY_LENGTH_MAX);
    return form_check(form, &creation->draft, creation->call);
}

/* Takes an admitted request through its step, validation and the key store. */
static void begin(struct creation *creation, const struct form *form)
{
    struct stub *stub = creation->stub;
    const char *const values[MATCH_COUNT] = {payment_id_of(creation), form->customer, form->method};
    if (!scripts_take(&stub->scripts, values, &creation->step))
        creation->step = config_draw_step(&stub->config);
    int64_t latency_ms = config_draw_latency_ms(&stub->config);

    if (creation->step.kind->outcome == OUTCOME_REFUSED) {
        refuse(creation);
        continue_after(creation, latency_ms, WAIT_LATENCY, deliver);
    } else if (!check_request(creation, form)) {
        continue_after(creation, latency_ms, WAIT_LATENCY, deliver);
    } else if (creation->key && creation->key->state != KEY_UNUSED) {
        answer_used_key(creation, form->fingerprint);
        continue_after(creation, latency_ms, WAIT_LATENCY, deliver);
    } else if (!stub->config.charges_enabled) {
        call_reject(creation->call, 400, NULL, NULL,
                    "Your account cannot currently make live charges.");
        continue_after(creation, latency_ms, WAIT_LATENCY, deliver);
    } else {
        if (creation->key)
            key_begin(creation->key, form->fingerprint);
        fill_draft(creation, form);
        if (creation->step.kind->holds_execution)
            continue_after(creation, creation->step.delay_ms, WAIT_STEP, execute);
        else
            continue_after(creation, latency_ms, WAIT_LATENCY, execute);
    }
}

void create_handle(struct stub *stub, struct call *call)
{
    enum endpoint endpoint = call->route->endpoint;
    struct form form;
    form_read(&form, endpoint, call->upload);
    struct creation creation = {.stub = stub, .call = call, .draft.endpoint = endpoint};

    const char *key = call_header(call, "Idempotency-Key");
    if (key && *key && is_valid_key(key))
        creation.key = keys_entry(&stub->keys, key, stub->config.key_lifetime_ms);
    const char *id = json_string_value(json_object_get(form.metadata, stub->config.id_field));
    creation.draft.tally = record_tally(&stub->record, id);
    if (creation.draft.tally)
        tally_request(creation.draft.tally, creation.key ? creation.key->text : NULL);

    if (form.customer)
        record_payer(&stub->record, call, store_customer(&stub->store, form.customer));

    if (api_admit(stub, call))
        begin(&creation, &form);
    form_clear(&form);
}
