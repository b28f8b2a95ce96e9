/* What an expression may stand for: a dotted name such as os.path.join. Nothing is imported to find out. */
#pragma once

#include "analyzer/globs.h"

/* Something from a library, whose name was too long or too costly to keep. */
#define MEANING_UNKNOWN "?"
#define MEANING_MAIN "__main__"

enum {
    MEANING_MAX_LENGTH = 256
};

enum certainty {
    CERTAINTY_GUESS,  /* row.os: counts only for a pattern that names one of the module's members */
    CERTAINTY_LIKELY, /* library.requests: counts for `names` and `calls` */
    CERTAINTY_SURE,
};

/* Equal meanings are equal pointers. */
struct meaning {
    const char *name;
    enum certainty certainty;
    const struct meaning *owner; /* what it is an attribute of, if it was reached that way */
    const struct meaning *alias; /* the usual name of the same thing: os, for posix */
};

struct meanings {
    struct pool *pool;
    const struct globs *watched; /* every dotted name that the rules mention */
};

/* Either may be NULL. */
struct attribute_meanings {
    const struct meaning *member;
    const struct meaning *module; /* a module that the owner imported: os, for random._os */
};

const struct meaning *meaning_named(struct meanings *meanings, struct bytes name, enum certainty certainty);
/* `attribute` is interned. */
struct attribute_meanings meaning_attribute(struct meanings *meanings, const struct meaning *owner,
                                            const char *attribute);
/* For an attribute of any object at all. Usually NULL. */
const struct meaning *meaning_guess(struct meanings *meanings, const char *attribute);
/* NAME(), if a rule mentions it. Else NULL. */
const struct meaning *meaning_result(struct meanings *meanings, const struct meaning *callee);
bool meaning_is_builtin(const char *word);
/* NULL unless Python has a builtin of this name. */
const struct meaning *meaning_builtin(struct meanings *meanings, const char *word);
/* Whether it is the __dict__ of its owner. */
bool meaning_is_namespace(const struct meaning *meaning);
