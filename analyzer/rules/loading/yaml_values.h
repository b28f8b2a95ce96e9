/* The small values of a rule file. Errors are "file:line:column: cause". */
#pragma once

#include "common/json.h"
#include "common/yaml_tree.h"

/* A single value stands for a list of one. */
size_t rule_yaml_count(const struct yaml_item *list);
const struct yaml_item *rule_yaml_entry(const struct yaml_item *list, size_t index);
/* "file:line:column" as a JSON string. */
json_t *rule_yaml_place(const struct yaml_item *item);
/* Appends "file:line:column: text". */
void rule_yaml_warn(json_t *warnings, const struct yaml_item *item, const char *format, ...) PRINTF_LIKE(3);
/* As yaml_item_check_keys, but a key of Semgrep's that lockgate lacks is called unsupported. */
int rule_yaml_check_keys(const struct yaml_item *map, const char *const *known, struct error *err);
/* NULL on failure. `listed` names the choices in the error. The string belongs to `item`. */
const char *rule_yaml_read_choice(const struct yaml_item *item, const char *const *choices,
                                  const char *listed, struct error *err);
/* true or false, which Semgrep also takes in quotes. NULL on failure. */
json_t *rule_yaml_read_flag(const struct yaml_item *item, struct error *err);
/* Does nothing if the map lacks the key. */
int rule_yaml_copy_text(const struct yaml_item *map, const char *key, json_t *out, struct error *err);
/* The same without the line break that ends a YAML block. */
int rule_yaml_copy_sentence(const struct yaml_item *map, const char *key, json_t *out, struct error *err);
