#include "analyzer/rules/pattern/types.h"

static const char *type_of_constant(const struct constant *constant)
{
    if (constant->kind == CONSTANT_NUMBER)
        return strpbrk(constant->text.data, "jJ")    ? "complex"
               : strpbrk(constant->text.data, ".eE") ? "float"
                                                     : "int";
    return constant->kind == CONSTANT_TEXT          ? "str"
           : string_is(constant->text.data, "None") ? "NoneType"
                                                    : "bool";
}

static bool is_constant_of_type(struct attempt *attempt, const struct node *type, struct node *code)
{
    struct constants values = search_constants(attempt->search, code);

    for (const struct constant *value = values.first; value; value = value->next)
        if (!string_is(type->first->word, type_of_constant(value)))
            return false;
    return values.first && (attempt->strictness == MAY_MATCH || !values.is_open);
}

static const struct way *match_constructor(struct attempt *attempt, node_matcher *match,
                                           const struct node *type, struct node *value,
                                           const struct way *given)
{
    value = node_unwrap(value->kind == NODE_AS ? value->child : value);
    return value->kind == NODE_CALL ? match(attempt, type, value->child, given) : NULL;
}

/* Nothing holds code to its annotations, so one is enough for a finding, and never for an excuse. */
const struct way *match_type(struct attempt *attempt, node_matcher *match, const struct node *type,
                             struct node *code, const struct way *given)
{
    bool needs_all = attempt->strictness == MUST_MATCH;
    const struct way *found = NULL;

    if (type->kind == NODE_NAME && is_constant_of_type(attempt, type, code))
        return given;
    if (code->kind != NODE_NAME || (code->flags & NODE_IS_UNREAD))
        return match_constructor(attempt, match, type, code, given);

    if (needs_all && !reaching_find(&attempt->search->order, code)->is_complete)
        return NULL;
    struct bindings bindings = reaching_find_all(&attempt->search->order, code);
    unit_spend(attempt->search->unit, bindings.count);
    FOR_EACH (binding, bindings) {
        struct node *annotation = (*binding)->name->next;
        const struct way *fitted = (*binding)->kind == BINDING_VALUE
                                       ? match_constructor(attempt, match, type, (*binding)->value, given)
                                       : NULL;

        if (needs_all && !fitted)
            return NULL;
        if (!fitted && annotation && annotation->kind == NODE_ANNOTATION)
            fitted = match(attempt, type, annotation, given);
        found = ways_join(attempt, found, fitted);
    }
    return found;
}
