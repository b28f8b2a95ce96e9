/* From the config file and the flags to the settings. docs/configuration.md describes each key. */
#pragma once

#include "common/yaml_tree.h"
#include "config/pipeline_options.h"
#include "config/settings.h"

/*
 * The keys of the file, `state` and `gate`, with no rule set loaded yet. NULL on failure; a fault in the file
 * is reported with its line and column. Changes nothing on disk.
 */
struct settings *config_load(const struct pipeline_options *options, struct error *err);
/* The same for a parsed file, or NULL for none, whose paths start from `folder`. */
struct settings *config_resolve(const struct yaml_item *tree, const char *folder,
                                const struct pipeline_options *options, struct error *err);
/* Fills in a worker's keys, from --key and --server-key, and the host's name if it has no other. */
int config_load_uplink(struct uplink_settings *uplink, const char *key, const char *server_key,
                       struct arena *memory, struct error *err);

/* Both give NULL on failure, and name the nearest that there is. */
const struct profile *config_find_profile(const struct settings *settings, const char *name,
                                          struct error *err);
/* The tenant that a command acts as: `wanted`, or if that is NULL, `local` or else the first. */
const struct tenant_settings *config_pick_tenant(const struct settings *settings, const char *wanted,
                                                 struct error *err);
/*
 * `name` is an interpreter or a virtual environment, seen from `folder`, or a command on PATH. Returns an
 * absolute path for the caller to free, or NULL. Links are kept: a virtual environment is known by them.
 */
char *config_find_python(const char *name, const char *folder, struct error *err);
