/* A rule's `options`, which tune Semgrep's operators. */
#pragma once

#include "analyzer/rules/loading/yaml_values.h"

/* Sets `rule["options"]`, unless the map is empty or NULL. */
int option_yaml_read(const struct yaml_item *map, json_t *rule, struct error *err);
