/* Finding the files of a rule set, and reading each as YAML. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"
#include "protocol/field.h"

#define AUTO_RULE_FILES CLEANUP(rule_files_release)

enum {
    RULE_FILES_MAX_DEPTH = 16 /* of folders, and of `extends` */
};

struct rule_file {
    const char *path;
    const char *real_path;
    struct yaml_item *tree;
};
/* Start one as {0}. */
struct rule_files LIST_OF(struct rule_file);

/* For all the files of one set. Paths last as long as `memory`. */
struct rule_finder {
    struct arena *memory;
    json_t *warnings;
    bool packs_only;
    size_t file_count;
};

/* The path of a shipped pack, or of a file or folder relative to `folder`, which may be NULL. */
const char *rule_files_locate(struct rule_finder *finder, const char *name, const char *folder,
                              struct error *err);
/* A pipe has no real path, and serves as a rule file all the same. Then this is `path`. */
const char *rule_files_real_path(struct rule_finder *finder, const char *path);
/* Adds the file, or those in and beneath the folder. */
int rule_files_find(struct rule_finder *finder, const char *path, struct rule_files *files,
                    struct error *err);
/* Takes over `tree`, which is NULL if the file could not be read. */
int rule_files_add(struct rule_finder *finder, struct rule_files *files, const char *path,
                   struct yaml_item *tree, struct error *err);
void rule_files_release(struct rule_files *files);
