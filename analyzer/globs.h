/* Globs: one at a time, or many, filed by their first part so that a name is compared with few of them. */
#pragma once

#include "analyzer/compare.h"
#include "common/arena.h"

/* Goes through those that can match the name, or a longer one with the same first part. */
#define FOR_GLOBS(entry, globs, name) \
    for (const struct glob *(entry) = globs_first(globs, name); entry; (entry) = globs_next(globs, entry))

enum {
    GLOB_BUCKETS = 1024
};

struct glob {
    const char *text;
    size_t literal; /* how many bytes come before the first * */
    size_t tail;    /* and after the last */
    size_t length;
    bool is_rootless; /* its first part has a * */
    const void *owner;
    struct glob *next;
};

/* Start one as {0}. */
struct globs {
    struct glob *buckets[GLOB_BUCKETS];
    struct glob *rootless;
};

/* `*` matches any bytes; nothing else is special. */
bool glob_matches(const char *glob, struct bytes text);
/* `globs` ends with NULL. */
bool glob_matches_any(const char *const *globs, struct bytes text);
/* Whether the glob matches the dotted name or a package above it. */
bool glob_matches_package(const char *glob, const char *name);

/* `text` is borrowed. */
void globs_add(struct globs *globs, struct arena *arena, const char *text, const void *owner);
const struct glob *globs_first(const struct globs *globs, const char *name);
static inline const struct glob *globs_next(const struct globs *globs, const struct glob *glob)
{
    return glob->next || glob->is_rootless ? glob->next : globs->rootless;
}
bool glob_entry_matches(const struct glob *glob, struct bytes name);
/* Whether some glob starts with this module's name. */
bool globs_have_root(const struct globs *globs, const char *module);
/* Whether some glob spells out the start of this dotted name, or of one that attributes or calls lead to. */
bool globs_lead_from(const struct globs *globs, const char *name);
/* Whether some glob starts with the name and then (). */
bool globs_have_call(const struct globs *globs, const char *name);
