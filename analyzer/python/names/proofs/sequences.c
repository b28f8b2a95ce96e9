#include "analyzer/python/names/proofs/sequences.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/origins.h"
#include "analyzer/python/names/proofs/sure_bindings.h"
#include "analyzer/python/names/uses.h"

static const char *const sequence_copiers[] = {"builtins.list", "builtins.tuple",    "builtins.sorted",
                                               "builtins.set",  "builtins.reversed", NULL};
static const char *const sequence_readers[] = {"builtins.len",
                                               "builtins.print",
                                               "builtins.list",
                                               "builtins.tuple",
                                               "builtins.sorted",
                                               "builtins.set",
                                               NULL};
/* Their result's __reduce__ gives the list itself. */
static const char *const sequence_iterators[] = {"builtins.reversed", "builtins.enumerate", "builtins.zip",
                                                 NULL};
static const char *const generator_consumers[] = {
    "builtins.all", "builtins.any",    "builtins.dict",  "builtins.list",
    "builtins.set", "builtins.sorted", "builtins.tuple", NULL};
static const char *const dictionary_views[] = {"items", "keys", "values", NULL};

static bool is_iterated(const struct node *node)
{
    return (node->parent->kind == NODE_FOR || node->parent->kind == NODE_FOR_CLAUSE) &&
           node == node->parent->child->next;
}

struct node *sequences_viewed(const struct node *call)
{
    return call && call->kind == NODE_CALL && call->child->kind == NODE_ATTRIBUTE &&
                   string_in(node_attribute(call->child), dictionary_views)
               ? call->child->child
               : NULL;
}

bool sequences_is_method_of_literal(const struct node *call, const char *method)
{
    return call->kind == NODE_CALL && call->child->kind == NODE_ATTRIBUTE &&
           call->child->child->kind == NODE_STRING && string_is(node_attribute(call->child), method);
}

static bool test_function(struct proof *proof, struct origin origin)
{
    (void)proof;
    return origin.kind == ORIGIN_DEFINITION && origin.node->kind == NODE_FUNCTION &&
           !definition_is_decorated(origin.node);
}

/* The name of the parameter that gets the argument, if the callee is surely one function of the block's. */
static const struct node *find_parameter(struct proof *proof, const struct node *argument)
{
    static const struct question is_function = {test_function};
    const struct node *callee = argument->parent->parent->child;
    const struct binding *binding =
        callee->kind == NODE_NAME ? proof_variable(proof, callee)->bindings : NULL;

    if (!binding || binding->next || binding_maker(binding)->kind != NODE_FUNCTION ||
        !origins_all(proof, callee, &is_function) || binding->name->next->kind != NODE_PARAMETERS)
        return NULL;

    const struct node *parameter = binding->name->next->child;
    for (const struct node *item = argument->parent->child; parameter && proof_step(proof);
         item = item->next) {
        const struct node *name = parameter->kind == NODE_PARAMETER ? parameter->child : parameter;

        if (name->kind != NODE_NAME || node_is_starred(parameter) || node_is_starred(name) ||
            node_is_starred(item))
            return NULL;
        if (item == argument)
            return name;
        parameter = parameter->next;
    }
    return NULL;
}

static bool call_leaves_unchanged(struct proof *proof, const struct node *read, const struct node *call)
{
    if (sequences_is_method_of_literal(call, "join") ||
        proof_is_library(proof, call->child, sequence_readers) ||
        (is_iterated(call) && proof_is_library(proof, call->child, sequence_iterators)))
        return true;

    const struct node *parameter = find_parameter(proof, read);
    return parameter && proof_enter(proof) && proof_leave(proof, sequences_stay_unchanged(proof, parameter));
}

static bool leaves_unchanged(struct proof *proof, struct node *read)
{
    struct node *parent = read->parent;
    const struct node *call = proof_call_with(read);

    if (parent->kind == NODE_ATTRIBUTE)
        return sequences_viewed(argument_call_of(parent)) && is_iterated(parent->parent);
    if (parent->kind == NODE_SUBSCRIPT)
        return read == parent->child && !(parent->flags & NODE_IS_TARGET);
    if (call)
        return call_leaves_unchanged(proof, read, call);
    return is_iterated(read) || parent->kind == NODE_IF || parent->kind == NODE_NOT ||
           uses_is_formatted(proof->resolver->flow.scopes.unit, read) ||
           (parent->kind == NODE_COMPARISON && !read->next && node_follows(read, "in"));
}

/* Whether a generator expression goes through the read's value, and may still be at it in a later block. */
static bool is_read_lazily(struct proof *proof, const struct node *read)
{
    while (read->parent->kind == NODE_ATTRIBUTE || read->parent->kind == NODE_CALL ||
           read->parent->kind == NODE_ARGUMENTS)
        read = read->parent;

    const struct node *generator = read->parent->kind == NODE_FOR_CLAUSE ? read->parent->parent : NULL;
    if (!generator || !token_is(generator->first, "("))
        return false;
    return generator->parent->kind != NODE_CALL ||
           !proof_is_library(proof, generator->parent->child, generator_consumers);
}

bool sequences_stay_unchanged(struct proof *proof, const struct node *target)
{
    const struct variable *variable = proof_variable(proof, target);
    const struct node *assignment = target->parent;
    bool is_shared = proof->resolver->in_session && variable->scope->kind == SCOPE_MODULE;
    bool is_parameter = assignment->kind == NODE_PARAMETERS || assignment->kind == NODE_PARAMETER;

    /* In any other binding the list may have a second name. */
    if (!is_parameter &&
        (assignment->kind != NODE_ASSIGNMENT || assignment->parent->kind == NODE_ASSIGNMENT ||
         node_last_child(assignment)->kind == NODE_ASSIGNMENT))
        return false;
    if (!proof_sees_reads(proof, variable))
        return false;
    FOR_MENTIONS(read, proof_reads(proof, variable))
    if (!proof_step(proof) || !leaves_unchanged(proof, read->node) ||
        (is_shared && is_read_lazily(proof, read->node)))
        return false;
    return true;
}

struct node *sequences_copied(struct proof *proof, const struct node *call)
{
    struct node *first = call->kind == NODE_CALL ? call->child->next->child : NULL;

    return first && proof_call_with(first) && first->kind != NODE_KEYWORD &&
                   (proof_is_library(proof, call->child, sequence_copiers) ||
                    proof_is_library(proof, call->child, WORDS("builtins.enumerate")))
               ? first
               : NULL;
}
