/* Finding rule files, and combining them through `extends` and `overrides`. */
#include <dirent.h>
#include <libgen.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analyzer/globs.h"
#include "analyzer/rules/query_check.h"
#include "analyzer/rules/rule_set.h"
#include "analyzer/rules/rule_yaml.h"
#include "common/paths.h"
#include "common/text.h"

enum {
    MAX_DEPTH = 16, /* of folders, and of `extends` */
    MAX_FILES = 1000,
    MAX_RULES = 2000
};

static const char *const file_keys[] = {"version", "extends", "overrides", "rules", NULL};

struct rule_file {
    const char *path;
    const char *real_path;
    struct yaml_item *tree;
};
struct rule_files LIST_OF(struct rule_file);

struct loader {
    json_t *rules;     /* by id, in order: {rule, place, tests} */
    json_t *queries;   /* for query_check.h */
    json_t *warnings;
    struct texts done; /* the real paths of the files that are in */
    struct texts open; /* those of the files and folders that are being loaded */
    size_t file_count;
    bool packs_only;
    struct arena memory;
};

static void files_release(struct rule_files *files)
{
    FOR_EACH (file, *files)
        yaml_item_delete(file->tree);
}

/* A pipe has no real path, and serves as a rule file all the same. `path` lasts as long as the loader. */
static const char *real_path_of(struct loader *loader, const char *path)
{
    const char *real = arena_take(&loader->memory, realpath(path, NULL));

    return real ? real : path;
}

/* Takes over `tree`, which is NULL if the file could not be read. */
static int add_file(struct loader *loader, struct rule_files *files, const char *path, struct yaml_item *tree,
                    struct error *err)
{
    const struct yaml_item *version = yaml_item_get(tree, "version");
    const struct yaml_item *overrides = yaml_item_get(tree, "overrides");
    const struct yaml_item *rules = yaml_item_get(tree, "rules");

    *ARENA_APPEND(&loader->memory, files) = (struct rule_file){path, real_path_of(loader, path), tree};
    if (!tree || yaml_item_check_keys(tree, file_keys, err) < 0)
        return -1;
    if (version && !string_is(version->text.data, "1"))
        return yaml_item_error(version, err, "this lockgate reads rule files of version 1");
    if ((rule_yaml_count(overrides) > 0 && yaml_item_expect(overrides, YAML_ITEM_MAP, err) < 0) ||
        (rules && !yaml_item_is_null(rules) && yaml_item_expect(rules, YAML_ITEM_LIST, err) < 0))
        return -1;
    if ((!rules || yaml_item_is_null(rules)) && !overrides &&
        rule_yaml_count(yaml_item_get(tree, "extends")) == 0)
        return yaml_item_error(tree, err, "this file has no \"rules\", \"extends\" or \"overrides\"");
    return 0;
}

/* Hidden entries are editors' copies, or the inner workings of a mounted volume. */
static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int find_files(struct loader *loader, const char *path, unsigned depth, struct rule_files *files,
                      struct error *err)
{
    bool is_yaml = glob_matches("*.yaml", bytes_of(path)) || glob_matches("*.yml", bytes_of(path));
    struct dirent **entries;
    struct stat status;

    if (stat(path, &status) < 0)
        return depth == 0 || is_yaml ? error_system(err, "cannot read the rules at %s", path) : 0;
    if (!S_ISDIR(status.st_mode) && depth > 0 && (!is_yaml || !S_ISREG(status.st_mode)))
        return 0;
    if (depth > MAX_DEPTH || ++loader->file_count > MAX_FILES)
        return error_set(err, "%s: a rule set may have %d files and folders, %d deep", path, MAX_FILES,
                         MAX_DEPTH);
    if (!S_ISDIR(status.st_mode))
        return add_file(loader, files, path, yaml_tree_load_with_aliases(path, err), err);

    int count = scandir(path, &entries, is_visible, alphasort); /* by bytes: lockgate sets no locale */
    int result = 0;
    if (count < 0)
        return error_system(err, "cannot read the rules at %s", path);
    for (int i = 0; i < count; i++) {
        const char *inner = arena_printf(&loader->memory, "%s%s%s", path,
                                         glob_matches("*/", bytes_of(path)) ? "" : "/", entries[i]->d_name);

        result = result < 0 ? -1 : find_files(loader, inner, depth + 1, files, err);
        free(entries[i]);
    }
    free(entries);
    return result;
}

/* A bare word is a pack first, so that a stray folder called "default" cannot replace the rules. */
static const char *locate(struct loader *loader, const char *name, const char *folder, struct error *err)
{
    struct arena *memory = &loader->memory;
    bool is_bare = *name && !strpbrk(name, "/.");
    const char *path =
        is_bare ? arena_take(memory, paths_data(arena_printf(memory, "rules/%s", name), err)) : NULL;
    struct stat status;

    if (path)
        return path;
    path = folder && *name != '/' ? arena_printf(memory, "%s/%s", folder, name)
                                  : arena_printf(memory, "%s", name);
    if (!loader->packs_only && *name && (!is_bare || stat(path, &status) == 0))
        return path;
    if (arena_take(memory, paths_data("rules", err)))
        error_format(err, 0, "\"%s\" is not a shipped pack (default, strict, audit), a file or a folder", name);
    return NULL;
}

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
        const char *path = locate(loader, name, folder, &cause);
        if (!path)
            return yaml_item_error(item, err, "%s", cause.message);
        if (stat(path, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
            return yaml_item_error(item, err, "there is no file or folder %s", path);
        if (texts_contain(loader->open, real_path_of(loader, path)) || loader->open.count > MAX_DEPTH)
            return yaml_item_error(item, err, "\"extends\" goes round in a circle, or more than %d deep",
                                   MAX_DEPTH);
        if (load_path(loader, path, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_off(const json_t *entry)
{
    return string_is(json_get_string(json_object_get(entry, "rule"), "action"), ACTION_OFF);
}

static int add_rules(struct loader *loader, const struct rule_file *file, struct error *err)
{
    const struct yaml_item *list = yaml_item_get(file->tree, "rules");

    for (size_t i = 0; i < rule_yaml_count(list); i++) {
        AUTO_JSON json_t *tests = json_array();
        AUTO_JSON json_t *rule = rule_yaml_read_rule(list->items[i], (struct rule_extras){tests, loader->queries, loader->warnings}, err);
        const struct yaml_item *item = yaml_item_get(list->items[i], "id");
        const char *id = json_get_string(rule, "id");
        const json_t *earlier = json_object_get(loader->rules, id);

        if (!rule)
            return -1;
        if (earlier && !is_off(earlier))
            return yaml_item_error(
                item, err,
                "the id \"%s\" is already used at %s (to replace an inherited rule, set it to off "
                "under \"overrides\")",
                id, json_get_string(earlier, "place"));
        if (json_object_size(loader->rules) == MAX_RULES)
            return yaml_item_error(item, err, "a rule set may have %d rules", MAX_RULES);
        json_object_set_new(
            loader->rules, id,
            json_pack("{sO so sO}", "rule", rule, "place", rule_yaml_place(item), "tests", tests));
    }
    return 0;
}

static int refuse_override(const struct loader *loader, const struct yaml_item *key, struct error *err)
{
    AUTO_FREE const char **ids = xcalloc(json_object_size(loader->rules) + 1, sizeof(*ids));
    size_t count = 0;

    JSON_FOR_EACH_MEMBER (id, rule, loader->rules)
        ids[count++] = id;
    if (count == 0)
        return yaml_item_error(key, err,
                               "there is no rule \"%s\" to override (is \"extends: default\" missing?)",
                               key->text.data);
    return yaml_item_error(key, err, "there is no rule \"%s\" to override (did you mean \"%s\"?)",
                           key->text.data, text_nearest(key->text.data, ids));
}

/*
 * Runs before a folder's own rules are added, so that they can replace one that is off, and again after, for
 * overrides of those rules. `applied` maps ids to the actions that the folder has set.
 */
static int apply_overrides(struct loader *loader, const struct rule_file *file, json_t *applied, bool is_last,
                           struct error *err)
{
    const struct yaml_item *map = yaml_item_get(file->tree, "overrides");

    for (size_t i = 0; map && i < map->count; i++) {
        const struct yaml_item *item = map->items[i];
        const char *id = item->key->text.data;
        const char *action = rule_yaml_read_action(item, true, err);
        const char *earlier = json_get_string(applied, id);
        json_t *rule = json_object_get(json_object_get(loader->rules, id), "rule");

        if (!action)
            return -1;
        if (*earlier && !string_is(earlier, action))
            return yaml_item_error(item, err, "another file of this folder sets \"%s\" to %s", id, earlier);
        if (!rule && is_last)
            return refuse_override(loader, item->key, err);
        if (rule && !*earlier) {
            json_object_set_new(rule, "action", json_string(action));
            json_object_set_new(applied, id, json_string(action));
        }
    }
    return 0;
}

/* The files of a folder act as one, so their names have no bearing on the result. */
static int load_files(struct loader *loader, struct rule_files files, struct error *err)
{
    AUTO_JSON json_t *applied = json_object();

    FOR_EACH (file, files)
        if (!texts_contain(loader->done, file->real_path) && load_parents(loader, file, err) < 0)
            return -1;
    /* A file that has come in by another way, through `extends` or a link, is left out. */
    FOR_EACH (file, files) {
        if (texts_contain(loader->done, file->real_path))
            yaml_item_release(&file->tree);
        *ARENA_APPEND(&loader->memory, &loader->done) = file->real_path;
    }
    FOR_EACH (file, files)
        if (apply_overrides(loader, file, applied, false, err) < 0)
            return -1;
    FOR_EACH (file, files)
        if (add_rules(loader, file, err) < 0)
            return -1;
    FOR_EACH (file, files)
        if (apply_overrides(loader, file, applied, true, err) < 0)
            return -1;
    return 0;
}

static int load_path(struct loader *loader, const char *path, struct error *err)
{
    CLEANUP(files_release) struct rule_files files = {0};
    const char *real = real_path_of(loader, path);

    if (texts_contain(loader->done, real))
        return 0;
    if (find_files(loader, path, 0, &files, err) < 0)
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
    unsigned char hash[crypto_hash_sha256_BYTES];
    AUTO_BUFFER struct buffer digest = {0};

    JSON_FOR_EACH_MEMBER (id, entry, loader->rules) {
        if (is_off(entry))
            continue;
        json_array_append(rules, json_object_get(entry, "rule"));
        json_array_extend(tests, json_object_get(entry, "tests"));
    }
    AUTO_FREE char *text = json_dumps(rules, JSON_COMPACT | JSON_SORT_KEYS);
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    text_append_hex(&digest, (struct bytes){(const char *)hash, sizeof(hash)});
    return json_pack("{ss so so sO}", "digest", digest.data, "rules", rules, "tests", tests, "warnings", loader->warnings);
}

static void loader_release(struct loader *loader)
{
    json_decref(loader->rules);
    json_decref(loader->queries);
    json_decref(loader->warnings);
    arena_release(&loader->memory);
}

json_t *rule_set_read(const char *path_or_pack, struct error *err)
{
    CLEANUP(loader_release) struct loader loader = {.rules = json_object(), .queries = json_array(), .warnings = json_array()};
    const char *path = locate(&loader, path_or_pack ? path_or_pack : "default", NULL, err);
    int result = path ? load_path(&loader, path, err) : -1;

    /* Also after a failure: a mistake in a query that was read before it is the first one. */
    return query_check_confined(loader.queries, err) == 0 && result == 0 ? flatten(&loader) : NULL;
}

json_t *rule_set_parse(const char *name, struct bytes text, struct error *err)
{
    CLEANUP(loader_release)
    struct loader loader = {.rules = json_object(), .queries = json_array(), .warnings = json_array(), .packs_only = true};
    CLEANUP(files_release) struct rule_files files = {0};

    if (add_file(&loader, &files, name, yaml_tree_parse_with_aliases(name, text, err), err) < 0)
        return NULL;
    int result = load_files(&loader, files, err);
    return query_check_here(loader.queries, err) == 0 && result == 0 ? flatten(&loader) : NULL;
}
