/* An exact map from text to bytes for tens of millions of keys. Keys and values lie in a spool, and
 * memory holds 10 to 20 bytes for each. */
#pragma once

#include "io/spool.h"

/* Starts as {0}. */
struct spool_map {
    struct spool spool;
    struct spool_slot *slots;
    size_t capacity;
    size_t count;
    struct buffer record;
};

/* Replaces `value` by the key's, which is empty when the key is not there. */
MUST_USE bool spool_map_get(struct spool_map *map, const char *key, struct buffer *value,
                            struct error *error);

MUST_USE bool spool_map_put(struct spool_map *map, const char *key, const void *value,
                            size_t length, struct error *error);

void spool_map_free(struct spool_map *map);
