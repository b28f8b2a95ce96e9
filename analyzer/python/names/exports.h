/*
 * What uploaded files have bound, as {"MODULE.GLOBAL": names}. MODULE is only the last part of a module's
 * name, since any folder can be put on sys.path. "MODULE.*" has the modules that the file star-imports.
 */
#pragma once

#include "analyzer/python/names/qualified_name.h"
#include "common/json.h"

#define EXPORTS_STAR "*"
#define EXPORTS_PACKAGE_MODULE "__init__" /* `import pkg.__init__` runs the package's file once more */

enum {
    EXPORTS_MAX_NAME_LENGTH = 2 * NAME_MAX_LENGTH
};

/* b for a/b.py and for a/b/__init__.py. */
struct bytes exports_module_of(const char *file);
/* Whether a relative import can reach the file's globals without naming it. */
bool exports_is_package(const char *file);

/*
 * What else a dotted name may stand for, through any number of files, as an object of names and certainties.
 * NULL if nothing. An entry of `newer` hides that of `older`, and either may be NULL.
 */
json_t *exports_follow(struct unit *unit, const json_t *newer, const json_t *older, const char *name);
