#include "analyzer/python/names/exports.h"

#include <stdio.h>

#define PACKAGE_FILE EXPORTS_PACKAGE_MODULE ".py"

enum {
    MAX_FOLLOWED = 500
};

struct search {
    struct unit *unit;
    const json_t *newer;
    const json_t *older;
    json_t *found; /* in the order of finding, so it is also the queue */
    json_t *used;  /* by key, each name that is to be substituted only once */
};

bool exports_is_package(const char *file)
{
    return string_is(file, PACKAGE_FILE) || glob_matches("*/" PACKAGE_FILE, bytes_of(file));
}

struct bytes exports_module_of(const char *file)
{
    const char *suffix = glob_matches("*/" PACKAGE_FILE, bytes_of(file)) ? "/" PACKAGE_FILE : ".py";
    size_t length = strlen(file) > strlen(suffix) ? strlen(file) - strlen(suffix) : 0;
    const char *slash = memrchr(file, '/', length);

    return slash ? (struct bytes){slash + 1, length - (size_t)(slash + 1 - file)}
                 : (struct bytes){file, length};
}

/* Puts each name under the key in the place of what comes before `rest` in `name`. */
static void substitute(struct search *search, const char *key, const char *name, const char *rest,
                       enum certainty most)
{
    json_t *names = json_object_get(search->newer, key);

    JSON_FOR_EACH_MEMBER (start, level, names ? names : json_object_get(search->older, key)) {
        json_int_t certainty = json_integer_value(level) < most ? json_integer_value(level) : most;

        if (!unit_step(search->unit))
            return;
        /* `from pkg.pkg import pkg` and `from pkg.part import *` would otherwise lead on for ever. */
        if (strlen(start) > (size_t)(rest - name) || string_is(dotted_leaf(key), EXPORTS_STAR)) {
            if (json_object_get(json_object_get(search->used, key), start))
                continue;
            search->used = search->used ? search->used : json_object();
            if (!json_object_get(search->used, key))
                json_object_set_new(search->used, key, json_object());
            json_object_set_new(json_object_get(search->used, key), start, json_true());
        }
        AUTO_FREE char *joined = xasprintf("%s%s", start, rest);
        search->found = search->found ? search->found : json_object();
        if (json_get_integer(search->found, joined) <= certainty)
            json_object_set_new(search->found, joined, json_integer(certainty));
    }
}

/* Any two neighbouring parts may be a module and its global. */
static void expand(struct search *search, const char *name)
{
    char key[EXPORTS_MAX_NAME_LENGTH + sizeof("." EXPORTS_STAR)];

    if (strlen(name) > EXPORTS_MAX_NAME_LENGTH)
        return;
    for (const char *module = name, *dot; (dot = strchr(module, '.')); module = dot + 1) {
        const char *end = strchrnul(dot + 1, '.');

        snprintf(key, sizeof(key), "%.*s", (int)(end - module), module);
        substitute(search, key, name, end, CERTAINTY_SURE);
        snprintf(key, sizeof(key), "%.*s." EXPORTS_STAR, (int)(dot - module), module);
        substitute(search, key, name, dot, CERTAINTY_GUESS);
        if (!starts_with(bytes_of(module), EXPORTS_PACKAGE_MODULE "."))
            continue;
        snprintf(key, sizeof(key), NAME_UNKNOWN "%.*s", (int)(end - dot), dot);
        substitute(search, key, name, end, CERTAINTY_SURE);
        substitute(search, NAME_UNKNOWN "." EXPORTS_STAR, name, dot, CERTAINTY_GUESS);
    }
}

json_t *exports_follow(struct unit *unit, const json_t *newer, const json_t *older, const char *name)
{
    struct search search = {.unit = unit, .newer = newer, .older = older};

    if (!newer && !older)
        return NULL;
    expand(&search, name);
    JSON_FOR_EACH_MEMBER (next, level, search.found) {
        if (json_object_size(search.found) > MAX_FOLLOWED)
            unit_set_fault(unit, FAULT_LIMIT, 0, "a name leads through too many uploaded files to follow");
        if (!unit_step(unit))
            break;
        expand(&search, next);
    }
    json_decref(search.used);
    return search.found;
}
