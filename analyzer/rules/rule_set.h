/*
 * Reading rule files. The result is plain JSON, so the process that matches rules never opens a file. The
 * caller's process reads the YAML. A confined child compiles the queries and runs the tests.
 */
#pragma once

#include "analyzer/gate.h"

/*
 * Loads a shipped pack by name (NULL is "default"), a rule file or a folder of them. Follows `extends`,
 * applies `overrides` and runs every rule's tests. Returns {"digest", "rules": [...]}, or NULL with
 * "file:line:column: cause". The digest is hex SHA-256 and covers all that can change a verdict or a finding.
 */
json_t *rule_set_load(const char *path_or_pack, struct error *err);

/* As rule_set_load, without running the tests, which are under "tests": [{rule, matches, code, place}]. */
json_t *rule_set_read(const char *path_or_pack, struct error *err);
/* Returns a list of {rule, message}, one for each test that fails; NULL if the tests cannot be run. */
json_t *rule_set_test(const json_t *set, struct error *err);

/* These two do all their work in this process, where a fuzzer can follow it. */
json_t *rule_set_test_here(const json_t *set, struct error *err);
/* As rule_set_read, for the text of one file, which can extend only shipped packs. */
json_t *rule_set_parse(const char *name, struct bytes text, struct error *err);
