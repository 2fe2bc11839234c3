/* A hash table from borrowed strings to pointers. Starts as {0}. */
#pragma once

#include "core/base/base.h"

struct text_table {
    struct text_cell *cells;
    size_t capacity; /* a power of two */
    size_t count;
};

/* A key with its hash, for one that is used in several tables. */
struct hashed_text {
    const char *text;
    uint64_t hash;
};
struct hashed_text text_hash(const char *text);

/* NULL when absent. */
void *text_table_get(const struct text_table *table, const char *key);

/* Adds the pair and returns NULL, or returns the value that the key already has. */
void *text_table_add(struct text_table *table, const char *key, void *value);

void *text_table_get_hashed(const struct text_table *table, struct hashed_text key);
void *text_table_add_hashed(struct text_table *table, struct hashed_text key, void *value);

/* The values in any order, from a place of 0, and then NULL. */
void *text_table_next(const struct text_table *table, size_t *place);

void text_table_remove(struct text_table *table, struct hashed_text key);
void text_table_clear(struct text_table *table);
void text_table_free(struct text_table *table);
void text_table_free_with_values(struct text_table *table); /* calls free() on each */
