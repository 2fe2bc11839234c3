#include "core/payment/command.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

struct command *command_copy(const struct command *command)
{
    struct command fields = *command;
    const char **texts[] = {
        &fields.id,          &fields.order_id,       &fields.event_id,
        &fields.customer_id, &fields.payment_method, &fields.idempotency_key,
        &fields.run_id,      &fields.description,    &fields.metadata,
        &fields.options,
    };
    size_t size = sizeof fields;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        size += *texts[i] ? strlen(*texts[i]) + 1 : 0;

    struct command *copy = must_resize(NULL, size, 1);
    char *end = (char *)(copy + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = *texts[i];
        if (text) {
            *texts[i] = end;
            end = stpcpy(end, text) + 1;
        }
    }
    *copy = fields;
    return copy;
}

char *command_to_json(const struct command *command)
{
    json_t *object = json_pack(
        "{s:s, s:s*, s:s, s:I, s:s, s:s*, s:s*, s:s*, s:s*, s:o*}", "orderId", command->order_id,
        "eventId", command->event_id, "customerId", command->customer_id, "amountCents",
        (json_int_t)command->amount, "currency", command->currency, "paymentMethodId",
        command->payment_method, "idempotencyKey", command->idempotency_key, "runId",
        command->run_id, "description", command->description, "metadata",
        command->metadata ? json_loads(command->metadata, 0, NULL) : NULL);
    if (command->options)
        json_object_set_new(object, "stripeOptions", json_loads(command->options, 0, NULL));
    char *text = json_dumps(object, JSON_COMPACT);
    INVARIANT(text != NULL);
    json_decref(object);
    return text;
}

static const char *first_difference(const struct command *command, const struct terms *recorded)
{
    if (recorded->amount != 0 && recorded->amount != command->amount)
        return "amountCents";
    if (recorded->customer_id && strcmp(recorded->customer_id, command->customer_id) != 0)
        return "customerId";
    if (recorded->currency && *recorded->currency &&
        strcmp(recorded->currency, command->currency) != 0)
        return "currency";
    return NULL;
}

bool command_conflicts(const struct command *command, const struct terms *recorded,
                       struct refusal *refusal)
{
    const char *field = first_difference(command, recorded);
    if (!field)
        return false;
    refusal_format(
        refusal, "conflict", NULL,
        "%s conflicts with payment %s: it is recorded as %" PRId64
        " %s for %s, and this command says %" PRId64 " %s for %s",
        field, refusal_show_text(command->id).text,
        recorded->amount ? recorded->amount : command->amount,
        recorded->currency ? recorded->currency : command->currency,
        refusal_show_text(recorded->customer_id ? recorded->customer_id : command->customer_id)
            .text,
        command->amount, command->currency, refusal_show_text(command->customer_id).text);
    return true;
}
