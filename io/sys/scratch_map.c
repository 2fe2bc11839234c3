#include "io/sys/scratch_map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Doubling from here leaves the table three quarters full at ten million keys. */
enum {
    FIRST_CAPACITY = 800,
    LOAD_MAX_PERCENT = 85,
};

struct scratch_slot {
    uint32_t hash;
    uint32_t place; /* one more than the record's position in units of the alignment; 0 is free */
};

static uint32_t hash_of(const char *key)
{
    return (uint32_t)XXH3_64bits(key, strlen(key));
}

static struct scratch_slot *home_of(const struct scratch_map *map, uint32_t hash)
{
    return &map->slots[(uint64_t)hash * map->capacity >> 32];
}

static struct scratch_slot *after(const struct scratch_map *map, struct scratch_slot *slot)
{
    return slot + 1 < map->slots + map->capacity ? slot + 1 : map->slots;
}

static void make_room(struct scratch_map *map)
{
    if (map->count * 100 < map->capacity * LOAD_MAX_PERCENT)
        return;
    struct scratch_slot *old = map->slots;
    size_t old_capacity = map->capacity;
    map->capacity = old_capacity ? old_capacity * 2 : FIRST_CAPACITY;
    map->slots = must_alloc(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old_capacity; i++) {
        if (!old[i].place)
            continue;
        struct scratch_slot *slot = home_of(map, old[i].hash);
        while (slot->place)
            slot = after(map, slot);
        *slot = old[i];
    }
    free(old);
}

/* The key's slot, with its record in map->record, or the free slot for it. NULL on an error. */
static struct scratch_slot *find(struct scratch_map *map, const char *key, struct error *error)
{
    make_room(map);
    uint32_t hash = hash_of(key);
    struct scratch_slot *slot = home_of(map, hash);
    for (; slot->place; slot = after(map, slot)) {
        if (slot->hash != hash)
            continue;
        uint64_t position = (uint64_t)(slot->place - 1) * SCRATCH_ALIGNMENT;
        if (!scratch_read(&map->scratch, &position, &map->record, error))
            return NULL;
        if (strcmp(map->record.data, key) == 0)
            break;
    }
    return slot;
}

bool scratch_map_get(struct scratch_map *map, const char *key, struct buffer *value,
                     struct error *error)
{
    const struct scratch_slot *slot = find(map, key, error);
    size_t key_size = strlen(key) + 1;
    buffer_clear(value);
    if (slot && slot->place)
        buffer_add(value, map->record.data + key_size, map->record.length - key_size);
    return slot != NULL;
}

bool scratch_map_put(struct scratch_map *map, const char *key, const void *value, size_t length,
                     struct error *error)
{
    uint64_t place = scratch_end(&map->scratch) / SCRATCH_ALIGNMENT + 1;
    if (place > UINT32_MAX)
        return error_set(error, "over 32 GiB of ids to compare; split the input");
    struct scratch_slot *slot = find(map, key, error);
    if (!slot)
        return false;
    map->count += !slot->place;
    *slot = (struct scratch_slot){hash_of(key), (uint32_t)place};
    buffer_clear(&map->record);
    buffer_add(&map->record, key, strlen(key) + 1);
    buffer_add(&map->record, value, length);
    return scratch_add(&map->scratch, map->record.data, map->record.length, error);
}

void scratch_map_free(struct scratch_map *map)
{
    scratch_free(&map->scratch);
    buffer_free(&map->record);
    free(map->slots);
    *map = (struct scratch_map){0};
}
