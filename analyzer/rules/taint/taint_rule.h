/* A rule with `mode: taint`, compiled. */
#pragma once

#include "analyzer/rules/pattern/formula.h"
#include "analyzer/rules/rule_index.h"
#include "analyzer/rules/taint/labels.h"

enum taint_role {
    TAINT_SOURCE,
    TAINT_SINK,
    TAINT_SANITIZER,
    TAINT_PROPAGATOR,
    TAINT_ROLE_COUNT
};

/* One entry of pattern-sources, pattern-sinks, pattern-sanitizers or pattern-propagators. */
struct taint_spec {
    const struct formula *formula;
    bool is_exact;
    bool has_side_effect;
    bool has_only_side_effect;
    bool is_not_conflicting;
    bool has_focus; /* it picks a value, where another would pick an operation */
    int label;
    label_set replaced;
    const struct label_condition *condition;
    const char *condition_text;
    const char *from;
    const char *to;
};

struct taint_options {
    bool safe_functions;
    bool safe_indexes;
    bool safe_comparisons;
    bool safe_booleans;
    bool safe_numbers;
    bool only_assignments;
    bool unifies;
    bool points_at_source;
};

struct taint_rule {
    const struct rule *rule;
    const char
        *key; /* in the memory of a session. It comes from the id, so that an edit of the rule keeps it. */
    struct LIST_OF(struct taint_spec) specs[TAINT_ROLE_COUNT];
    struct texts labels;
    struct taint_options options;
};

bool taint_rule_is_asked_for(const struct rule *rule);
const struct taint_rule *taint_rule_new(struct formula_set *formulas, struct arena *arena,
                                        const struct rule *rule, struct error *err);
/* A short name for the text, which no other text can be made to have. */
const char *taint_digest(struct arena *arena, struct bytes text);
