/* A hash table from borrowed strings to pointers. Starts as {0}. */
#pragma once

#include "core/base/base.h"

struct text_table {
    struct text_cell *cells;
    size_t capacity; /* a power of two */
    size_t count;
};

/* NULL when absent. */
void *text_table_get(const struct text_table *table, const char *key);

/* Adds the pair and returns NULL, or returns the value that the key already has. */
void *text_table_add(struct text_table *table, const char *key, void *value);

void text_table_remove(struct text_table *table, const char *key);
void text_table_clear(struct text_table *table);
void text_table_free(struct text_table *table);
void text_table_free_with_values(struct text_table *table); /* calls free() on each */
