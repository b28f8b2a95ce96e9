#include "replay/corpus/corpus.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/paths.h"
#include "common/table.h"
#include "replay/corpus/formats.h"

enum {
    MAX_DEPTH = 16
};

static bool is_case_file(const char *path)
{
    return fnmatch("*.yaml", path, FNM_CASEFOLD) == 0 || fnmatch("*.yml", path, FNM_CASEFOLD) == 0;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A file that was named is read whatever it is called, so that a pipe works. */
static int load_path(struct case_list *list, const char *path, int depth, struct error *err)
{
    struct dirent **entries;
    struct stat st;

    if (stat(path, &st) < 0)
        return error_system(err, "%s", path);
    if (!S_ISDIR(st.st_mode)) {
        if (is_case_file(path))
            return case_file_load(list, path, err);
        return depth == 0 || fnmatch("*.jsonl", path, FNM_CASEFOLD) == 0 ? programs_load(list, path, err) : 0;
    }
    if (depth == MAX_DEPTH)
        return error_set(err, "%s is more than %d folders deep", path, MAX_DEPTH);
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        return error_system(err, "%s", path);

    int result = 0;
    for (int i = 0; i < count; i++) {
        const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
        AUTO_FREE char *child = xasprintf("%s%s%s", path, separator, entries[i]->d_name);

        if (result == 0)
            result = load_path(list, child, depth + 1, err);
        free(entries[i]);
    }
    free(entries);
    return result;
}

static bool is_chosen(const struct replay_case *candidate, const char *only)
{
    AUTO_FREE char *patterns = xstrdup(only ? only : "*");
    char *rest = patterns;

    for (const char *pattern; (pattern = strsep(&rest, ","));)
        if (fnmatch(pattern, candidate->id, 0) == 0 || fnmatch(pattern, candidate->category, 0) == 0)
            return true;
    return false;
}

/* A baseline finds cases by id. Programs may share one, as jobs of different users do, and get a number. */
static int claim_id(struct table *taken, struct replay_case *entry, struct error *err)
{
    for (const struct replay_case *other; (other = table_get(taken, bytes_of(entry->id)));) {
        if (entry->kind != CASE_PROGRAM)
            return error_set(err, "%s:%lld: the id \"%s\" is already used at %s:%lld", entry->file,
                             entry->line, entry->id, other->file, other->line);
        json_object_set_new(entry->fields, "id", json_sprintf("%s#%lld", entry->id, entry->line));
        entry->id = json_get_string(entry->fields, "id");
    }
    table_put(taken, bytes_of(entry->id), entry);
    return 0;
}

int corpus_load(struct case_list *list, char *const *paths, size_t path_count, const char *only,
                struct error *err)
{
    CLEANUP(case_list_release) struct case_list all = {0};
    CLEANUP(table_clear) struct table taken = {0};

    if (path_count == 0) {
        AUTO_FREE char *shipped = paths_data("corpus", err);

        if (!shipped || load_path(&all, shipped, 0, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < path_count; i++)
        if (load_path(&all, paths[i], 0, err) < 0)
            return -1;
    FOR_EACH (entry, all) {
        if (claim_id(&taken, entry, err) < 0)
            return -1;
        if (is_chosen(entry, only))
            case_list_add(list, entry->kind, json_incref(entry->fields))->skipped = entry->skipped;
    }
    if (all.count == 0)
        return error_set(err, "found no cases (they are in .yaml and .jsonl files)");
    return list->count > 0 ? 0 : error_set(err, "no case's id or category matches \"%s\"", only);
}
