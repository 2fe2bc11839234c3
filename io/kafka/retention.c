#include "io/kafka/retention.h"

#include <stdlib.h>
#include <string.h>

enum {
    TIMEOUT_MS = 10000
};

static struct retention retention_from(const rd_kafka_ConfigResource_t *resource)
{
    struct retention retention = {.time_ms = -1, .bytes = -1};
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = rd_kafka_ConfigEntry_name(entries[i]);
        const char *value = rd_kafka_ConfigEntry_value(entries[i]);
        if (value && text_equal(name, "cleanup.policy"))
            retention.compacts = strstr(value, "compact") != NULL;
        else if (value && text_equal(name, "retention.ms"))
            retention.time_ms = strtoll(value, NULL, 10);
        else if (value && text_equal(name, "retention.bytes"))
            retention.bytes = strtoll(value, NULL, 10);
    }
    return retention;
}

static bool take_retention(rd_kafka_event_t *event, struct retention *retention,
                           struct error *error)
{
    if (rd_kafka_event_error(event))
        return error_set(error, "%s", rd_kafka_event_error_string(event));
    size_t count = 0;
    const rd_kafka_ConfigResource_t **resources = rd_kafka_DescribeConfigs_result_resources(
        rd_kafka_event_DescribeConfigs_result(event), &count);
    rd_kafka_resp_err_t code =
        count == 1 ? rd_kafka_ConfigResource_error(resources[0]) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (code)
        return error_set(error, "%s", rd_kafka_err2str(code));
    *retention = retention_from(resources[0]);
    return true;
}

bool retention_read(rd_kafka_t *kafka, const char *topic, struct retention *retention,
                    struct error *error)
{
    rd_kafka_ConfigResource_t *resource =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    rd_kafka_DescribeConfigs(kafka, &resource, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, TIMEOUT_MS);
    bool ok = event ? take_retention(event, retention, error) : error_set(error, "no answer");
    rd_kafka_event_destroy(event);
    rd_kafka_queue_destroy(queue);
    rd_kafka_ConfigResource_destroy(resource);
    return ok;
}
