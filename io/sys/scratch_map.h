/* An exact map from text to bytes for tens of millions of keys. Keys and values lie in scratch
 * space, and memory holds 10 to 20 bytes for each. */
#pragma once

#include "io/sys/scratch.h"

/* Starts as {0}. */
struct scratch_map {
    struct scratch scratch;
    struct scratch_slot *slots;
    size_t capacity;
    size_t count;
    struct buffer record;
};

/* Replaces `value` by the key's, which is empty when the key is not there. */
MUST_USE bool scratch_map_get(struct scratch_map *map, const char *key, struct buffer *value,
                              struct error *error);

MUST_USE bool scratch_map_put(struct scratch_map *map, const char *key, const void *value,
                              size_t length, struct error *error);

void scratch_map_free(struct scratch_map *map);
