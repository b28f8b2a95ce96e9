#include "analyzer/rules/loading/narrowing.h"

#include <sys/param.h>

#include "analyzer/globs.h"
#include "analyzer/rules/loading/matcher_yaml.h"

static const char *const glob_keys[] = {GLOB_MATCHER_KEYS, COMMAND_MATCHER_KEYS, NULL};

/* Every glob by which the rule matches a name. */
static json_t *list_globs(const json_t *rule)
{
    json_t *globs = json_array();

    for (const char *const *key = glob_keys; *key; key++)
        json_array_extend(globs, json_object_get(rule, *key));
    JSON_FOR_EACH (call, json_object_get(rule, "calls"))
        json_array_append(globs, json_object_get(call, "name"));
    return globs;
}

bool narrowing_is_possible(const json_t *rule)
{
    AUTO_JSON json_t *globs = list_globs(rule);

    return json_array_size(globs) > 0;
}

/* False only if no name can be at or beneath both globs. */
static bool may_overlap(const char *a, const char *b)
{
    size_t shared = MIN(strcspn(a, "*"), strcspn(b, "*"));

    if (strncmp(a, b, shared) != 0)
        return false;
    return a[shared] == '*' || b[shared] == '*' || (strchr(".(", a[shared]) && strchr(".(", b[shared]));
}

static bool may_spare(const char *exception, const json_t *globs)
{
    const char *slash = strrchr(exception, '/');

    JSON_FOR_EACH (glob, globs)
        if (may_overlap(exception, json_string_value(glob)) ||
            (slash && may_overlap(slash + 1, json_string_value(glob))))
            return true;
    return false;
}

static bool has_name_beneath(const json_t *names, const char *module)
{
    JSON_FOR_EACH (name, names)
        if (starts_with(bytes_of(json_string_value(name)), module) &&
            json_string_value(name)[strlen(module)] == '.')
            return true;
    return false;
}

static void add_glob(json_t *rule, const char *key, const char *glob)
{
    if (!json_object_get(rule, key))
        json_object_set_new(rule, key, json_array());
    if (!json_has_string(json_object_get(rule, key), glob))
        json_array_append_new(json_object_get(rule, key), json_string(glob));
}

/* A rule that stopped a module at its import must now stop each other use of it. */
static void follow_past_import(json_t *rule, const char *module)
{
    AUTO_FREE char *contents = xasprintf("%s.*", module);

    JSON_FOR_EACH (glob, json_object_get(rule, "imports")) {
        if (glob_matches_package(json_string_value(glob), module)) {
            add_glob(rule, "names", contents);
            add_glob(rule, "escapes", module);
        }
    }
}

int narrowing_apply(const struct yaml_item *list, json_t *rule, struct error *err)
{
    const char *id = json_get_string(rule, "id");
    AUTO_JSON json_t *globs = list_globs(rule);
    AUTO_JSON json_t *read = json_copy(rule);

    json_object_del(read, "except");
    if (matcher_yaml_read_globs(list, "except", read, err) < 0)
        return -1;
    if (json_array_size(globs) == 0)
        return yaml_item_error(
            list->key, err,
            "\"except\" spares names, and rule \"%s\" matches none; set it to off, and write "
            "your own with \"pattern-not\"",
            id);

    const json_t *names = json_object_get(read, "except");
    JSON_FOR_EACH (name, names) {
        const char *text = json_string_value(name);
        /* [subprocess, subprocess.run] asks for that one function, and for the import that it needs. */
        bool is_exact = has_name_beneath(names, text);

        if (!may_spare(text, globs))
            return yaml_item_error(rule_yaml_entry(list, name_index), err,
                                   "rule \"%s\" never matches \"%s\", so this would spare nothing (write the "
                                   "name as a finding shows it)",
                                   id, text);
        add_glob(rule, is_exact ? "except_exactly" : "except", text);
        if (is_exact)
            follow_past_import(rule, text);
    }
    return 0;
}
