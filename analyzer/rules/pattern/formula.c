/* From a rule's JSON, whose shape the loader has checked, to formulas. */
#include <stdlib.h>

#include "analyzer/rules/pattern/formula_tree.h"
#include "analyzer/rules/pattern/vocabulary.h"
#include "analyzer/rules/shell/shell_pattern.h"

struct formula_set {
    struct arena arena;
    struct parser *parser; /* made when it is first needed */
    struct shell_grammar *shell_grammar;
    struct vocabulary vocabulary;
    struct globs *watched;
    struct arena *watched_arena;
    struct LIST_OF(struct pattern *) patterns;
    struct LIST_OF(struct shell_pattern *) shell_patterns;
    struct LIST_OF(struct regex *) regexes;
};

struct builder {
    struct formula_set *set;
    const struct pattern_options *options;
    struct error *err;
    bool is_for_shell;
};

struct formula_set *formula_set_new(struct globs *watched, struct arena *watched_arena)
{
    struct formula_set *set = xcalloc(1, sizeof(*set));

    vocabulary_open(&set->vocabulary, &set->arena);
    set->shell_grammar = shell_grammar_new();
    set->watched = watched;
    set->watched_arena = watched_arena;
    return set;
}

void formula_set_delete(struct formula_set *set)
{
    if (!set)
        return;
    FOR_EACH (pattern, set->patterns)
        pattern_delete(*pattern);
    FOR_EACH (pattern, set->shell_patterns)
        shell_pattern_delete(*pattern);
    FOR_EACH (regex, set->regexes)
        regex_delete(*regex);
    parser_delete(set->parser);
    shell_grammar_delete(set->shell_grammar);
    arena_release(&set->arena);
    free(set);
}

const struct vocabulary *formula_set_vocabulary(const struct formula_set *set)
{
    return &set->vocabulary;
}

static struct bytes text_of(const json_t *string)
{
    return (struct bytes){json_is_string(string) ? json_string_value(string) : "",
                          json_string_length(string)};
}

static struct pattern *add_pattern(const struct builder *builder, const json_t *text, bool is_comparison)
{
    struct formula_set *set = builder->set;

    if (!set->parser && !(set->parser = parser_new(builder->err)))
        return NULL;
    return *ARENA_APPEND(&set->arena, &set->patterns) =
               (is_comparison ? comparison_parse : pattern_new)(set->parser, text_of(text), builder->err);
}

static struct shell_pattern *add_shell_pattern(const struct builder *builder, const json_t *text)
{
    struct formula_set *set = builder->set;

    return *ARENA_APPEND(&set->arena, &set->shell_patterns) =
               shell_pattern_new(set->shell_grammar, text_of(text), builder->err);
}

static struct regex *add_regex(const struct builder *builder, const json_t *text, unsigned options)
{
    return *ARENA_APPEND(&builder->set->arena, &builder->set->regexes) =
               regex_new(text_of(text), options, builder->err);
}

static void watch(struct formula_set *set, const struct node *dotted)
{
    AUTO_BUFFER struct buffer glob = {0};

    if (dotted->kind == NODE_NAME && !qualified_name_is_builtin(dotted->first->word))
        return;
    buffer_append_string(&glob, dotted->kind == NODE_NAME ? "builtins." : "");
    for (const struct token *token = dotted->first; token <= dotted->last; token++)
        buffer_append_string(&glob, token->word[0] == '$' ? "*" : token->word);
    globs_add(set->watched, set->watched_arena, arena_copy(set->watched_arena, buffer_bytes(&glob)).data,
              NULL);
}

/* A keyword's name may come from a string, and a literal has a type without naming it. */
static bool is_needed(const struct node *name)
{
    return name->kind == NODE_NAME && name->first->word[0] != '$' && !is_ellipsis(name) &&
           !is_typed(name->parent) && !(name->parent->kind == NODE_KEYWORD && name == name->parent->child);
}

static void index_pattern(struct formula_set *set, struct formula *formula)
{
    const struct unit *unit = &formula->pattern->unit;

    for (const struct node *node = unit->nodes + 1; node < unit->nodes + unit->node_count; node++) {
        if (is_needed(node))
            *ARENA_APPEND(&set->arena, &formula->words) = vocabulary_add(&set->vocabulary, node->first->word);
        if (pattern_is_dotted(node) && node->parent->kind != NODE_ATTRIBUTE && node->first->word[0] != '$')
            watch(set, node);
    }
}

static struct formula *new_formula(const struct builder *builder, enum formula_kind kind)
{
    struct formula *formula = ARENA_NEW(&builder->set->arena, struct formula);

    *formula = (struct formula){.kind = kind, .options = builder->options};
    return formula;
}

static const struct formula *build(const struct builder *builder, const json_t *definition);

static const struct formula *build_regex(const struct builder *builder, const json_t *text)
{
    struct formula *formula = new_formula(builder, FORMULA_REGEX);

    formula->regex = add_regex(builder, text, REGEX_MULTILINE);
    return formula->regex ? formula : NULL;
}

static const struct formula *build_shell_pattern(const struct builder *builder, const json_t *text)
{
    struct formula *formula = new_formula(builder, FORMULA_PATTERN);

    if (!(formula->shell_pattern = add_shell_pattern(builder, text)))
        return NULL;
    FOR_EACH (name, formula->shell_pattern->names)
        *ARENA_APPEND(&builder->set->arena, &formula->words) =
            vocabulary_add(&builder->set->vocabulary, *name);
    return formula;
}

/* `parts` is a list, or one formula. */
static const struct formula *build_group(const struct builder *builder, enum formula_kind kind,
                                         const json_t *parts)
{
    struct formula *formula = new_formula(builder, kind);
    size_t count = json_is_array(parts) ? json_array_size(parts) : 1;

    for (size_t i = 0; i < count; i++)
        if (!(*ARENA_APPEND(&builder->set->arena, &formula->positives) =
                  build(builder, json_is_array(parts) ? json_array_get(parts, i) : parts)))
            return NULL;
    return formula;
}

/* `key` is one of the three that start with metavariable-. */
static int add_condition(const struct builder *builder, struct formula *formula, const char *key,
                         const json_t *term)
{
    struct condition *condition = ARENA_APPEND(&builder->set->arena, &formula->conditions);

    *condition = (struct condition){.metavariable = json_string_value(json_object_get(term, "metavariable")),
                                    .uses_constants = json_get_bool(term, "constant-propagation")};
    if (string_is(key, "metavariable-regex"))
        return (condition->regex =
                    add_regex(builder, json_object_get(term, "regex"), REGEX_ANCHORED | REGEX_MULTILINE))
                   ? 0
                   : -1;
    if (string_is(key, "metavariable-pattern"))
        return (condition->formula = build(builder, term)) ? 0 : -1;
    condition->comparison = (struct comparison){
        add_pattern(builder, json_object_get(term, "comparison"), true), condition->metavariable,
        json_get_bool(term, "strip"), (int)json_get_integer(term, "base")};
    return condition->comparison.expression ? 0 : -1;
}

static int add_term(const struct builder *builder, struct formula *formula, const json_t *term)
{
    struct arena *arena = &builder->set->arena;
    void *member = json_object_iter((json_t *)term);
    const char *key = json_object_iter_key(member);
    const json_t *value = json_object_iter_value(member);
    const struct formula *part;

    if (starts_with(bytes_of(key), "metavariable-"))
        return add_condition(builder, formula, key, value);
    if (string_is(key, "focus-metavariable")) {
        *ARENA_APPEND(arena, &formula->focuses) = value;
        return 0;
    }
    if (string_is(key, "pattern-not"))
        part = *ARENA_APPEND(arena, &formula->negatives) = build(builder, value);
    else if (string_is(key, "pattern-not-inside"))
        part = *ARENA_APPEND(arena, &formula->negatives) = build_group(builder, FORMULA_INSIDE, value);
    else if (string_is(key, "pattern-not-regex"))
        part = *ARENA_APPEND(arena, &formula->negatives) = build_regex(builder, value);
    else
        part = *ARENA_APPEND(arena, &formula->positives) = build(builder, term);
    return part ? 0 : -1;
}

static const struct formula *build_all(const struct builder *builder, const json_t *terms)
{
    struct formula *formula = new_formula(builder, FORMULA_ALL);

    for (int turn = 0; turn < 2; turn++)
        JSON_FOR_EACH (term, terms)
            if ((json_object_get(term, "pattern-inside") != NULL) == turn &&
                add_term(builder, formula, term) < 0)
                return NULL;
    return formula;
}

/* Recursion is bounded by the loader's limit on nesting. */
static const struct formula *build(const struct builder *builder, const json_t *definition)
{
    const json_t *value;

    if ((value = json_object_get(definition, "pattern")))
        return build(builder, value);
    if ((value = json_object_get(definition, "patterns")))
        return build_all(builder, value);
    if ((value = json_object_get(definition, "pattern-either")))
        return build_group(builder, FORMULA_EITHER, value);
    if ((value = json_object_get(definition, "pattern-inside")))
        return build_group(builder, FORMULA_INSIDE, value);
    if ((value = json_object_get(definition, "pattern-regex")))
        return build_regex(builder, value);
    if (builder->is_for_shell)
        return build_shell_pattern(builder, definition);

    struct formula *formula = new_formula(builder, FORMULA_PATTERN);
    if (!(formula->pattern = add_pattern(builder, definition, false)))
        return NULL;
    index_pattern(builder->set, formula);
    return formula;
}

bool formula_is_for(const json_t *definition, enum language language)
{
    const json_t *languages = json_object_get(definition, "languages");

    return languages ? json_has_string(languages, language_names[language]) : language == LANGUAGE_PYTHON;
}

const struct formula *formula_new(struct formula_set *set, const json_t *definition, const json_t *options,
                                  struct error *err)
{
    struct pattern_options *chosen = ARENA_NEW(&set->arena, struct pattern_options);

    *chosen = (struct pattern_options){
        .constant_propagation = !json_is_false(json_object_get(options, "constant_propagation")),
        .symbolic_propagation = json_get_bool(options, "symbolic_propagation"),
        .implicit_deep_exprstmt = !json_is_false(json_object_get(options, "implicit_deep_exprstmt")),
        .ac_matching = !json_is_false(json_object_get(options, "ac_matching")),
        .commutative_boolop = json_get_bool(options, "commutative_boolop"),
        .symmetric_eq = json_get_bool(options, "symmetric_eq"),
    };
    return build(&(struct builder){set, chosen, err, !formula_is_for(definition, LANGUAGE_PYTHON)},
                 definition);
}

int formula_check_text(struct formula_set *set, const char *key, struct bytes text, struct error *err)
{
    struct builder builder = {.set = set, .err = err};
    AUTO_JSON json_t *string = json_text(text);

    if (string_is(key, "shell"))
        return add_shell_pattern(&builder, string) ? 0 : -1;

    bool compiles = string_is(key, "regex")
                        ? add_regex(&builder, string, 0) != NULL
                        : add_pattern(&builder, string, string_is(key, "comparison")) != NULL;

    return compiles ? 0 : -1;
}
