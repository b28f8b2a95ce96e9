#include "analyzer/rules/pattern/names.h"

#include "analyzer/rules/pattern/certain_names.h"

#define BUILTINS "builtins."

static bool is_builtin(const char *name)
{
    return starts_with(bytes_of(name), BUILTINS);
}

static const struct way *match_part(struct attempt *attempt, const struct node *pattern, struct bytes part,
                                    const struct node *code, const struct way *given)
{
    if (!is_metavariable(pattern))
        return bytes_equal(part, bytes_of(pattern->first->word)) ? given : NULL;
    return ways_capture(attempt,
                        (struct capture){.name = pattern->first->word, .span = node_span(code), .text = part},
                        given);
}

/* From the right, so that a metavariable at the pattern's start takes all that is left. */
static const struct way *match_text(struct attempt *attempt, const struct node *pattern, struct bytes name,
                                    const struct node *code, const struct way *given)
{
    for (; given && pattern->kind == NODE_ATTRIBUTE; pattern = pattern->child) {
        const char *dot = memrchr(name.data, '.', name.length);

        if (!dot)
            return NULL;
        given = match_part(attempt, pattern->child->next,
                           (struct bytes){dot + 1, name.length - (size_t)(dot + 1 - name.data)}, code, given);
        name.length = (size_t)(dot - name.data);
    }
    return given ? match_part(attempt, pattern, name, code, given) : NULL;
}

static const struct way *match_name_text(struct attempt *attempt, const struct node *pattern,
                                         const char *name, const struct node *code, const struct way *given)
{
    if (is_builtin(name) && pattern->first->word[0] == '$')
        return NULL;
    if (is_builtin(name) && !string_is(pattern->first->word, "builtins"))
        name += strlen(BUILTINS);
    return attempt_step(attempt) ? match_text(attempt, pattern, bytes_of(name), code, given) : NULL;
}

/* The resolver takes no note of order, so it may offer what a `def` or a `class` is certain to have hidden.
 */
static bool is_redefined(struct search *search, struct node *name)
{
    const struct reaching *reaching = reaching_find(&search->order, name);

    FOR_EACH (binding, reaching->bindings)
        if ((*binding)->name->parent->kind != NODE_FUNCTION && (*binding)->name->parent->kind != NODE_CLASS)
            return false;
    return reaching->is_complete && !name->scope->is_deferred && !search->resolver->flow.stars.members &&
           !search->order.in_session;
}

static bool is_fit_to_compare(struct search *search, const struct node *pattern, enum certainty certainty,
                              struct node *code)
{
    while (code->kind == NODE_ATTRIBUTE && unit_spend(search->unit, 1))
        code = code->child;
    const struct variable *variable =
        code->kind == NODE_NAME ? scopes_look_up(search->order.scopes, code).variable : NULL;

    if (variable && variable->is_assigned && is_redefined(search, code))
        return false;
    /* `$X.name` is for what the code has imported by name, and not for all that a * may bring. */
    if (pattern->first->word[0] == '$')
        return certainty == CERTAINTY_SURE && (!variable || variable->bindings || variable->remembered);
    /* A guess that something is os says nothing for os.$F, but row.os.system is hardly chance. */
    return certainty != CERTAINTY_GUESS || (pattern->kind == NODE_ATTRIBUTE && pattern->last->word[0] != '$');
}

const struct way *match_resolved_name(struct attempt *attempt, const struct node *pattern, struct node *code,
                                      const struct way *given)
{
    const struct way *found = NULL;

    FOR_MEMBERS (member, code->cell) {
        const struct way *fitted = match_name_text(attempt, pattern, member->name->text, code, given);

        if (fitted && is_fit_to_compare(attempt->search, pattern, member->name->certainty, code))
            found = ways_join(attempt, found, fitted);
    }
    if (!found || attempt->strictness == MAY_MATCH)
        return found;
    const char *certain = certain_name_of(attempt->search, code);
    return certain ? match_name_text(attempt, pattern, certain, code, given) : NULL;
}
