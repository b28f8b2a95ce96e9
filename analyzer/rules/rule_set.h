/*
 * Reading rule files. The result is plain JSON, so the process that matches rules never opens a file. The
 * caller's process reads the YAML. A confined child compiles the queries and runs the tests.
 */
#pragma once

#include "analyzer/gate.h"

/*
 * Loads a shipped pack by name (NULL is "default"), a rule file or a folder of them. Follows `extends`,
 * applies `overrides` and `waivers`, and runs the tests under each rule's `tests`. Returns {"digest",
 * "rules": [...]}, or NULL with "file:line:column: cause". The digest is hex SHA-256 and covers all that can
 * change a verdict or a finding.
 */
json_t *rule_set_load(const char *path_or_pack, struct error *err);
/* One set in which all of these apply, or the default pack if there are none. See rule_set_join. */
json_t *rule_set_load_all(struct texts paths, struct error *err);

/*
 * As rule_set_load, without running the tests. It adds "tests": [{rule, place, ...}], those in files beside
 * the rules too, and "warnings": [text] for what loads but may not do what its author meant. "places" says
 * where each rule is written.
 */
json_t *rule_set_read(const char *path_or_pack, struct error *err);
/*
 * Adds a set to `joined`, which starts as {}. Digests are joined by +. Each rule carries its own set's
 * overrides and waivers, so an id may occur twice, and no set can weaken another.
 */
void rule_set_join(json_t *joined, const json_t *set);
/* Returns a list of {rule, message}, one for each test that fails; NULL if the tests cannot be run. */
json_t *rule_set_test(const json_t *set, struct error *err);

/* These two do all their work in this process, where a fuzzer can follow it. */
json_t *rule_set_test_here(const json_t *set, struct error *err);
/* As rule_set_read, for the text of one file, which can extend only shipped packs. */
json_t *rule_set_parse(const char *name, struct bytes text, struct error *err);
