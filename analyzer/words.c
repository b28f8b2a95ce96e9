#include "analyzer/words.h"

bool word_in(const char *word, const char *const *list)
{
    for (; *list; list++)
        if (word_is(word, *list))
            return true;
    return false;
}

bool word_starts(struct bytes text, const char *prefix)
{
    size_t length = strlen(prefix);

    return text.length >= length && memcmp(text.data, prefix, length) == 0;
}

bool word_is_dunder(struct bytes word)
{
    return word.length > strlen("____") && word_starts(word, "__") &&
           memcmp(word.data + word.length - 2, "__", 2) == 0;
}

bool word_matches(const char *glob, struct bytes text)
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

bool word_matches_package(const char *glob, const char *name)
{
    for (size_t length = 0;; length++) {
        if ((name[length] == '.' || !name[length]) && word_matches(glob, (struct bytes){name, length}))
            return true;
        if (!name[length])
            return false;
    }
}

struct bytes word_root(const char *name)
{
    return (struct bytes){name, (size_t)(strchrnul(name, '.') - name)};
}

const char *word_leaf(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}
