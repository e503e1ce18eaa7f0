/*
 * A hash table from byte strings to pointers. All zeroes is an empty table. It owns neither keys
 * nor values: a key must stay where it is while it is in the table, so keep it inside the value.
 * The hash is seeded per process, as sandboxes choose many of the keys.
 */
#pragma once

#include <stdint.h>

#include "collector/base/text.h"

struct table_slot {
    const char *key;
    uint32_t key_length;
    uint32_t hash;
    void *value; /* NULL in a free slot */
};

struct table {
    struct table_slot *slots;
    size_t capacity;
    size_t count;
};

/* The bytes of an object, as a key. */
#define TABLE_KEY(object) ((struct text){(const char *)&(object), sizeof(object)})

/* Visits each value in no particular order. The table must not change meanwhile. */
#define TABLE_FOR_EACH(variable, table) \
    for (size_t index_ = 0; ((variable) = table_next((table), &index_));)

void *table_get(const struct table *table, struct text key);

/* `value` must not be NULL. Returns the value that it replaced, if any. */
void *table_put(struct table *table, struct text key, void *value);

/* Returns the value that it removed, if any. */
void *table_remove(struct table *table, struct text key);
void *table_next(const struct table *table, size_t *index);

/* Calls `release`, unless it is NULL, on each value, and leaves an empty table. */
void table_free(struct table *table, void (*release)(void *value));
