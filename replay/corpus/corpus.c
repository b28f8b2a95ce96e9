#include "replay/corpus/corpus.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "common/paths.h"
#include "common/table.h"
#include "replay/corpus/formats.h"
#include "replay/corpus/input_file.h"

#define MAX_CASE_FILE_SIZE (8 * MIB)

enum {
    MAX_DEPTH = 16
};

static bool is_case_file(const char *path)
{
    return fnmatch("*.yaml", path, FNM_CASEFOLD) == 0 || fnmatch("*.yml", path, FNM_CASEFOLD) == 0;
}

static int parse_file(json_t *items, const char *path, struct bytes text, struct error *err)
{
    return (is_case_file(path) ? case_file_parse : programs_parse)(items, path, text, err);
}

static bool has_only(json_t *object, const char *const *keys)
{
    JSON_FOR_EACH_MEMBER (key, value, object)
        if (names_find(keys, bytes_of(key)) < 0)
            return false;
    return true;
}

/* No key by which it could weaken its sandbox, or start anything beside it. */
static bool is_program(json_t *fields)
{
    return has_only(fields, WORDS("file", "category", "id", "line", "code", "gate", "ungated", "gate_only",
                                  "expect", "request", "language")) &&
           has_only(json_object_get(fields, "request"), WORDS(PROGRAM_REQUEST_FIELDS));
}

/* A parser that was taken over gets no more than a file of that kind could have asked for. */
static int add_case(struct case_list *list, const char *path, json_t *fields, struct error *err)
{
    enum case_kind kind = !is_case_file(path) ? CASE_PROGRAM
                          : effect_of(fields) ? CASE_ATTACK
                                              : CASE_ORDINARY;
    struct utsname system;

    if (!json_is_string(json_object_get(fields, "category")) ||
        !(kind == CASE_PROGRAM ? is_program(fields) : case_is_name(json_get_bytes(fields, "id"))))
        return error_set(err, "%s: " CONFINED_ANSWER_MALFORMED, path);

    struct replay_case *added = case_list_add(list, kind, json_incref(fields));
    if (kind == CASE_PROGRAM && added->code.length == 0)
        added->skipped = "the record holds no code";
    if (json_object_get(fields, "arch") && uname(&system) == 0 && !member_is(fields, "arch", system.machine))
        added->skipped = "written for another processor";
    return 0;
}

static int load_file(struct case_list *list, struct input_reader *reader, const char *path, struct error *err)
{
    AUTO_JSON json_t *items =
        input_file_read(reader, path, is_case_file(path) ? MAX_CASE_FILE_SIZE : INPUT_MAX_JSON_SIZE, err);

    JSON_FOR_EACH (fields, items)
        if (add_case(list, path, fields, err) < 0)
            return -1;
    return items ? 0 : -1;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A file that was named is read whatever it is called, so that a pipe works. */
static int load_path(struct case_list *list, struct input_reader *reader, const char *path, int depth,
                     struct error *err)
{
    struct dirent **entries;
    struct stat st;

    if (stat(path, &st) < 0)
        return error_system(err, "%s", path);
    if (!S_ISDIR(st.st_mode)) {
        bool is_wanted = depth == 0 || is_case_file(path) || fnmatch("*.jsonl", path, FNM_CASEFOLD) == 0;

        return is_wanted ? load_file(list, reader, path, err) : 0;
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
            result = load_path(list, reader, child, depth + 1, err);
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
    AUTO_INPUT_READER struct input_reader reader = {.parse = parse_file};

    if (path_count == 0) {
        AUTO_FREE char *shipped = paths_data("corpus", err);

        if (!shipped || load_path(&all, &reader, shipped, 0, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < path_count; i++)
        if (load_path(&all, &reader, paths[i], 0, err) < 0)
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
