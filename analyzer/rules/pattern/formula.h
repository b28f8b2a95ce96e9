/* Semgrep's operators, which combine patterns by the spans that they match. */
#pragma once

#include "analyzer/rules/pattern/search.h"
#include "protocol/request.h"

/* The keys that can head a formula. */
#define FORMULA_KEYS "pattern", "patterns", "pattern-either", "pattern-regex"

struct formula;
/* Owns the formulas of a rule set, and knows which words they need. */
struct formula_set;

/* `watched` gets each dotted name of a pattern, so that the resolver keeps track of it. */
struct formula_set *formula_set_new(struct globs *watched, struct arena *watched_arena);
void formula_set_delete(struct formula_set *set);
const struct vocabulary *formula_set_vocabulary(const struct formula_set *set);

/*
 * `definition` is an object with one of FORMULA_KEYS, as Semgrep spells it; of its other keys
 * only `languages` is read.
 * `options` is the rule's, or NULL. Both must outlive the set.
 */
const struct formula *formula_new(struct formula_set *set, const json_t *definition, const json_t *options,
                                  struct error *err);
/* By the rule's `languages`. One for both has only regular expressions. */
bool formula_is_for(const json_t *definition, enum language language);
/* False if the unit lacks a word that any match needs. It takes nanoseconds. */
bool formula_could_match(const struct formula *formula, const struct search *search);
/* Spends the rule's steps. The result means nothing once the unit has a fault. */
struct matches formula_run(const struct formula *formula, struct search *search, enum strictness strictness);

/* Whether the text compiles under this key: pattern, shell, regex or comparison. The set needs no `watched`.
 */
int formula_check_text(struct formula_set *set, const char *key, struct bytes text, struct error *err);
