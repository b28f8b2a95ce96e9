/* Comparing names: with lists, with globs and by their dotted parts. */
#pragma once

#include <string.h>

#include "common/base.h"

static inline bool word_is(const char *word, const char *other)
{
    return word[0] == other[0] && strcmp(word, other) == 0;
}

/* `list` ends with NULL. */
bool word_in(const char *word, const char *const *list);
bool word_starts(struct bytes text, const char *prefix);
/* Such as __name__. */
bool word_is_dunder(struct bytes word);
/* `*` matches any bytes; nothing else is special. */
bool word_matches(const char *glob, struct bytes text);
/* Whether the glob matches the dotted name or a package above it. */
bool word_matches_package(const char *glob, const char *name);
/* The part before the first dot. */
struct bytes word_root(const char *name);
/* The part after the last dot. */
const char *word_leaf(const char *name);
