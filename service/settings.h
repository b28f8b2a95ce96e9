/* From the config to what the roles run with: rule sets loaded, keys read, and each role's share cut out. */
#pragma once

#include "service/folder.h"
#include "service/supervisor.h"

/*
 * Adds `instance`, `scratch`, `status_folder`, `private`, `curve` (the server's key pair, made on first need,
 * or null) and a worker's `uplink`. A private pipeline keeps one tenant, on a socket of its own; a worker
 * none.
 */
int settings_prepare(json_t *config, struct folder *folder, const struct supervisor_options *options,
                     struct error *err);
/*
 * Adds `rule_sets` and `rule_digests`. Sets that only `previous` names stay loaded, for jobs that were
 * admitted under it; it may be NULL.
 */
int settings_load_rules(json_t *config, const json_t *previous, struct error *err);

json_t *settings_load_json(const struct pipeline_options *options, struct error *err);
/* The members named in the NULL-ended list. "tenant_names" gives `tenants` as a list of names only. */
json_t *settings_select(const json_t *settings, const char *const *keys);
/* What clients on this host may know: no secrets. */
json_t *settings_describe(const json_t *settings);
