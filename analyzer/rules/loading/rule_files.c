#include "analyzer/rules/loading/rule_files.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "analyzer/globs.h"
#include "common/paths.h"

enum {
    MAX_FILES = 1000
};

static const char *const file_keys[] = {"version", "extends", "overrides", "rules", "waivers", NULL};

void rule_files_release(struct rule_files *files)
{
    FOR_EACH (file, *files)
        yaml_item_delete(file->tree);
}

const char *rule_files_real_path(struct rule_finder *finder, const char *path)
{
    const char *real = arena_take(finder->memory, realpath(path, NULL));

    return real ? real : path;
}

int rule_files_add(struct rule_finder *finder, struct rule_files *files, const char *path,
                   struct yaml_item *tree, struct error *err)
{
    const struct yaml_item *version = yaml_item_get(tree, "version");
    const struct yaml_item *overrides = yaml_item_get(tree, "overrides");
    const struct yaml_item *rules = yaml_item_get(tree, "rules");
    const struct yaml_item *waivers = yaml_item_get(tree, "waivers");

    *ARENA_APPEND(finder->memory, files) = (struct rule_file){path, rule_files_real_path(finder, path), tree};
    if (!tree || yaml_item_check_keys(tree, file_keys, err) < 0)
        return -1;
    if (version && !string_is(version->text.data, "1"))
        return yaml_item_error(version, err, "this lockgate reads rule files of version 1");
    if ((rule_yaml_count(overrides) > 0 && yaml_item_expect(overrides, YAML_ITEM_MAP, err) < 0) ||
        (rule_yaml_count(waivers) > 0 && yaml_item_expect(waivers, YAML_ITEM_LIST, err) < 0) ||
        (rules && !yaml_item_is_null(rules) && yaml_item_expect(rules, YAML_ITEM_LIST, err) < 0))
        return -1;
    if ((!rules || yaml_item_is_null(rules)) && !overrides && !waivers &&
        rule_yaml_count(yaml_item_get(tree, "extends")) == 0)
        return yaml_item_error(tree, err, "this file has no \"rules\", \"extends\" or \"overrides\"");
    return 0;
}

/* Hidden entries are editors' copies, or the inner workings of a mounted volume. */
static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/*
 * Semgrep gives these names to YAML that its rules are tested on. That may well be a file of Semgrep rules,
 * or no valid YAML. A rule file of lockgate's own under such a name still counts.
 */
static bool is_test_data(struct rule_finder *finder, const char *path)
{
    if (!glob_matches_any(WORDS("*.test.yaml", "*.test.yml", "*.test.fixed.yaml", "*.test.fixed.yml"),
                          bytes_of(path)))
        return false;

    AUTO_YAML struct yaml_item *tree = yaml_tree_load_with_aliases(path, IGNORE_ERROR);
    const struct yaml_item *rules = yaml_item_get(tree, "rules");
    const struct yaml_item *first = rule_yaml_count(rules) > 0 ? rule_yaml_entry(rules, 0) : NULL;
    if (tree && yaml_item_check_keys(tree, file_keys, IGNORE_ERROR) == 0 &&
        (yaml_item_get(tree, "version") || !yaml_item_get(first, "languages")))
        return false;
    json_array_append_new(finder->warnings,
                          json_text(bytes_of(arena_printf(
                              finder->memory, "%s: left out, since its name marks test data", path))));
    return true;
}

static int find_files(struct rule_finder *finder, const char *path, unsigned depth, struct rule_files *files,
                      struct error *err)
{
    bool is_yaml = glob_matches("*.yaml", bytes_of(path)) || glob_matches("*.yml", bytes_of(path));
    struct dirent **entries;
    struct stat status;

    if (stat(path, &status) < 0)
        return depth == 0 || is_yaml ? error_system(err, "cannot read the rules at %s", path) : 0;
    if (!S_ISDIR(status.st_mode) && depth > 0 &&
        (!is_yaml || !S_ISREG(status.st_mode) || is_test_data(finder, path)))
        return 0;
    if (depth > RULE_FILES_MAX_DEPTH || ++finder->file_count > MAX_FILES)
        return error_set(err, "%s: a rule set may have %d files and folders, %d deep", path, MAX_FILES,
                         RULE_FILES_MAX_DEPTH);
    if (!S_ISDIR(status.st_mode))
        return rule_files_add(finder, files, path, yaml_tree_load_with_aliases(path, err), err);

    int count = scandir(path, &entries, is_visible, alphasort); /* by bytes: lockgate sets no locale */
    int result = 0;
    if (count < 0)
        return error_system(err, "cannot read the rules at %s", path);
    for (int i = 0; i < count; i++) {
        const char *inner = arena_printf(finder->memory, "%s%s%s", path,
                                         glob_matches("*/", bytes_of(path)) ? "" : "/", entries[i]->d_name);

        result = result < 0 ? -1 : find_files(finder, inner, depth + 1, files, err);
        free(entries[i]);
    }
    free(entries);
    return result;
}

int rule_files_find(struct rule_finder *finder, const char *path, struct rule_files *files, struct error *err)
{
    return find_files(finder, path, 0, files, err);
}

/* A bare word is a pack first, so that a stray folder called "default" cannot replace the rules. */
const char *rule_files_locate(struct rule_finder *finder, const char *name, const char *folder,
                              struct error *err)
{
    struct arena *memory = finder->memory;
    bool is_bare = *name && !strpbrk(name, "/.");
    const char *path =
        is_bare ? arena_take(memory, paths_data(arena_printf(memory, "rules/%s", name), err)) : NULL;
    struct stat status;

    if (path)
        return path;
    path = folder && *name != '/' ? arena_printf(memory, "%s/%s", folder, name)
                                  : arena_printf(memory, "%s", name);
    if (!finder->packs_only && *name && (!is_bare || stat(path, &status) == 0))
        return path;
    if (arena_take(memory, paths_data("rules", err)))
        error_format(err, 0,
                     "\"%s\" is not a shipped pack (default, strict, audit, workspace), a file or a folder",
                     name);
    return NULL;
}
