#include "io/kafka/content.h"

struct record_content kafka_content_of(const rd_kafka_message_t *message, struct buffer *packed)
{
    rd_kafka_headers_t *headers = NULL;
    size_t count = rd_kafka_message_headers(message, &headers) ? 0 : rd_kafka_header_cnt(headers);
    buffer_clear(packed);
    for (size_t i = 0; i < count; i++) {
        struct header header;
        const void *value;
        rd_kafka_header_get_all(headers, i, &header.key, &value, &header.length);
        header.value = value;
        headers_add(packed, header);
    }
    return (struct record_content){message->payload, message->len, headers_of(packed)};
}

rd_kafka_headers_t *kafka_headers_from(struct headers headers)
{
    rd_kafka_headers_t *list = headers.length > 0 ? rd_kafka_headers_new(1) : NULL;
    for (struct header header; headers_next(&headers, &header);)
        rd_kafka_header_add(list, header.key, -1, header.value, (ssize_t)header.length);
    return list;
}
