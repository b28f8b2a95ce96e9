/* The config file and the flags, merged into one JSON object. docs/configuration.md describes each key. */
#pragma once

#include "common/json.h"
#include "common/yaml_tree.h"
#include "config/pipeline_options.h"

/* The keys of a tenant that list endpoints; ends with NULL. */
extern const char *const config_socket_kinds[];

/*
 * The file's shape with every default filled in and every path absolute, plus `state` and `gate`. NULL on
 * failure; a fault in the file is reported with its line and column. Changes nothing on disk.
 */
json_t *config_load(const struct pipeline_options *options, struct error *err);
/* The same for a parsed file, or NULL for none, whose paths start from `folder`. */
json_t *config_resolve(const struct yaml_item *tree, const char *folder,
                       const struct pipeline_options *options, struct error *err);

/* Fails, with the nearest name, unless `object` has the key `name`. `noun` says what its members are. */
int config_check_member(const json_t *object, const char *name, const char *noun, struct error *err);
/* The name of the tenant that a command acts as: `wanted`, or if that is NULL, `local` or else the first. */
const char *config_pick_tenant(const json_t *config, const char *wanted, struct error *err);
