/* The rules of a set that are written with Semgrep's operators. */
#pragma once

#include "analyzer/rules/match.h"

struct pattern_rules;
struct shell_outline;

/* Has the index's resolver watch the patterns' names. The index must outlive the result. */
struct pattern_rules *pattern_rules_new(struct rule_index *index, struct error *err);
void pattern_rules_delete(struct pattern_rules *rules);

/*
 * Adds hits, after matcher_run. `context` is the session's, or NULL, and `change` is what this request adds
 * to it. Fails with the unit's fault.
 */
int pattern_rules_apply(const struct pattern_rules *rules, struct matcher *matcher, const json_t *context,
                        json_t *change);
/* Adds the hits of the rules for shell. It may set the unit's fault. */
void pattern_rules_apply_to_shell(const struct pattern_rules *rules, struct matcher *matcher,
                                  const struct shell_outline *outline);
