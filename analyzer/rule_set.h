/* Reading rule files. The result is plain JSON, so the process that matches rules never opens a file. */
#pragma once

#include "common/json.h"

/*
 * Loads a shipped pack by name (NULL is "default"), a rule file or a folder of them. Follows `extends`,
 * applies `overrides` and runs every rule's tests. Returns {"digest", "rules": [...]}, or NULL with
 * "file:line:column: cause". The digest is hex SHA-256 and covers all that can change a verdict or a finding.
 */
json_t *rule_set_load(const char *path_or_pack, struct error *err);
