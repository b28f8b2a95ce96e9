#include "analyzer/rules/pattern_rules.h"

#include <stdlib.h>

#include "analyzer/rules/pattern/formula.h"
#include "analyzer/rules/taint/taint.h"

enum {
    MAX_HITS_PER_RULE = 64 /* more than a verdict shows */
};

struct pattern_rule {
    const struct rule *rule;
    const struct formula *formula;
};

struct pattern_rule_list LIST_OF(struct pattern_rule);

struct pattern_rules {
    struct formula_set *formulas;
    struct pattern_rule_list rules;
    struct pattern_rule_list shell_rules;
    struct LIST_OF(const struct taint_rule *) taint_rules;
    struct arena arena;
};

static bool has_formula(const json_t *definition)
{
    for (const char *const *key = WORDS(FORMULA_KEYS); *key; key++)
        if (json_object_get(definition, *key))
            return true;
    return false;
}

static int add_taint_rule(struct pattern_rules *rules, const struct rule *rule, struct error *err)
{
    const struct taint_rule *compiled = taint_rule_new(rules->formulas, &rules->arena, rule, err);

    if (!compiled)
        return error_prefix(err, "rule %s", rule->id);
    *ARENA_APPEND(&rules->arena, &rules->taint_rules) = compiled;
    return 0;
}

static int add_rule(struct pattern_rules *rules, const struct rule *rule, struct error *err)
{
    if (taint_rule_is_asked_for(rule))
        return add_taint_rule(rules, rule, err);
    if (!has_formula(rule->definition))
        return 0;
    const struct formula *formula =
        formula_new(rules->formulas, rule->definition, json_object_get(rule->definition, "options"), err);
    if (!formula)
        return error_prefix(err, "rule %s", rule->id);
    if (formula_is_for(rule->definition, LANGUAGE_PYTHON))
        *ARENA_APPEND(&rules->arena, &rules->rules) = (struct pattern_rule){rule, formula};
    if (formula_is_for(rule->definition, LANGUAGE_BASH))
        *ARENA_APPEND(&rules->arena, &rules->shell_rules) = (struct pattern_rule){rule, formula};
    return 0;
}

struct pattern_rules *pattern_rules_new(struct rule_index *index, struct error *err)
{
    struct pattern_rules *rules = xcalloc(1, sizeof(*rules));

    rules->formulas = formula_set_new(&index->watched, &index->arena);
    for (size_t i = 0; i < index->rule_count; i++) {
        if (add_rule(rules, &index->rules[i], err) < 0) {
            pattern_rules_delete(rules);
            return NULL;
        }
    }
    return rules;
}

void pattern_rules_delete(struct pattern_rules *rules)
{
    if (!rules)
        return;
    formula_set_delete(rules->formulas);
    arena_release(&rules->arena);
    free(rules);
}

/* One span that matches in several ways is one hit, unless they give different messages. */
static void add_hits(struct matcher *matcher, struct search *search, const struct rule *rule,
                     struct matches matches)
{
    const struct hit *earlier = matcher->hits.first;
    size_t count = 0;

    for (size_t i = 0; i < matches.count && count < MAX_HITS_PER_RULE && unit_spend(search->unit, 1); i++) {
        const struct match *match = &matches.items[i];
        const char *message = strchr(rule->message, '$')
                                  ? captures_fill(search, match->captures, rule->message)
                                  : rule->message;
        const struct hit *same = matcher->hits.first;
        struct span span = match_reported_span(match);

        while (same != earlier && (same->span.start != span.start || same->span.end != span.end ||
                                   strcmp(same->message, message) != 0))
            same = same->next;
        if (same != earlier) {
            search_charge(search, strlen(message));
            continue;
        }
        hits_add(&matcher->hits, search->unit, rule, span)->message = message;
        count++;
    }
}

static void run_formulas(struct pattern_rule_list rules, struct matcher *matcher, struct search *search)
{
    FOR_EACH (entry, rules) {
        if (search->unit->fault || !formula_could_match(entry->formula, search))
            continue;
        search_start_rule(search, entry->rule->id);
        add_hits(matcher, search, entry->rule, formula_run(entry->formula, search, MAY_MATCH));
    }
}

void pattern_rules_apply_to_shell(const struct pattern_rules *rules, struct matcher *matcher,
                                  const struct shell_outline *outline)
{
    CLEANUP(search_close) struct search search;

    search_open_shell(&search, matcher->unit, outline, formula_set_vocabulary(rules->formulas));
    run_formulas(rules->shell_rules, matcher, &search);
}

int pattern_rules_apply(const struct pattern_rules *rules, struct matcher *matcher, const json_t *context,
                        json_t *change)
{
    struct unit *unit = matcher->unit;

    if (rules->rules.count + rules->taint_rules.count == 0)
        return 0;

    CLEANUP(search_close) struct search search;
    search_open(&search, unit, &matcher->resolver, formula_set_vocabulary(rules->formulas));
    run_formulas(rules->rules, matcher, &search);
    if (rules->taint_rules.count > 0 && !unit->fault) {
        CLEANUP(taint_close) struct taint_program program;

        taint_open(&program, &search, &matcher->hits, context, change);
        FOR_EACH (rule, rules->taint_rules)
            if (!unit->fault)
                taint_check(&program, *rule);
    }
    return unit->fault ? -1 : 0;
}
