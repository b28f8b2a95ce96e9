/* Comparing strings, and taking dotted names apart. */
#pragma once

#include <string.h>

#include "common/base.h"

static inline bool string_is(const char *string, const char *other)
{
    return string[0] == other[0] && strcmp(string, other) == 0;
}

/* `list` ends with NULL. */
static inline bool string_in(const char *string, const char *const *list)
{
    for (; *list; list++)
        if (string_is(string, *list))
            return true;
    return false;
}

static inline bool starts_with(struct bytes text, const char *prefix)
{
    size_t length = strlen(prefix);

    return text.length >= length && memcmp(text.data, prefix, length) == 0;
}

/* The part before the first dot. */
static inline struct bytes dotted_root(const char *name)
{
    return (struct bytes){name, (size_t)(strchrnul(name, '.') - name)};
}

/* The part after the last dot. */
static inline const char *dotted_leaf(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}
