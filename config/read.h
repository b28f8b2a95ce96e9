/* Reads YAML into the settings' structs, and checks each value against its row of the schema. */
#pragma once

#include "common/yaml_tree.h"
#include "config/schema.h"

struct config_reader {
    const char *folder; /* where paths start; NULL for a default, which names none */
    struct arena *memory;
    struct error *err; /* gets the file, line and column */
};

/* Sets the members of `section` that `map` names, and leaves the others. `map` may be NULL. */
int config_read(const struct config_reader *reader, const struct yaml_item *map, const struct field *table,
                void *section);
/* The same, after giving each member its default. */
int config_read_new(const struct config_reader *reader, const struct yaml_item *map,
                    const struct field *table, void *section);

/* Puts the position of `item`, unless it is NULL, before the message. Returns -1. */
int config_locate(const struct yaml_item *item, struct error *err);
/* `path` as seen from `folder`. The caller frees it. */
char *config_path(const char *folder, const char *path);
/* The same for each source of a rule set, except that a word that can only name a shipped pack stays. */
char *config_rules_path(const char *folder, const char *rules);
/* 0 if `word` is in the NULL-ended list. */
int config_check_choice(const char *word, const char *const *choices, const char *noun, struct error *err);
