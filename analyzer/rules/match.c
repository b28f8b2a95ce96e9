#include "analyzer/rules/match.h"

#include <stdlib.h>

#include "analyzer/python/names/arguments.h"

enum {
    /* How far into a call a function may be handed on, as to functools.partial, with its arguments after it.
     */
    MAX_HANDED_POSITION = 4
};

struct tally {
    bool saw_import;
};

static bool is_rebound(struct matcher *matcher, const struct sighting *sighting)
{
    if (sighting->node->kind != NODE_NAME || !word_starts(bytes_of(sighting->name), "builtins.") ||
        !word_is(word_leaf(sighting->name), sighting->node->first->word))
        return false;
    const struct variable *variable = scopes_look_up(&matcher->resolver.flow.scopes, sighting->node).variable;
    return variable->bindings || variable->is_assigned;
}

static struct hit *add_hit(struct matcher *matcher, const struct rule *rule, const struct token *token)
{
    struct pool *pool = matcher->resolver.flow.meanings.pool;
    void **seen = rule ? pool_slot(pool, rule, token) : NULL;

    if (seen && *seen)
        return NULL;
    struct hit *hit = POOL_NEW(pool, struct hit);
    *hit = (struct hit){.rule = rule, .token = token, .next = matcher->hits};
    matcher->hits = hit;
    matcher->hit_count++;
    if (seen)
        *seen = hit;
    return hit;
}

static void record(struct matcher *matcher, const struct rule *rule, const struct sighting *sighting)
{
    struct hit *hit = add_hit(matcher, rule, sighting->node->first);

    if (!hit)
        return;
    hit->node = sighting->node;
    hit->name = pool_intern(matcher->resolver.flow.meanings.pool,
                            (struct bytes){sighting->name, strnlen(sighting->name, 2 * MEANING_MAX_LENGTH)});
    hit->certainty = sighting->certainty;
    hit->is_rebound = is_rebound(matcher, sighting);
}

static bool is_searched(const struct node *node)
{
    return node->parent->kind == NODE_COMPARISON && !node->next && node_follows(node, "in");
}

/* `except: [os.path.join]` must also spare the os.path within it. `x in name` counts as name.__contains__. */
static bool is_excepted(const struct rule *rule, const struct sighting *sighting)
{
    AUTO_BUFFER struct buffer whole = {.cap = 2 * MEANING_MAX_LENGTH};
    const struct node *node = sighting->node;
    json_t *glob;
    size_t index;

    if (!rule->except)
        return false;
    buffer_append_string(&whole, sighting->name);
    if (sighting->kind == SIGHTING_NAME && (node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE)) {
        for (; node->parent->kind == NODE_ATTRIBUTE && !whole.overflowed; node = node->parent)
            buffer_printf(&whole, ".%s", node_attribute(node->parent));
        buffer_append_string(&whole, is_searched(node) ? ".__contains__" : "");
    }
    json_array_foreach (rule->except, index, glob)
        if (word_matches_package(json_string_value(glob), buffer_bytes(&whole).data))
            return true;
    return false;
}

static void fire(struct matcher *matcher, const struct rule *rule, const struct sighting *sighting)
{
    if (!is_excepted(rule, sighting))
        record(matcher, rule, sighting);
}

/* A guess that something is os says nothing for "os.*", but row.os.system is hardly chance. */
static bool fits(const struct glob *glob, const struct sighting *sighting, struct bytes name)
{
    return glob_matches(glob, name) &&
           (sighting->certainty != CERTAINTY_GUESS ||
            (memchr(glob->text, '.', glob->literal) && *word_leaf(glob->text) != '*'));
}

static void match_globs(struct matcher *matcher, const struct globs *globs, const struct sighting *sighting)
{
    struct bytes name = bytes_of(sighting->name);

    FOR_GLOBS (glob, globs, sighting->name)
        if (fits(glob, sighting, name))
            fire(matcher, glob->owner, sighting);
}

static void match_packages(struct matcher *matcher, const struct globs *globs,
                           const struct sighting *sighting)
{
    FOR_GLOBS (glob, globs, sighting->name) {
        const struct rule *rule = glob->owner;

        if (strncmp(glob->text, sighting->name, glob->literal) != 0 ||
            !word_matches_package(glob->text, sighting->name))
            continue;
        fire(matcher, rule, sighting);
        matcher->tallies[rule->index].saw_import = true;
    }
}

/* `import urllib` gives urllib.request too, once any library has loaded it. */
static void match_submodule(struct matcher *matcher, const struct sighting *sighting)
{
    if (sighting->node->kind != NODE_ATTRIBUTE || sighting->certainty != CERTAINTY_SURE)
        return;
    FOR_GLOBS (glob, &matcher->book->imports, sighting->name) {
        const struct rule *rule = glob->owner;

        if (!matcher->tallies[rule->index].saw_import && strcmp(glob->text, sighting->name) == 0)
            fire(matcher, rule, sighting);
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
    if (word_is(text, "None"))
        return json_is_null(wanted);
    if (!json_is_number(wanted) && !json_is_boolean(wanted))
        return false;

    /* As in Python, True equals 1. */
    double number = json_is_number(wanted) ? json_number_value(wanted) : json_is_true(wanted);
    if (constant->kind == CONSTANT_SINGLETON)
        return number == word_is(text, "True");
    return strtod(text, &end) == number && !*end;
}

static bool any_passes(const struct call_pattern *pattern, struct constants values)
{
    for (const struct constant *value = values.first; value; value = value->next) {
        if (pattern->test == CALL_EQUALS ? equals(value, pattern->value)
                                         : value->kind == CONSTANT_TEXT &&
                                               (pattern->test == CALL_IS_STRING ||
                                                word_matches(json_string_value(pattern->value), value->text)))
            return true;
    }
    return false;
}

/* `skipped` arguments of the call come before the function's own. */
static bool call_passes(struct matcher *matcher, const struct call_pattern *pattern, struct node *call,
                        int skipped)
{
    struct folder *folder = &matcher->resolver.folder;
    bool has_position = pattern->position != ARGUMENT_NO_POSITION;

    if (!has_position && !pattern->keyword)
        return skipped == 0;

    struct argument argument =
        argument_find(folder->scopes->unit, call,
                      has_position ? pattern->position + skipped : ARGUMENT_NO_POSITION, pattern->keyword);
    if (pattern->test == CALL_ANY)
        return argument.node;
    if (pattern->test == CALL_IS_COMPUTED)
        return argument.node ? !constants_are_known(constants_of(folder, argument.node)) : argument.is_hidden;
    if (argument.node)
        return any_passes(pattern, constants_of(folder, argument.node)) ||
               (skipped > 0 && any_passes(pattern, constants_of_elements(folder, argument.node)));
    for (struct node *item = argument.is_hidden ? call->child->next->child : NULL; item; item = item->next)
        if (node_is_starred(item) && any_passes(pattern, constants_of_elements(folder, item)))
            return true;
    return false;
}

/* A function that is passed on or stored will be called out of sight, perhaps with the arguments beside it.
 */
static bool loose_call_passes(struct matcher *matcher, const struct call_pattern *pattern,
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

static void match_calls(struct matcher *matcher, const struct sighting *sighting)
{
    struct bytes name = bytes_of(sighting->name);

    FOR_GLOBS (glob, &matcher->book->calls, sighting->name) {
        const struct call_pattern *pattern = glob->owner;

        if (fits(glob, sighting, name) &&
            (sighting->kind == SIGHTING_CALL ? call_passes(matcher, pattern, sighting->node->parent, 0)
                                             : loose_call_passes(matcher, pattern, sighting->node)))
            fire(matcher, pattern->rule, sighting);
    }
}

static void see(void *context, const struct sighting *sighting)
{
    struct matcher *matcher = context;
    const struct rulebook *book = matcher->book;

    switch (sighting->kind) {
    case SIGHTING_IMPORT:
        match_packages(matcher, &book->imports, sighting);
        match_packages(matcher, &book->names, sighting);
        break;
    case SIGHTING_NAME:
        match_globs(matcher, &book->names, sighting);
        match_submodule(matcher, sighting);
        if (matcher->explain)
            record(matcher, NULL, sighting);
        break;
    case SIGHTING_ATTRIBUTE:
        match_globs(matcher, &book->attributes, sighting);
        break;
    case SIGHTING_ESCAPE:
        if (sighting->certainty == CERTAINTY_SURE)
            match_globs(matcher, &book->escapes, sighting);
        match_calls(matcher, sighting);
        break;
    case SIGHTING_CALL:
        match_calls(matcher, sighting);
        break;
    }
}

struct query_search {
    struct matcher *matcher;
    const struct rule *rule;
};

static void on_query_match(void *context, const struct token *token)
{
    struct query_search *search = context;

    add_hit(search->matcher, search->rule, token);
}

int matcher_run(struct matcher *matcher, struct unit *unit)
{
    const struct rulebook *book = matcher->book;

    matcher->tallies = pool_allocate(unit->pool, book->rule_count * sizeof(*matcher->tallies));
    matcher->resolver.see = see;
    matcher->resolver.context = matcher;
    matcher->resolver.flow.meanings = (struct meanings){unit->pool, &book->watched};
    resolver_run(&matcher->resolver, unit);
    for (size_t i = 0; i < book->rule_count && !unit->fault; i++)
        if (book->rules[i].query)
            query_run(book->rules[i].query, unit, on_query_match,
                      &(struct query_search){matcher, &book->rules[i]});
    return unit->fault ? -1 : 0;
}
