/* From a record's bytes to the JSON object of its command: frames, wrappers and wrong formats. */
#include <string.h>

#include "core/input/command_field.h"
#include "core/input/json_text.h"

enum {
    /* A zero byte and the schema's id. */
    REGISTRY_FRAME_BYTES = 5,
    /* Kafka Connect's schema and payload, the outbox router's own envelope, and a string. */
    WRAPPERS_MAX = 3,
};

struct bytes {
    const char *data;
    size_t length;
};

static struct bytes skip(struct bytes bytes, size_t count)
{
    return (struct bytes){bytes.data + count, bytes.length - count};
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_framed(struct bytes bytes)
{
    return bytes.length >= REGISTRY_FRAME_BYTES && bytes.data[0] == '\0';
}

/* Control bytes in something that does not even start as a JSON object. */
static bool is_binary(struct bytes bytes)
{
    while (bytes.length > 0 && is_space(bytes.data[0]))
        bytes = skip(bytes, 1);
    if (bytes.length > 0 && bytes.data[0] == '{')
        return false;
    for (size_t i = 0; i < bytes.length; i++) {
        if ((unsigned char)bytes.data[i] < ' ' && !is_space(bytes.data[i]))
            return true;
    }
    return false;
}

static json_t *read_json(struct bytes bytes, bool framed, struct refusal *refusal)
{
    if (bytes.length >= 3 && memcmp(bytes.data, "\xEF\xBB\xBF", 3) == 0)
        bytes = skip(bytes, 3);
    if (bytes.length == 0) {
        refusal_format(refusal, "record", "empty", "the record is empty");
        return NULL;
    }
    json_t *root = json_text_read(bytes.data, bytes.length, refusal);
    if (!root && (is_binary(bytes) || (framed && !strchr("{[\" \t\r\n", bytes.data[0]))))
        refusal_format(refusal, "format", "binary",
                       "the record is not JSON in UTF-8%s; Avro and Protobuf are not supported",
                       framed ? ", though it starts as a Schema Registry frame" : "");
    return root;
}

static bool is_change_event(const json_t *object)
{
    const char *op = json_string_value(json_object_get(object, "op"));
    if (op && strlen(op) == 1 &&
        (json_object_get(object, "after") || json_object_get(object, "before") ||
         json_is_object(json_object_get(object, "source"))))
        return true;
    /* Flattened by Debezium's ExtractNewRecordState. */
    return json_object_get(object, "__op") || json_object_get(object, "__deleted");
}

/* The text or the payload in a wrapper, or NULL. A command may have a `payload` of its own. */
static json_t *wrapped_in(const struct command_rules *rules, json_t *value)
{
    if (json_is_string(value)) {
        const char *text = json_string_value(value);
        return text[strspn(text, " \t\r\n")] == '{' ? value : NULL;
    }
    json_t *payload = json_object_get(value, "payload");
    bool is_command = payload && command_field_get(rules, value, FIELD_CUSTOMER_ID) &&
                      command_field_get(rules, value, FIELD_AMOUNT_CENTS);
    return !is_command && (json_is_object(payload) || json_is_string(payload)) ? payload : NULL;
}

/* Takes `value` over and returns what its wrappers hold, or NULL. */
static json_t *unwrap(const struct command_rules *rules, json_t *value, struct refusal *refusal)
{
    for (int i = 0; value && i < WRAPPERS_MAX && !is_change_event(value); i++) {
        json_t *inner = wrapped_in(rules, value);
        if (!inner)
            break;
        inner = inner == value
                    ? json_text_read(json_string_value(value), json_string_length(value), refusal)
                    : json_incref(inner);
        json_decref(value);
        value = inner;
    }
    return value;
}

static bool check_format(const struct command_rules *rules, bool framed, json_t *root,
                         struct refusal *refusal)
{
    if (framed && rules->format != FORMAT_REGISTRY_JSON)
        return refuse(refusal, "format", "registry-json",
                      "the record has a Schema Registry frame; try --format registry-json");
    if (!framed && rules->format == FORMAT_REGISTRY_JSON) {
        const char *likely = wrapped_in(rules, root) ? "debezium" : "json";
        return refuse(refusal, "format", likely,
                      "the record has no Schema Registry frame; try --format %s", likely);
    }
    if (rules->format == FORMAT_JSON && wrapped_in(rules, root))
        return refuse(refusal, "format", "debezium",
                      "the record is no command itself, but wraps a payload or a JSON string, as "
                      "Debezium's outbox router does; try --format debezium");
    return true;
}

/* An update, a deletion or a snapshot of a row is no request to charge, wherever --field points. */
static bool check_not_change_event(const json_t *value, struct refusal *refusal)
{
    return (!is_change_event(value) && !is_change_event(json_object_get(value, "payload"))) ||
           refuse(refusal, "format", "change_event",
                  "the record is a raw change event, which is never charged; publish through "
                  "Debezium's outbox event router and use --format debezium");
}

static bool check_object(const json_t *value, struct refusal *refusal)
{
    return json_is_object(value) ||
           refuse(refusal, "json", "not_object", "the record holds %s, not one JSON object",
                  refusal_show(value).text);
}

struct command *command_parse(const struct command_rules *rules, const void *bytes, size_t length,
                              struct refusal *refusal)
{
    if (length > COMMAND_BYTES_MAX) {
        refusal_format(refusal, "record", "too_large", "the record has %zu bytes; the limit is %d",
                       length, COMMAND_BYTES_MAX);
        return NULL;
    }
    struct bytes record = {bytes, length};
    bool framed = is_framed(record);
    json_t *root = read_json(framed ? skip(record, REGISTRY_FRAME_BYTES) : record, framed, refusal);
    bool valid =
        root && check_not_change_event(root, refusal) && check_format(rules, framed, root, refusal);
    if (valid && rules->format != FORMAT_JSON) {
        root = unwrap(rules, root, refusal);
        valid = root && check_not_change_event(root, refusal);
    }
    struct command *command =
        valid && check_object(root, refusal) ? command_from_json(rules, root, refusal) : NULL;
    json_decref(root);
    return command;
}
