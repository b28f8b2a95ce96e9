/* Checks YAML against the schema's tables and turns it into JSON, one key at a time. */
#pragma once

#include "common/json.h"
#include "common/yaml_tree.h"
#include "config/schema.h"

/* Only what `map` sets. Paths are taken from `folder`. NULL on failure, with file, line and column. */
json_t *config_read(const struct yaml_item *map, const struct setting *table, const char *folder,
                    struct error *err);
/*
 * Adds each key that `section` lacks: from `inherited`, which may be NULL, else from the table. Members named
 * "limits" are left alone, since a profile's inherit from the top level's.
 */
void config_fill(json_t *section, const struct setting *table, const json_t *inherited);

/* `path` as seen from `folder`. The caller frees it. */
char *config_path(const char *folder, const char *path);
/* The same, except that a word that can only name a shipped pack stays as it is. */
char *config_rules_path(const char *folder, const char *path_or_pack);
/* 0 if `word` is in the NULL-ended list. */
int config_check_choice(const char *word, const char *const *choices, const char *noun, struct error *err);
