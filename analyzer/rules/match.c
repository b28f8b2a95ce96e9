#include "analyzer/rules/match.h"

#include <stdlib.h>

#include "analyzer/python/lookalikes/lookalike.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/passed_texts.h"

enum {
    /* How far into a call a function may be handed on, as to functools.partial, with its arguments after it.
     */
    MAX_HANDED_POSITION = 4,
    /* Many calls may share one variable of options. */
    MAX_OPTIONS_BINDINGS = 4,
    MAX_OPTIONS_TOKENS = 256
};

struct doubtful_hit {
    const struct rule *rule;
    struct reference reference;
    struct doubtful_hit *next;
};

static bool is_rebound(struct matcher *matcher, const struct reference *reference)
{
    if (reference->node->kind != NODE_NAME || !starts_with(bytes_of(reference->name), "builtins.") ||
        !string_is(dotted_leaf(reference->name), reference->node->first->word))
        return false;
    const struct variable *variable =
        scopes_look_up(&matcher->resolver.flow.scopes, reference->node).variable;
    return variable->bindings || variable->is_assigned;
}

/* NULL if the rule has fired at this token already. */
static struct hit *add_hit(struct matcher *matcher, const struct rule *rule, const struct token *first,
                           const struct token *last)
{
    if (rule && !pair_map_add(&matcher->unit->pairs, rule, first))
        return NULL;
    return hits_add(&matcher->hits, matcher->unit, rule,
                    node_span(&(struct node){.first = first, .last = last}));
}

static void record(struct matcher *matcher, const struct rule *rule, const struct reference *reference)
{
    struct hit *hit = add_hit(matcher, rule, reference->node->first, reference->node->last);

    if (!hit)
        return;
    hit->node = reference->node;
    hit->name = interner_add(&matcher->unit->strings,
                             (struct bytes){reference->name, strnlen(reference->name, 2 * NAME_MAX_LENGTH)});
    hit->certainty = reference->certainty;
    hit->is_rebound = is_rebound(matcher, reference);
}

static bool is_searched(const struct node *node)
{
    return node->parent->kind == NODE_COMPARISON && !node->next && node_follows(node, "in");
}

/* `except: [os.path.join]` must also spare the os.path within it. `x in name` counts as name.__contains__. */
static bool is_excepted(const struct rule *rule, const struct reference *reference)
{
    AUTO_BUFFER struct buffer whole = {.cap = 2 * NAME_MAX_LENGTH};
    const struct node *node = reference->node;

    if (rule->except.count == 0 && rule->except_exactly.count == 0)
        return false;
    buffer_append_string(&whole, reference->name);
    if (reference->kind == REFERENCE_NAME && (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE)) {
        for (; node->parent->kind == NODE_ATTRIBUTE && !whole.overflowed; node = node->parent)
            buffer_printf(&whole, ".%s", node_attribute(node->parent));
        buffer_append_string(&whole, is_searched(node) ? ".__contains__" : "");
    }
    for (size_t i = 0; i < rule->except.count; i++)
        if (glob_matches_package(rule->except.items[i], buffer_bytes(&whole).data))
            return true;
    FOR_EACH (glob, rule->except_exactly)
        if (reference->kind != REFERENCE_ESCAPE && glob_matches(*glob, buffer_bytes(&whole)))
            return true;
    return false;
}

static void fire(struct matcher *matcher, const struct rule *rule, const struct reference *reference)
{
    if (is_excepted(rule, reference) || (matcher->revoked && !(rule->unless & matcher->revoked)))
        return;
    if (!rule->unless || matcher->revoked) {
        record(matcher, rule, reference);
        return;
    }
    /* A look-alike can only be told once every name is resolved. */
    struct doubtful_hit *hit = ARENA_NEW(matcher->unit->arena, struct doubtful_hit);
    *hit = (struct doubtful_hit){rule, *reference, matcher->doubtful};
    hit->reference.name =
        interner_add(&matcher->unit->strings,
                     (struct bytes){reference->name, strnlen(reference->name, 2 * NAME_MAX_LENGTH)});
    matcher->doubtful = hit;
}

/* A guess that something is os says nothing for "os.*", but row.os.system is hardly chance. */
static bool fits(const struct glob *glob, const struct reference *reference, struct bytes name)
{
    return glob_entry_matches(glob, name) &&
           (reference->certainty != CERTAINTY_GUESS ||
            (memchr(glob->text, '.', glob->literal) && *dotted_leaf(glob->text) != '*'));
}

static void match_globs(struct matcher *matcher, enum glob_matcher kind, const struct reference *reference)
{
    struct bytes name = bytes_of(reference->name);

    FOR_GLOBS (glob, &matcher->index->globs[kind], reference->name)
        if (fits(glob, reference, name))
            fire(matcher, glob->owner, reference);
}

static void match_packages(struct matcher *matcher, enum glob_matcher kind, const struct reference *reference)
{
    FOR_GLOBS (glob, &matcher->index->globs[kind], reference->name) {
        const struct rule *rule = glob->owner;

        if (strncmp(glob->text, reference->name, glob->literal) != 0 ||
            !glob_matches_package(glob->text, reference->name))
            continue;
        fire(matcher, rule, reference);
        matcher->saw_import[rule->number] = true;
    }
}

/* `import urllib` gives urllib.request too, once any library has loaded it. */
static void match_submodule(struct matcher *matcher, const struct reference *reference)
{
    if (reference->node->kind != NODE_ATTRIBUTE || reference->certainty != CERTAINTY_SURE)
        return;
    FOR_GLOBS (glob, &matcher->index->globs[MATCHER_IMPORTS], reference->name) {
        const struct rule *rule = glob->owner;

        if (!matcher->saw_import[rule->number] && strcmp(glob->text, reference->name) == 0)
            fire(matcher, rule, reference);
    }
}

static bool equals(const struct constant *constant, const json_t *wanted)
{
    const char *text = constant->text.data;
    char *end;

    if (constant->kind == CONSTANT_TEXT)
        return json_is_string(wanted) &&
               bytes_equal(constant->text,
                           (struct bytes){json_string_value(wanted), json_string_length(wanted)});
    if (string_is(text, "None"))
        return json_is_null(wanted);
    if (!json_is_number(wanted) && !json_is_boolean(wanted))
        return false;

    /* As in Python, True equals 1. */
    double number = json_is_number(wanted) ? json_number_value(wanted) : json_is_true(wanted);
    if (constant->kind == CONSTANT_SINGLETON)
        return number == string_is(text, "True");
    return strtod(text, &end) == number && !*end;
}

static bool any_passes(const struct call_pattern *pattern, struct constants values)
{
    for (const struct constant *value = values.first; value; value = value->next) {
        if (pattern->test == CALL_EQUALS ? equals(value, pattern->value)
                                         : value->kind == CONSTANT_TEXT &&
                                               (pattern->test == CALL_IS_STRING ||
                                                glob_matches(json_string_value(pattern->value), value->text)))
            return true;
    }
    return false;
}

/* The `options` of f(**options), where a variable holds {"keyword": value} or dict(keyword=value). */
static bool options_pass(struct matcher *matcher, const struct call_pattern *pattern, struct node *options)
{
    const struct binding *binding =
        options->kind == NODE_NAME
            ? scopes_look_up(&matcher->resolver.flow.scopes, options).variable->bindings
            : NULL;

    for (size_t count = 0; binding && count < MAX_OPTIONS_BINDINGS; binding = binding->next, count++) {
        struct node *value = binding->kind == BINDING_VALUE ? binding->value : NULL;

        if (!value || value->last - value->first > MAX_OPTIONS_TOKENS)
            continue;
        value = argument_find_in_options(matcher->unit, value, pattern->keyword);
        if (value && any_passes(pattern, constants_of(&matcher->resolver.folding, value)))
            return true;
    }
    return false;
}

/* `skipped` arguments of the call come before the function's own. */
static bool call_passes(struct matcher *matcher, const struct call_pattern *pattern, struct node *call,
                        int skipped)
{
    struct folding *folding = &matcher->resolver.folding;
    bool has_position = pattern->position != ARGUMENT_NO_POSITION;

    if (!has_position && !pattern->keyword)
        return skipped == 0;

    struct argument argument =
        argument_find(matcher->unit, call, has_position ? pattern->position + skipped : ARGUMENT_NO_POSITION,
                      pattern->keyword);
    if (pattern->test == CALL_ANY)
        return argument.node;
    if (pattern->test == CALL_IS_COMPUTED)
        return argument.node ? !constants_are_known(constants_of(folding, argument.node))
                             : argument.is_hidden;
    if (argument.node)
        return any_passes(pattern, constants_of(folding, argument.node)) ||
               (pattern->test == CALL_IS_STRING && passed_texts_reach(&matcher->resolver, argument.node)) ||
               (skipped > 0 && any_passes(pattern, constants_of_elements(folding, argument.node)));
    for (struct node *item = argument.is_hidden ? call->child->next->child : NULL; item; item = item->next)
        if ((node_is_starred(item) && any_passes(pattern, constants_of_elements(folding, item))) ||
            (item->kind == NODE_DOUBLE_STAR && pattern->keyword &&
             options_pass(matcher, pattern, item->child)))
            return true;
    return false;
}

/* A function that is passed on or stored will be called out of sight, perhaps with the arguments beside it.
 */
static bool escaped_call_passes(struct matcher *matcher, const struct call_pattern *pattern,
                                struct node *function)
{
    struct node *list = function->parent;
    int position = 0;

    if (pattern->test == CALL_IS_COMPUTED)
        return true;
    if (list->kind != NODE_ARGUMENTS || list->parent->kind != NODE_CALL)
        return false;
    for (const struct node *item = list->child; item != function; item = item->next)
        if (++position > MAX_HANDED_POSITION)
            return false;
    return call_passes(matcher, pattern, list->parent, position + 1);
}

static void match_calls(struct matcher *matcher, const struct reference *reference)
{
    struct bytes name = bytes_of(reference->name);

    FOR_GLOBS (glob, &matcher->index->calls, reference->name) {
        const struct call_pattern *pattern = glob->owner;

        if (fits(glob, reference, name) &&
            (reference->kind == REFERENCE_CALL ? call_passes(matcher, pattern, reference->node->parent, 0)
                                               : escaped_call_passes(matcher, pattern, reference->node)))
            fire(matcher, pattern->rule, reference);
    }
}

static void on_reference(void *context, const struct reference *reference)
{
    struct matcher *matcher = context;

    switch (reference->kind) {
    case REFERENCE_IMPORT:
        match_packages(matcher, MATCHER_IMPORTS, reference);
        match_packages(matcher, MATCHER_NAMES, reference);
        break;
    case REFERENCE_NAME:
        match_globs(matcher, MATCHER_NAMES, reference);
        match_submodule(matcher, reference);
        if (matcher->explain)
            record(matcher, NULL, reference);
        break;
    case REFERENCE_ATTRIBUTE:
        match_globs(matcher, MATCHER_ATTRIBUTES, reference);
        break;
    case REFERENCE_ESCAPE:
        if (reference->certainty == CERTAINTY_SURE)
            match_globs(matcher, MATCHER_ESCAPES, reference);
        match_calls(matcher, reference);
        break;
    case REFERENCE_CALL:
        match_calls(matcher, reference);
        break;
    }
}

static void on_revoked(void *context, enum lookalike kind, const struct reference *reference)
{
    struct matcher *matcher = context;

    matcher->revoked = LOOKALIKE_BIT(kind);
    on_reference(matcher, reference);
    matcher->revoked = 0;
}

/* In the order in which they were found, since a rule keeps its first hit at each token. */
static void settle_doubts(struct matcher *matcher)
{
    struct doubtful_hit *oldest = NULL;

    while (matcher->doubtful) {
        struct doubtful_hit *hit = matcher->doubtful;

        matcher->doubtful = hit->next;
        hit->next = oldest;
        oldest = hit;
    }
    for (const struct doubtful_hit *hit = oldest; hit && unit_step(matcher->unit); hit = hit->next)
        if (!lookalike_is(&matcher->resolver, hit->rule->unless, &hit->reference))
            record(matcher, hit->rule, &hit->reference);
    lookalike_revoke(&matcher->resolver, on_revoked, matcher);
}

static void on_query_match(void *context, const struct token *first, const struct token *last)
{
    struct matcher *matcher = context;

    add_hit(matcher, matcher->querying, first, last);
}

int matcher_run(struct matcher *matcher, struct unit *unit)
{
    const struct rule_index *index = matcher->index;

    matcher->unit = unit;
    matcher->saw_import = arena_allocate(unit->arena, index->rule_count * sizeof(*matcher->saw_import));
    matcher->resolver.on_reference = on_reference;
    matcher->resolver.context = matcher;
    matcher->resolver.flow.names = (struct name_table){unit, &index->watched};
    if (resolver_run(&matcher->resolver, unit) == 0)
        settle_doubts(matcher);
    for (size_t i = 0; i < index->rule_count && !unit->fault; i++) {
        matcher->querying = &index->rules[i];
        if (!matcher->querying->query)
            continue;
        unit_start_rule(unit, matcher->querying->id);
        query_run(matcher->querying->query, unit, on_query_match, matcher);
    }
    return unit->fault ? -1 : 0;
}
