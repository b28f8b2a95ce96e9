/* A map from bytes to pointers. It is a balanced tree, so keys that clients choose cannot make it slow. */
#pragma once

#include "common/base.h"

/* Start one as {0}. Keys are copied; values stay the caller's. */
struct table {
    void *root;
};

/* The key for an integer variable. */
#define TABLE_KEY(variable) ((struct bytes){(const char *)&(variable), sizeof(variable)})

void *table_get(const struct table *table, struct bytes key);
/* Replaces any earlier value. */
void table_put(struct table *table, struct bytes key, void *value);
void table_remove(struct table *table, struct bytes key);
/* One of the values; NULL when there is none. */
void *table_any(const struct table *table);
void table_clear(struct table *table);
