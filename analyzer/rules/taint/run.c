#include "analyzer/rules/taint/run.h"

enum {
    /* Chains of operators, attributes and calls do not count: they are followed without recursion. */
    MAX_DEPTH = 700,
    NODE_STEPS = 4
};

/* Their addresses are keys in the pool's map. */
static const char root_key, definition_key, module_key;

bool run_enter(struct taint_run *run, const struct node *node)
{
    if (run->depth >= MAX_DEPTH)
        program_refuse_nesting(run->program, node);
    if (!unit_spend(run->unit, NODE_STEPS))
        return false;
    run->depth++;
    return true;
}

void run_leave(struct taint_run *run)
{
    run->depth--;
}

struct taint_root *root_new(struct taint_run *run)
{
    struct taint_root *root = POOL_NEW(run->pool, struct taint_root);

    root->number = ++run->root_count;
    return root;
}

struct taint_root *root_named(struct taint_run *run, const char *name)
{
    void **known = pair_map_slot(&run->pool->pairs, &root_key, name);

    if (!*known) {
        struct taint_root *root = *known = root_new(run);

        root->name = name;
        root->is_global = !starts_with(bytes_of(name), ROOT_LOCAL);
        root->is_result = starts_with(bytes_of(name), ROOT_RESULT);
        root->owner = root->is_global ? run->unit->nodes->scope : NULL;
        if (root->is_global && !run->program->module && !strchr(name, '.'))
            root->variable = scopes_global(&run->program->search->resolver->flow.scopes, name);
    }
    return *known;
}

struct taint_root *root_in_module(struct taint_run *run, const char *module, const char *name)
{
    AUTO_FREE char *whole = module ? xasprintf("%s.%s", module, name) : NULL;

    return root_named(run, whole ? program_intern(run->program, whole) : name);
}

struct taint_root *root_of_variable(struct taint_run *run, struct variable *variable)
{
    void **known = pair_map_slot(&run->pool->pairs, &root_key, variable);

    if (!*known) {
        bool is_global = variable->scope->kind == SCOPE_MODULE;
        struct taint_root *root = *known =
            is_global ? root_in_module(run, run->program->module, variable->name) : root_new(run);

        root->variable = variable;
        root->node = variable->bindings ? variable->bindings->name : NULL;
        root->owner = program_owner_of(variable->scope);
    }
    return *known;
}

struct taint_root *root_of_node(struct taint_run *run, const struct node *node, const struct scope *owner)
{
    void **known = pair_map_slot(&run->pool->pairs, node, owner);

    if (!*known) {
        struct taint_root *root = *known = root_new(run);

        root->node = node;
        root->owner = owner;
    }
    return *known;
}

struct origin *root_input(struct taint_run *run, struct taint_root *root)
{
    if (!root->input)
        root->input = origin_new(run->pool, (struct origin){.kind = ORIGIN_INPUT, .root = root});
    return root->input;
}

struct definition *definition_new(struct taint_run *run, bool is_class)
{
    struct definition *made = POOL_NEW(run->pool, struct definition);

    made->origin = origin_new(
        run->pool, (struct origin){.kind = is_class ? ORIGIN_CLASS : ORIGIN_FUNCTION, .definition = made});
    if (is_class)
        made->instance = origin_new(run->pool, (struct origin){.kind = ORIGIN_INSTANCE, .definition = made});
    return made;
}

void definition_add_parameter(struct taint_run *run, struct definition *function,
                              struct taint_parameter parameter)
{
    parameter.root->parameter_of = function;
    parameter.root->position = function->parameters.count;
    *ARENA_APPEND(run->pool->arena, &function->parameters) = parameter;
}

/* A body of just `pass` or `...` stands for code that is somewhere else. */
static bool is_stub(const struct node *function)
{
    const struct node *body = node_last_child(function);

    return function->kind == NODE_FUNCTION && !body->child->next &&
           (token_is(body->first, "pass") || token_is(body->first, "..."));
}

/* One under an `if` or the like may never be defined, and leave a base's in its place. */
static bool is_conditional_method(const struct node *function)
{
    const struct node *statement = program_decorators_of(function) ? function->parent : function;

    return statement->parent->parent->kind != NODE_CLASS;
}

static void read_decorators(struct definition *definition)
{
    const struct node *decorator = program_decorators_of(definition->node);

    for (; decorator && decorator->kind == NODE_DECORATOR; decorator = decorator->next) {
        const char *name = program_last_name(decorator->child);
        bool is_method = definition->method_kind != METHOD_NONE;

        if (is_method && string_is(name, "staticmethod"))
            definition->method_kind = METHOD_NONE;
        else if (is_method && string_is(name, "classmethod"))
            definition->method_kind = METHOD_OF_CLASS;
        else if (is_method && string_in(name, WORDS("property", "cached_property", "setter")))
            definition->method_kind = METHOD_PROPERTY;
        else
            definition->is_wrapped = true;
    }
}

/* The methods of a class are the functions of its body, wherever they stand in it. */
static void list_methods(struct taint_run *run, struct definition *class)
{
    const struct node *end = run->unit->nodes + run->unit->node_count;
    struct node *body = node_last_child(class->node);

    for (struct node *node = body; node < end && node->first <= body->last && unit_spend(run->unit, 1);
         node++)
        if (node->kind == NODE_FUNCTION && node->scope == body->scope)
            *ARENA_APPEND(run->pool->arena, &class->methods) =
                (struct taint_method){node->child->first->word, definition_of_node(run, node)};
}

struct definition *definition_of_node(struct taint_run *run, struct node *node)
{
    void **known = pair_map_slot(&run->pool->pairs, &definition_key, node);

    if (*known)
        return *known;

    struct definition *made = *known = definition_new(run, node->kind == NODE_CLASS);
    made->node = node;
    made->is_loaded = true;
    if (node->kind == NODE_MODULE)
        return made;
    made->method_kind =
        node->kind == NODE_FUNCTION && program_class_of(node) ? METHOD_OF_INSTANCE : METHOD_NONE;
    made->is_wrapped = is_stub(node) || (made->method_kind != METHOD_NONE && is_conditional_method(node));
    read_decorators(made);
    if (node->kind == NODE_CLASS) {
        list_methods(run, made);
        return made;
    }
    struct formals formals = program_formals(run->program, node);
    FOR_EACH (formal, formals)
        definition_add_parameter(
            run, made,
            (struct taint_parameter){formal->name->first->word, formal->kind,
                                     root_of_variable(run, program_variable(run->program, formal->name))});
    return made;
}

struct origin *run_module(struct taint_run *run, const char *name)
{
    void **known = pair_map_slot(&run->pool->pairs, &module_key, name);

    if (!*known)
        *known = origin_new(run->pool, (struct origin){.kind = ORIGIN_MODULE, .module = name});
    return *known;
}

void run_queue(struct taint_run *run, struct definition *function)
{
    if (!function->is_queued && function->node->kind != NODE_MODULE)
        *ARENA_APPEND(run->pool->arena, &run->queue) = function;
    function->is_queued = true;
}

void summary_add(struct taint_run *run, const struct value **member, const struct value *value)
{
    const struct value *joined = value_join(run->pool, *member, value);

    run->frame->has_grown |= joined != *member;
    *member = joined;
}

void summary_add_effect(struct taint_run *run, struct taint_root *root, const struct value *value)
{
    struct summary *summary = &run->frame->function->summary;
    const struct slots *effects = slots_add(run->pool, summary->effects, root, value);

    run->frame->has_grown |= effects != summary->effects;
    summary->effects = effects;
}
