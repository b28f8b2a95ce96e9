#include "analyzer/rules/loading/loader.h"

#include <libgen.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analyzer/compare.h"
#include "analyzer/rules/loading/annotated_tests.h"
#include "analyzer/rules/loading/matcher_yaml.h"
#include "analyzer/rules/loading/narrowing.h"
#include "analyzer/rules/loading/query_check.h"
#include "analyzer/rules/loading/rule_files.h"
#include "analyzer/rules/loading/rule_yaml.h"
#include "analyzer/rules/waiver.h"
#include "common/text.h"

enum {
    MAX_RULES = 2000
};

struct loaded_rule {
    const char *id;
    json_t *rule;
    json_t *as_written; /* before an override changed what it matches, for its tests; else NULL */
    json_t *tests;
    json_t *place;
    const char *file;
    bool is_semgreps;
};

struct loader {
    struct LIST_OF(struct loaded_rule) rules;
    json_t *queries; /* for query_check.h */
    json_t *warnings;
    struct texts done;  /* the real paths of the files that are in */
    struct texts open;  /* those of the files and folders that are being loaded */
    struct texts paths; /* of the files that are in, as they were named */
    struct rule_finder finder;
    struct arena memory;
};

static int load_path(struct loader *loader, const char *path, struct error *err);

static int load_parents(struct loader *loader, const struct rule_file *file, struct error *err)
{
    const struct yaml_item *list = yaml_item_get(file->tree, "extends");
    AUTO_FREE char *copy = xstrdup(file->path);
    const char *folder = dirname(copy);
    const char *name;

    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        const struct yaml_item *item = rule_yaml_entry(list, i);
        struct error cause;
        struct stat status;

        if (yaml_item_string(item, &name, err) < 0)
            return -1;
        const char *path = rule_files_locate(&loader->finder, name, folder, &cause);
        if (!path)
            return yaml_item_error(item, err, "%s", cause.message);
        if (stat(path, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
            return yaml_item_error(item, err, "there is no file or folder %s", path);
        if (texts_contain(loader->open, rule_files_real_path(&loader->finder, path)) ||
            loader->open.count > RULE_FILES_MAX_DEPTH)
            return yaml_item_error(item, err, "\"extends\" goes round in a circle, or more than %d deep",
                                   RULE_FILES_MAX_DEPTH);
        if (load_path(loader, path, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_off(const struct loaded_rule *loaded)
{
    return string_is(json_get_string(loaded->rule, "action"), ACTION_OFF);
}

static void loaded_rule_release(struct loaded_rule *loaded)
{
    json_decref(loaded->rule);
    json_decref(loaded->as_written);
    json_decref(loaded->tests);
    json_decref(loaded->place);
}

/* An empty place for the rule. Semgrep tells rules apart by their files, so its ids may repeat. */
static struct loaded_rule *make_room(struct loader *loader, const struct yaml_item *id, bool is_semgreps,
                                     struct error *err)
{
    FOR_EACH (earlier, loader->rules) {
        if (!string_is(earlier->id, id->text.data))
            continue;
        if (is_off(earlier)) {
            loaded_rule_release(earlier);
            return earlier;
        }
        if (is_semgreps && earlier->is_semgreps) {
            rule_yaml_warn(loader->warnings, id, "the id \"%s\" is also used at %s; both rules apply",
                           earlier->id, json_string_value(earlier->place));
            break;
        }
        yaml_item_format_error(
            id, err,
            "the id \"%s\" is already used at %s (to replace an inherited rule, set it to off "
            "under \"overrides\")",
            earlier->id, json_string_value(earlier->place));
        return NULL;
    }
    if (loader->rules.count < MAX_RULES)
        return ARENA_APPEND(&loader->memory, &loader->rules);
    yaml_item_format_error(id, err, "a rule set may have %d rules", MAX_RULES);
    return NULL;
}

static int add_rules(struct loader *loader, const struct rule_file *file, struct error *err)
{
    const struct yaml_item *list = yaml_item_get(file->tree, "rules");

    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        AUTO_JSON json_t *tests = json_array();
        AUTO_JSON json_t *rule = rule_yaml_read_rule(
            list->items[i], (struct rule_extras){tests, loader->queries, loader->warnings}, err);
        const struct yaml_item *id = yaml_item_get(list->items[i], "id");
        bool is_semgreps = !yaml_item_get(file->tree, "version") && json_object_get(rule, "severity");
        struct loaded_rule *loaded = rule ? make_room(loader, id, is_semgreps, err) : NULL;

        if (!loaded)
            return -1;
        *loaded = (struct loaded_rule){.id = json_get_string(rule, "id"),
                                       .rule = json_incref(rule),
                                       .tests = json_incref(tests),
                                       .place = rule_yaml_place(id),
                                       .file = file->path,
                                       .is_semgreps = is_semgreps};
    }
    return 0;
}

static bool has_rule(const struct loader *loader, const char *id)
{
    FOR_EACH (loaded, loader->rules)
        if (string_is(loaded->id, id))
            return true;
    return false;
}

static int refuse_unknown(const struct loader *loader, const struct yaml_item *id, const char *verb,
                          struct error *err)
{
    AUTO_FREE const char **ids = xcalloc(loader->rules.count + 1, sizeof(*ids));

    for (size_t i = 0; i < loader->rules.count; i++)
        ids[i] = loader->rules.items[i].id;
    if (loader->rules.count == 0)
        return yaml_item_error(id, err, "there is no rule \"%s\" to %s (is \"extends: default\" missing?)",
                               id->text.data, verb);
    return yaml_item_error(id, err, "there is no rule \"%s\" to %s (did you mean \"%s\"?)", id->text.data,
                           verb, text_nearest(id->text.data, ids));
}

/* Each may be NULL. */
struct override {
    const char *action;
    const struct yaml_item *except;
    const struct yaml_item *unless;
};

static int read_override(const struct yaml_item *item, struct override *override, struct error *err)
{
    const struct yaml_item *action = item->kind == YAML_ITEM_MAP ? yaml_item_get(item, "action") : item;
    const struct yaml_item *except = yaml_item_get(item, "except");

    *override = (struct override){.except = rule_yaml_count(except) > 0 ? except : NULL,
                                  .unless = yaml_item_get(item, "unless")};
    if ((item->kind == YAML_ITEM_MAP &&
         yaml_item_check_keys(item, WORDS("action", "except", "unless"), err) < 0) ||
        (action && !(override->action = rule_yaml_read_action(action, true, err))))
        return -1;
    if (!override->action && !override->except && !override->unless)
        return yaml_item_error(item, err,
                               "an override needs an \"action\", names under \"except\", or \"unless\"");
    if (override->action && override->except && string_is(override->action, ACTION_OFF))
        return yaml_item_error(except->key, err, "\"except\" has no effect on a rule that is off");
    return 0;
}

static int apply_override(struct loader *loader, const char *id, struct override override, struct error *err)
{
    FOR_EACH (loaded, loader->rules) {
        if (!string_is(loaded->id, id))
            continue;
        if (override.action)
            json_object_set_new(loaded->rule, "action", json_string(override.action));
        if ((override.except || override.unless) && !loaded->as_written) {
            loaded->as_written = json_deep_copy(loaded->rule);
            json_object_set_new(loaded->as_written, "action", json_string(action_names[ACTION_REJECT]));
        }
        if ((override.except && narrowing_apply(override.except, loaded->rule, err) < 0) ||
            matcher_yaml_read_unless(override.unless, loaded->rule, err) < 0)
            return -1;
    }
    return 0;
}

/*
 * Runs before a folder's own rules are added, so that they can replace one that is off, and again after, for
 * overrides of those rules. `actions` maps ids to those that the folder has set. `applied` holds the file and
 * the id of each override that is done.
 */
static int apply_overrides(struct loader *loader, const struct rule_file *file, json_t *actions,
                           json_t *applied, bool is_last, struct error *err)
{
    const struct yaml_item *map = yaml_item_get(file->tree, "overrides");

    for (size_t i = 0; map && i < map->count; i++) {
        const struct yaml_item *item = map->items[i];
        const char *id = item->key->text.data;
        const char *earlier = json_get_string(actions, id);
        AUTO_FREE char *key = xasprintf("%s\n%s", file->path, id);
        struct override override;

        if (read_override(item, &override, err) < 0)
            return -1;
        if (override.action && *earlier && !string_is(earlier, override.action))
            return yaml_item_error(item, err, "another file of this folder sets \"%s\" to %s", id, earlier);
        if (!has_rule(loader, id) && is_last)
            return refuse_unknown(loader, item->key, "override", err);
        if (!has_rule(loader, id) || json_object_get(applied, key))
            continue;
        if (apply_override(loader, id, override, err) < 0)
            return -1;
        json_object_set_new_nocheck(applied, key, json_true());
        if (override.action)
            json_object_set_new(actions, id, json_string(override.action));
    }
    return 0;
}

static int add_waivers(struct loader *loader, const struct rule_file *file, struct error *err)
{
    const struct yaml_item *list = yaml_item_get(file->tree, "waivers");

    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        AUTO_JSON json_t *waiver = waiver_read(list->items[i], loader->warnings, err);
        const struct yaml_item *id = yaml_item_get(list->items[i], "rule");

        if (!waiver)
            return -1;
        if (!has_rule(loader, id->text.data))
            return refuse_unknown(loader, id, "waive", err);
        FOR_EACH (loaded, loader->rules) {
            if (!string_is(loaded->id, id->text.data))
                continue;
            if (!json_object_get(loaded->rule, "waivers"))
                json_object_set_new(loaded->rule, "waivers", json_array());
            json_array_append(json_object_get(loaded->rule, "waivers"), waiver);
        }
    }
    return 0;
}

/* The files of a folder act as one, so their names have no bearing on the result. */
static int load_files(struct loader *loader, struct rule_files files, struct error *err)
{
    AUTO_JSON json_t *actions = json_object();
    AUTO_JSON json_t *applied = json_object();

    FOR_EACH (file, files)
        if (!texts_contain(loader->done, file->real_path) && load_parents(loader, file, err) < 0)
            return -1;
    /* A file that has come in by another way, through `extends` or a link, is left out. */
    FOR_EACH (file, files) {
        if (texts_contain(loader->done, file->real_path))
            yaml_item_release(&file->tree);
        else
            *ARENA_APPEND(&loader->memory, &loader->paths) = file->path;
        *ARENA_APPEND(&loader->memory, &loader->done) = file->real_path;
    }
    FOR_EACH (file, files)
        if (apply_overrides(loader, file, actions, applied, false, err) < 0)
            return -1;
    FOR_EACH (file, files)
        if (add_rules(loader, file, err) < 0)
            return -1;
    FOR_EACH (file, files)
        if (apply_overrides(loader, file, actions, applied, true, err) < 0 ||
            add_waivers(loader, file, err) < 0)
            return -1;
    return 0;
}

static int load_path(struct loader *loader, const char *path, struct error *err)
{
    AUTO_RULE_FILES struct rule_files files = {0};
    const char *real = rule_files_real_path(&loader->finder, path);

    if (texts_contain(loader->done, real))
        return 0;
    if (rule_files_find(&loader->finder, path, &files, err) < 0)
        return -1;
    if (files.count == 0)
        return error_set(err, "%s holds no .yaml or .yml file", path);
    *ARENA_APPEND(&loader->memory, &loader->open) = real;
    int result = load_files(loader, files, err);
    loader->open.count--;
    *ARENA_APPEND(&loader->memory, &loader->done) = real;
    return result;
}

static json_t *flatten(const struct loader *loader)
{
    json_t *rules = json_array();
    json_t *tests = json_array();
    json_t *places = json_array();
    unsigned char hash[crypto_hash_sha256_BYTES];
    AUTO_BUFFER struct buffer digest = {0};

    FOR_EACH (loaded, loader->rules) {
        if (is_off(loaded))
            continue;
        json_array_append(rules, loaded->rule);
        json_array_append_new(places, json_pack("{sO s[O]}", "place", loaded->place, "rules", loaded->rule));
        json_array_extend(tests, loaded->tests);
        JSON_FOR_EACH (test, loaded->as_written ? loaded->tests : NULL)
            json_object_set_new(test, "rules", json_pack("[O]", loaded->as_written));
    }
    AUTO_FREE char *text = json_dumps(rules, JSON_COMPACT | JSON_SORT_KEYS);
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    text_append_hex(&digest, (struct bytes){(const char *)hash, sizeof(hash)});
    return json_pack("{ss so so so sO}", "digest", digest.data, "rules", rules, "places", places, "tests",
                     tests, "warnings", loader->warnings);
}

/* By id, a list of the definitions that are not off: those of one file as it wrote them, or with NULL all. */
static json_t *list_definitions(const struct loader *loader, const char *file)
{
    json_t *by_id = json_object();

    FOR_EACH (loaded, loader->rules) {
        if (file && loaded->file != file)
            continue;
        if (!json_object_get(by_id, loaded->id))
            json_object_set_new(by_id, loaded->id, json_array());
        if (!is_off(loaded))
            json_array_append(json_object_get(by_id, loaded->id),
                              file && loaded->as_written ? loaded->as_written : loaded->rule);
    }
    return by_id;
}

static int add_test_files(const struct loader *loader, json_t *tests, struct error *err)
{
    AUTO_JSON json_t *known = list_definitions(loader, NULL);

    FOR_EACH (path, loader->paths) {
        AUTO_JSON json_t *own = list_definitions(loader, *path);

        if (annotated_tests_read(*path, &(struct annotated_tests){own, known, tests, loader->warnings}, err) <
            0)
            return -1;
    }
    return 0;
}

static void loader_open(struct loader *loader, bool packs_only)
{
    loader->queries = json_array();
    loader->warnings = json_array();
    loader->finder = (struct rule_finder){
        .memory = &loader->memory, .warnings = loader->warnings, .packs_only = packs_only};
}

static void loader_release(struct loader *loader)
{
    FOR_EACH (loaded, loader->rules)
        loaded_rule_release(loaded);
    json_decref(loader->queries);
    json_decref(loader->warnings);
    arena_release(&loader->memory);
}

json_t *loader_read(const char *path_or_pack, bool reads_test_files, struct error *err)
{
    CLEANUP(loader_release) struct loader loader = {0};

    loader_open(&loader, false);

    const char *path = rule_files_locate(&loader.finder, path_or_pack ? path_or_pack : "default", NULL, err);
    int result = path ? load_path(&loader, path, err) : -1;
    /* Also after a failure: a mistake in a query that was read before it is the first one. */
    if (query_check_confined(loader.queries, err) < 0 || result < 0)
        return NULL;

    json_t *set = flatten(&loader);
    if (reads_test_files && add_test_files(&loader, json_object_get(set, "tests"), err) < 0)
        json_release(&set);
    return set;
}

json_t *loader_parse(const char *name, struct bytes text, struct error *err)
{
    CLEANUP(loader_release) struct loader loader = {0};
    AUTO_RULE_FILES struct rule_files files = {0};

    loader_open(&loader, true);
    if (rule_files_add(&loader.finder, &files, name, yaml_tree_parse_with_aliases(name, text, err), err) < 0)
        return NULL;
    int result = load_files(&loader, files, err);
    return query_check_here(loader.queries, err) == 0 && result == 0 ? flatten(&loader) : NULL;
}
