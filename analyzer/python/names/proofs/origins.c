#include "analyzer/python/names/proofs/origins.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/sure_bindings.h"

bool definition_is_decorated(const struct node *definition)
{
    return definition->parent->child->kind == NODE_DECORATOR;
}

struct node *decorated_only_by(const struct node *decorator)
{
    const struct node *item = decorator->parent;

    return item->kind == NODE_DECORATOR && item == item->parent->child && item->next->kind == NODE_FUNCTION
               ? item->next
               : NULL;
}

/* ARGUMENT_NO_POSITION for one that only takes a keyword. */
static int position_of(struct proof *proof, const struct node *parameter)
{
    int position = 0;

    for (const struct node *item = parameter->parent->child; item != parameter; item = item->next) {
        if (!proof_step(proof) || token_is(item->first, "*") || node_is_starred(item))
            return ARGUMENT_NO_POSITION;
        position += item->kind != NODE_SEPARATOR;
    }
    return position;
}

static bool is_plain_call(struct proof *proof, const struct node *call)
{
    if (!call || call->child->next->kind != NODE_ARGUMENTS)
        return false;
    FOR_CHILDREN (item, call->child->next)
        if (!proof_step(proof) || node_is_starred(item) || item->kind == NODE_DOUBLE_STAR)
            return false;
    return true;
}

/* The function must be called only in plain sight, and never be passed on. */
static bool arguments_pass(struct proof *proof, const struct node *name, const struct question *question)
{
    const struct node *parameter = name->parent->kind == NODE_PARAMETER ? name->parent : name;
    struct node *function = parameter->parent->parent;

    if (function->kind != NODE_FUNCTION || node_is_starred(parameter) || node_is_starred(name))
        return false;

    int position = position_of(proof, parameter);
    if (function->scope->kind == SCOPE_CLASS)
        return position == 0 && question->test(proof, (struct origin){ORIGIN_RECEIVER, function, name});

    const struct variable *variable = proof_variable(proof, function->child);
    if (definition_is_decorated(function) || !proof_sees_all_reads(proof, variable))
        return false;
    bool is_called_from_outside = false;
    FOR_MENTIONS(read, proof_reads(proof, variable))
    {
        struct node *call = argument_call_of(read->node);
        struct node *decorated = position == 0 ? decorated_only_by(read->node) : NULL;

        if (!proof_step(proof))
            return false;
        if (decorated && question->test(proof, (struct origin){ORIGIN_DECORATED, decorated, name})) {
            is_called_from_outside = true;
            continue;
        }
        if (!is_plain_call(proof, call))
            return false;
        struct node *argument =
            argument_find(proof->resolver->flow.scopes.unit, call, position, name->first->word).node;
        if (argument && !question->test(proof, (struct origin){ORIGIN_VALUE, argument, name}))
            return false;
        is_called_from_outside =
            is_called_from_outside || call->first < function->first || call->first > function->last;
    }
    return is_called_from_outside;
}

static bool binding_passes(struct proof *proof, const struct binding *binding,
                           const struct question *question)
{
    struct node *maker = binding_maker(binding);
    struct origin origin = {binding->kind == BINDING_ELEMENT ? ORIGIN_ELEMENT : ORIGIN_VALUE, binding->value,
                            binding->name};

    switch (maker->kind) {
    case NODE_FUNCTION:
    case NODE_CLASS:
        return question->test(proof, (struct origin){ORIGIN_DEFINITION, maker, binding->name});
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        return question->test(proof, (struct origin){ORIGIN_IMPORT, maker, binding->name});
    case NODE_PARAMETERS:
    case NODE_PARAMETER:
        return binding->value ? question->test(proof, origin)
                              : arguments_pass(proof, binding->name, question);
    case NODE_ASSIGNMENT:
        if (!binding->value)
            return true; /* only an annotation */
        while (origin.node->kind == NODE_ASSIGNMENT && proof_step(proof))
            origin.node = node_last_child(origin.node);
        return question->test(proof, origin);
    case NODE_FOR:
    case NODE_FOR_CLAUSE:
        return question->test(proof, origin);
    case NODE_DELETE:
        return true;
    default:
        return false;
    }
}

/* A name that only definitions and imports bind has no other value that it could fall back to. */
static bool has_no_fallback(struct proof *proof, const struct variable *variable)
{
    if (variable->remembered || proof->resolver->flow.stars.members ||
        qualified_name_is_builtin(variable->name))
        return false;
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next)
        if (!proof_step(proof) ||
            (binding->kind != BINDING_IMPORT && binding_maker(binding)->kind != NODE_CLASS &&
             binding_maker(binding)->kind != NODE_FUNCTION))
            return false;
    return true;
}

static bool has_only_its_bindings(struct proof *proof, const struct node *name,
                                  const struct variable *variable)
{
    if (!variable->bindings || variable->scope->kind == SCOPE_CLASS || !proof_sees_namespace(proof, name))
        return false;
    if (variable->scope->kind != SCOPE_MODULE)
        return true;
    proof->spoilers |= TAMPERING_BUILTINS | (variable->remembered ? TAMPERING_GLOBAL_STATEMENT : 0);
    return proof_sees_writes(proof, name) &&
           (has_no_fallback(proof, variable) || sure_bindings_reach(proof, name));
}

/* The nearest `for` that has set the variable by the time that its body reads it; else NULL. */
static const struct node *find_loop(struct proof *proof, const struct node *name,
                                    const struct variable *variable)
{
    const struct node *found = NULL;

    for (const struct scope *scope = name->scope; scope != variable->scope; scope = scope->parent)
        if (scope->kind != SCOPE_COMPREHENSION || scope->is_deferred)
            return NULL;
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        const struct node *loop = binding_maker(binding);
        const struct node *body = loop->kind == NODE_FOR ? loop->child->next->next : NULL;

        if (!proof_step(proof))
            return NULL;
        if (body && body->first <= name->first && name->first <= body->last && (!found || loop > found))
            found = loop;
    }
    return found;
}

static bool can_run_during(const struct binding *binding, const struct node *loop)
{
    return binding->name->parent->scope != loop->scope ||
           (loop->first <= binding->name->first && binding->name->first <= loop->last);
}

bool origins_all(struct proof *proof, const struct node *name, const struct question *question)
{
    const struct variable *variable = proof_variable(proof, name);
    bool outcome = true;

    if (!has_only_its_bindings(proof, name, variable))
        return false;

    const struct node *loop = find_loop(proof, name, variable);
    if (!proof_visit(proof, question, loop ? (const void *)name : variable))
        return true;
    if (!proof_enter(proof))
        return false;
    for (const struct binding *binding = variable->bindings; binding && outcome; binding = binding->next)
        outcome = proof_step(proof) &&
                  ((loop && !can_run_during(binding, loop)) || binding_passes(proof, binding, question));
    return proof_leave(proof, outcome);
}
