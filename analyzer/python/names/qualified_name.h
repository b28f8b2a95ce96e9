/* What an expression may stand for: a dotted name such as os.path.join. Nothing is imported to find out. */
#pragma once

#include "analyzer/globs.h"
#include "analyzer/unit.h"

/* Something from a library, whose name was too long or too costly to keep. */
#define NAME_UNKNOWN "?"
#define NAME_MAIN "__main__"

enum {
    NAME_MAX_LENGTH = 256
};

enum certainty {
    CERTAINTY_GUESS,  /* row.os: counts only for a pattern that names one of the module's members */
    CERTAINTY_LIKELY, /* library.requests: counts for `names` and `calls` */
    CERTAINTY_SURE,
};

/* Equal names are equal pointers. */
struct qualified_name {
    const char *text;
    enum certainty certainty;
    bool is_result;                     /* what a call returns, or an attribute of that */
    const struct qualified_name *owner; /* what it is an attribute of, if it was reached that way */
    const struct qualified_name *alias; /* the usual name of the same thing: os, for posix */
};

struct name_table {
    struct unit *unit;
    const struct globs *watched; /* every dotted name that the rules mention */
};

/* Either may be NULL. */
struct attribute_names {
    const struct qualified_name *member;
    const struct qualified_name *module; /* a module that the owner imported: os, for random._os */
};

struct qualified_name *qualified_name_of(struct name_table *names, struct bytes text,
                                         enum certainty certainty);
/* `attribute` is interned. */
struct attribute_names qualified_name_attribute(struct name_table *names, const struct qualified_name *owner,
                                                const char *attribute);
/* For an attribute of any object at all. Usually NULL. */
const struct qualified_name *qualified_name_guess(struct name_table *names, const char *attribute);
/* NAME(), if a rule mentions it. Else NULL. */
const struct qualified_name *qualified_name_result(struct name_table *names,
                                                   const struct qualified_name *callee);
/* The list ends with NULL. */
const char *const *qualified_name_builtins(void);
/* Whether it is in one of the modules, such as os, that an attribute of the same name is taken for. */
bool qualified_name_is_distinctive(const char *name);
bool qualified_name_is_builtin(const char *word);
/* NULL unless Python has a builtin of this name. */
const struct qualified_name *qualified_name_builtin(struct name_table *names, const char *word);
/* Whether it is the __dict__ of its owner. */
bool qualified_name_is_namespace(const struct qualified_name *name);
