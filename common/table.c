#include "common/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct slot {
    struct bytes key;
    void *value;
    char key_storage[];
};

static int compare(const void *left, const void *right)
{
    const struct slot *a = left;
    const struct slot *b = right;

    if (a->key.length != b->key.length)
        return a->key.length < b->key.length ? -1 : 1;
    return memcmp(a->key.data, b->key.data, a->key.length);
}

static struct slot *find(const struct table *table, struct bytes key)
{
    struct slot wanted = {.key = key};
    struct slot **found = tfind(&wanted, &table->root, compare);

    return found ? *found : NULL;
}

void *table_get(const struct table *table, struct bytes key)
{
    struct slot *entry = find(table, key);

    return entry ? entry->value : NULL;
}

void table_put(struct table *table, struct bytes key, void *value)
{
    struct slot *entry = xmalloc(sizeof(*entry) + key.length);

    entry->key = (struct bytes){memcpy(entry->key_storage, key.data, key.length), key.length};

    struct slot **stored = tsearch(entry, &table->root, compare);
    if (!stored)
        abort(); /* out of memory, as in xmalloc */
    if (*stored != entry)
        free(entry);
    (*stored)->value = value;
}

void table_remove(struct table *table, struct bytes key)
{
    struct slot *entry = find(table, key);

    if (entry)
        tdelete(entry, &table->root, compare);
    free(entry);
}

void *table_any(const struct table *table)
{
    /* As POSIX has it, a pointer to a node is a pointer to a pointer to its element. */
    return table->root ? (*(struct slot **)table->root)->value : NULL;
}

void table_clear(struct table *table)
{
    tdestroy(table->root, free);
    table->root = NULL;
}
