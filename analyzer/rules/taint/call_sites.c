#include "analyzer/rules/taint/call_sites.h"

#include "analyzer/rules/taint/deferred.h"
#include "analyzer/rules/taint/library.h"
#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/session/memory.h"

static bool is_in_session(const struct taint_run *run)
{
    return run->program->remembers && !run->program->module;
}

/* Whether a caller could have something else in this global than what root_code says. */
static bool may_vary(struct taint_run *run, struct taint_root *global)
{
    const struct binding *binding = global->variable->bindings;

    if (binding && binding->kind == BINDING_IMPORT && !binding->next)
        return false;
    if (binding)
        return is_in_session(run) || !memory_is_fixed(run->program, global->variable) ||
               !value_has_kind(root_code(run, global), ORIGIN_FUNCTION);
    if (is_in_session(run) && !qualified_name_is_builtin(global->variable->name))
        return true;
    return run->program->has_star_import || memory_value(run, global);
}

const struct value *call_site_read_name(struct taint_run *run, const struct node *name)
{
    struct taint_root *root = root_of_variable(run, program_variable(run->program, name));

    if (root->is_global && run->frame->scope->kind != SCOPE_MODULE && !may_vary(run, root))
        return root_code(run, root);
    return root_read(run, root);
}

static bool is_fixed_name(struct taint_run *run, const struct node *node)
{
    return node->kind == NODE_NAME && memory_is_fixed(run->program, program_variable(run->program, node));
}

/* The first parameter of the method that is being analysed; else NULL. */
static struct taint_root *self_root(const struct taint_run *run)
{
    const struct definition *function = run->frame->function;

    if (function->method_kind == METHOD_NONE || function->parameters.count == 0)
        return NULL;
    return function->parameters.items[0].root;
}

static bool is_super(const struct taint_run *run, const struct node *node)
{
    return node->kind == NODE_CALL && node->child->kind == NODE_NAME &&
           string_is(node->child->first->word, "super") && self_root(run);
}

static bool makes_instance(struct taint_run *run, const struct node *node)
{
    if (node->kind != NODE_CALL || !is_fixed_name(run, node->child))
        return false;

    const struct value *code =
        root_code(run, root_of_variable(run, program_variable(run->program, node->child)));
    return code && !value_select(run->pool, code, ~(1U << ORIGIN_CLASS));
}

/* Whether the receiver is sure to be of the code's own classes, and the method to be as they define it. */
static bool is_fixed_method(struct taint_run *run, const struct taint_call *call, const struct node *receiver)
{
    const struct taint_root *self = self_root(run);

    if (memory_may_be_stored(run->program, call->method))
        return false;
    if (self && call->target.place.root == self && call->target.place.path.links == 0)
        return !self->variable->bindings->next;
    return is_fixed_name(run, receiver) || makes_instance(run, receiver);
}

/* Whether it has run a method that no other class has, on the function's own `self`. */
static bool is_only_method(const struct taint_run *run, const struct taint_call *call)
{
    const struct taint_place *place = &call->target.place;

    return call->applied && place->root && place->root == self_root(run) && place->path.links == 0 &&
           !program_has_several_methods(run->program, call->method) &&
           !program_stores_attribute(run->program, call->method);
}

static bool may_be_own_method(const struct taint_run *run, const char *name)
{
    return program_has_method(run->program, name) || program_stores_attribute(run->program, name) ||
           memory_get(run->program, MEMORY_ANY_RULE, MEMORY_METHOD, name);
}

static void aim(struct taint_run *run, struct taint_call *call, const struct value *callee,
                const struct value *receiver)
{
    struct node *function = call->node->child;

    if (function->kind != NODE_ATTRIBUTE) {
        call->target = (struct actual){.value = callee, .place = place_of(run, function)};
        return;
    }
    call->method = node_attribute(function);
    call->target = (struct actual){.value = receiver, .place = place_of(run, function->child)};
    if (is_super(run, function->child)) {
        call->above = definition_of_node(run, program_class_of(run->frame->function->node));
        call->target.place = (struct taint_place){.root = self_root(run)};
        call->target.value = place_read(run, call->target.place);
    }
}

const struct value *call_site_run(struct taint_run *run, struct taint_call *call, const struct value *callee,
                                  const struct value *receiver)
{
    struct node *function = node_unwrap(call->node->child);

    aim(run, call, callee, receiver);
    calls_run(run, call);

    bool is_certain = !call->is_incomplete &&
                      (call->method ? is_fixed_method(run, call, function->child)
                                    : function->kind == NODE_LAMBDA || is_fixed_name(run, function));
    call->is_precaution =
        call->method ? is_only_method(run, call) : call->applied && is_fixed_name(run, function);
    if (value_has_kind(call->target.value, ORIGIN_INPUT) && !call->above &&
        (!call->is_precaution || run->program->remembers) &&
        (!call->method || may_be_own_method(run, call->method))) {
        struct taint_root *result = root_of_node(run, call->node, NULL);
        const struct taint_root *global = call->target.place.root;

        result->is_result = true;
        deferred_add(run, call, result,
                     is_certain && global && global->is_global && is_in_session(run) ? global->name : NULL);
    }
    if (!is_certain)
        return library_call(run, call, call->method ? callee : value_data(run->pool, callee));
    /* A source can be the function's name. */
    return call->method || !value_has_kind(callee, ORIGIN_SOURCE)
               ? call->result
               : value_join(run->pool, call->result, value_select(run->pool, callee, 1U << ORIGIN_SOURCE));
}
