#include "analyzer/globs.h"

enum {
    HASH_MULTIPLIER = 31
};

bool glob_matches(const char *glob, struct bytes text)
{
    const char *after_star = NULL;
    size_t retry = 0;

    for (size_t at = 0; at < text.length;) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = at;
            if (!*glob)
                return true;
        } else if (*glob && *glob == text.data[at]) {
            glob++;
            at++;
        } else if (after_star) {
            glob = after_star;
            at = ++retry;
        } else {
            return false;
        }
    }
    while (*glob == '*')
        glob++;
    return !*glob;
}

bool glob_matches_any(const char *const *globs, struct bytes text)
{
    for (; *globs; globs++)
        if (glob_matches(*globs, text))
            return true;
    return false;
}

bool glob_matches_package(const char *glob, const char *name)
{
    for (size_t length = 0;; length++) {
        if ((name[length] == '.' || !name[length]) && glob_matches(glob, (struct bytes){name, length}))
            return true;
        if (!name[length])
            return false;
    }
}

/* The first part ends at a dot or a call. The globs are the operator's, so the hash need not be secret. */
static size_t bucket_of(const char *name)
{
    size_t hash = 0;

    for (; *name && *name != '.' && *name != '('; name++)
        hash = hash * HASH_MULTIPLIER + (unsigned char)*name;
    return hash % GLOB_BUCKETS;
}

void globs_add(struct globs *globs, struct arena *arena, const char *text, const void *owner)
{
    const char *last_star = strrchr(text, '*');
    bool is_rootless = text[strcspn(text, ".(*")] == '*';
    struct glob **list = is_rootless ? &globs->rootless : &globs->buckets[bucket_of(text)];
    struct glob *glob = ARENA_NEW(arena, struct glob);

    *glob = (struct glob){.text = text,
                          .literal = strcspn(text, "*"),
                          .tail = last_star ? strlen(last_star + 1) : 0,
                          .length = strlen(text),
                          .is_rootless = is_rootless,
                          .owner = owner,
                          .next = *list};
    *list = glob;
}

const struct glob *globs_first(const struct globs *globs, const char *name)
{
    const struct glob *first = globs->buckets[bucket_of(name)];

    return first ? first : globs->rootless;
}

bool glob_entry_matches(const struct glob *glob, struct bytes name)
{
    if (glob->literal == glob->length)
        return name.length == glob->length && memcmp(name.data, glob->text, name.length) == 0;
    /* The last byte tells most names apart without a call. */
    return name.length >= glob->literal + glob->tail &&
           (glob->tail == 0 || name.data[name.length - 1] == glob->text[glob->length - 1]) &&
           memcmp(name.data, glob->text, glob->literal) == 0 &&
           memcmp(name.data + name.length - glob->tail, glob->text + glob->length - glob->tail, glob->tail) ==
               0 &&
           glob_matches(glob->text, name);
}

/* What follows `start` in the glob's literal part, or NULL. */
static const char *after(const struct glob *glob, const char *start, size_t length)
{
    return length <= glob->literal && memcmp(glob->text, start, length) == 0 ? glob->text + length : NULL;
}

bool globs_have_root(const struct globs *globs, const char *module)
{
    size_t length = strlen(module);

    FOR_GLOBS (glob, globs, module)
        if (length > 0 &&
            (glob->text[length <= glob->literal ? length : 0] == '.' || length == glob->literal) &&
            after(glob, module, length))
            return true;
    return false;
}

static size_t count_dots(const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == '.';
    return count;
}

bool globs_lead_from(const struct globs *globs, const char *name)
{
    size_t length = strlen(name);

    FOR_GLOBS (glob, globs, name) {
        const char *rest = after(glob, name, length);

        if (rest ? strchr(".(*", *rest) != NULL
                 : glob->literal > 0 && glob->text[glob->literal] &&
                       strncmp(glob->text, name, glob->literal) == 0 &&
                       count_dots(name) <= count_dots(glob->text))
            return true;
    }
    return false;
}

bool globs_have_call(const struct globs *globs, const char *name)
{
    size_t length = strlen(name);

    FOR_GLOBS (glob, globs, name)
        if (length < glob->literal && glob->text[length] == '(' && after(glob, name, length))
            return true;
    return false;
}
