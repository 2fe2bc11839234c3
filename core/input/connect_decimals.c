#include "core/input/connect_decimals.h"

#include <stdlib.h>

#include "core/input/binary_value.h"

struct landmarks {
    /* Ledgers know payments by these as they are written. Read otherwise, each would be new. */
    const json_t *order_id;
    const json_t *event_id;
    const json_t *amount;
};

static bool says(const json_t *schema, const char *member, const char *text)
{
    return text_equal(json_string_value(json_object_get(schema, member)), text);
}

static json_t *read_decimal(const json_t *base64, const json_t *scale)
{
    const char *text = json_string_value(scale);
    char *end = NULL;
    int64_t places = text ? strtoll(text, &end, 10) : json_integer_value(scale);
    bool has_scale = text ? end != text && *end == '\0' : json_is_integer(scale);
    return has_scale && json_is_string(base64)
               ? binary_decimal_from_base64(json_string_value(base64), places)
               : binary_unreadable("decimal");
}

static json_t *convert(const struct landmarks *marks, const json_t *schema, json_t *value);

static void convert_member(const struct landmarks *marks, const json_t *schema, json_t *object,
                           const char *name)
{
    json_t *converted = name ? convert(marks, schema, json_object_get(object, name)) : NULL;
    if (converted)
        json_object_set_new(object, name, converted);
}

static void convert_parts(const struct landmarks *marks, const json_t *schema, json_t *value)
{
    size_t index;
    const char *key;
    json_t *each;
    json_array_foreach (json_object_get(schema, "fields"), index, each)
        convert_member(marks, each, value, json_string_value(json_object_get(each, "field")));
    json_object_foreach (value, key, each)
        convert_member(marks, json_object_get(schema, "values"), value, key);
    json_array_foreach (value, index, each) {
        json_t *converted = convert(marks, json_object_get(schema, "items"), each);
        if (converted)
            json_array_set_new(value, index, converted);
    }
}

/* What is to take the value's place, or NULL. */
static json_t *convert(const struct landmarks *marks, const json_t *schema, json_t *value)
{
    if (!schema || !value || value == marks->order_id || value == marks->event_id)
        return NULL;
    if (json_is_string(value) && says(schema, "name", "org.apache.kafka.connect.data.Decimal"))
        return read_decimal(value, json_object_get(json_object_get(schema, "parameters"), "scale"));
    if (json_is_object(value) && says(schema, "name", "io.debezium.data.VariableScaleDecimal"))
        return read_decimal(json_object_get(value, "value"), json_object_get(value, "scale"));
    if (json_is_string(value) && value == marks->amount && says(schema, "type", "bytes"))
        return binary_unreadable("bytes");
    if (json_is_object(value) || json_is_array(value))
        convert_parts(marks, schema, value);
    return NULL;
}

void connect_read_decimals(const struct command_rules *rules, json_t *envelope,
                           const json_t *command)
{
    const json_t *schema = json_object_get(envelope, "schema");
    if (!json_is_object(schema))
        return;
    struct landmarks marks = {
        command_field_get(rules, command, FIELD_ORDER_ID),
        command_field_get(rules, command, FIELD_EVENT_ID),
        command_field_get(rules, command, FIELD_AMOUNT_CENTS),
    };
    convert_parts(&marks, schema, json_object_get(envelope, "payload"));
}
