/* Reading rule files. The result is plain JSON, so the process that matches rules never opens a file. */
#pragma once

#include "analyzer/gate.h"

/*
 * Loads a shipped pack by name (NULL is "default"), a rule file or a folder of them. Follows `extends`,
 * applies `overrides` and runs every rule's tests. Returns {"digest", "rules": [...]}, or NULL with
 * "file:line:column: cause". The digest is hex SHA-256 and covers all that can change a verdict or a finding.
 */
json_t *rule_set_load(const char *path_or_pack, struct error *err);
/* A new gate with those rules; NULL on failure. */
struct gate *rule_set_load_gate(const char *path_or_pack, struct error *err);

/* As rule_set_load, without running the tests, which are under "tests": [{rule, matches, code, place}]. */
json_t *rule_set_read(const char *path_or_pack, struct error *err);
/* Likewise for the text of one file, which can extend only shipped packs. */
json_t *rule_set_parse(const char *name, struct bytes text, struct error *err);
/* Returns a list of {rule, message}, one for each test that fails; NULL if the tests cannot be run. */
json_t *rule_set_test(const json_t *set, struct error *err);
