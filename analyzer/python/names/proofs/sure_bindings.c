#include "analyzer/python/names/proofs/sure_bindings.h"

/*
 * Keys of the resolver's `facts`. Under a variable and a block is the first statement of the block after
 * which the variable is bound.
 */
static const char marked_key, unbound_key;

struct node *binding_maker(const struct binding *binding)
{
    struct node *node = binding->name->parent;

    while (node->kind == NODE_PARENTHESES || node_is_sequence(node) || node->kind == NODE_DOTTED ||
           node->kind == NODE_RENAMED)
        node = node->parent;
    return node;
}

bool binding_unbinds(const struct binding *binding)
{
    struct node *maker = binding_maker(binding);

    return maker->kind == NODE_DELETE ||
           (maker->kind == NODE_AS && node_whole_as(maker)->parent->kind == NODE_EXCEPT);
}

bool binding_is_deferred(const struct binding *binding)
{
    return binding->name->parent->scope->is_deferred;
}

static bool holds_statements(const struct node *node)
{
    return node->kind == NODE_BLOCK || node->kind == NODE_MODULE;
}

/* The `if` or `try` of which the block is a branch; else NULL. */
static struct node *branching_of(struct node *block)
{
    struct node *owner = block->parent;

    if (owner && !holds_statements(owner->parent ? owner->parent : owner))
        owner = owner->parent;
    return owner && (owner->kind == NODE_IF || owner->kind == NODE_TRY) ? owner : NULL;
}

static bool binds_in_each_branch(struct proof *proof, const struct variable *variable,
                                 const struct node *statement)
{
    bool is_try = statement->kind == NODE_TRY;

    if (!is_try && node_last_child(statement)->kind != NODE_ELSE)
        return false;
    FOR_CHILDREN (part, statement) {
        bool is_clause =
            is_try ? part->kind == NODE_EXCEPT : part->kind == NODE_IF || part->kind == NODE_ELSE;
        const struct node *block = is_clause ? node_last_child(part) : part;

        if (!proof_step(proof) ||
            (block->kind == NODE_BLOCK && !pair_map_get(&proof->resolver->facts, variable, block)))
            return false;
    }
    return true;
}

static void mark(struct proof *proof, const struct variable *variable, struct node *block, struct node *after)
{
    void **slot = pair_map_slot(&proof->resolver->facts, variable, block);
    const struct node *first = *slot;

    if (!first || after->first < first->first)
        *slot = after;
}

static void mark_binding(struct proof *proof, const struct variable *variable, const struct binding *binding)
{
    struct node *maker = binding_maker(binding);
    struct node *statement = maker;

    while (!holds_statements(statement->parent) && proof_step(proof))
        statement = statement->parent;
    if (maker->kind == NODE_FOR) {
        mark(proof, variable, maker->child->next->next, binding->name);
    } else if (maker->kind == NODE_AS && node_whole_as(maker)->parent->kind == NODE_WITH_ITEM) {
        mark(proof, variable, node_last_child(statement), binding->name);
    } else if (maker->kind == NODE_FUNCTION || maker->kind == NODE_CLASS || binding->kind == BINDING_IMPORT ||
               (maker->kind == NODE_ASSIGNMENT && binding->kind != BINDING_OPAQUE)) {
        do {
            mark(proof, variable, statement->parent, statement);
            statement = branching_of(statement->parent);
        } while (statement && binds_in_each_branch(proof, variable, statement));
    }
}

/* Returns false if the variable may be unbound again. */
static bool mark_bindings(struct proof *proof, const struct variable *variable)
{
    struct pair_map *facts = &proof->resolver->facts;
    const struct token *last_star = proof->resolver->after_stars;

    if (!pair_map_add(facts, &marked_key, variable))
        return !pair_map_get(facts, &unbound_key, variable);
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        if (!proof_step(proof) || binding_unbinds(binding)) {
            pair_map_add(facts, &unbound_key, variable);
            return false;
        }
        if (binding->name->scope == variable->scope && (!last_star || binding->name->first > last_star))
            mark_binding(proof, variable, binding);
    }
    return true;
}

/* Whether this statement, or part of one, runs no code of the block's, and cannot fail. proof_enter bounds
 * recursion.
 */
static bool is_inert(struct proof *proof, const struct node *node)
{
    bool outcome = true;

    if (node->kind == NODE_NAME)
        return (node->flags & NODE_IS_UNREAD) || qualified_name_is_builtin(node->first->word);
    if (node->kind == NODE_NUMBER || node->kind == NODE_SINGLETON || node->kind == NODE_STRING)
        return !node->child;
    if (node->kind == NODE_STATEMENT)
        return token_is(node->first, "pass");
    if ((node->kind < NODE_PARAMETERS || node->kind > NODE_ANNOTATION) && node->kind != NODE_DOUBLE_STAR &&
        node->kind != NODE_FUNCTION && node->kind != NODE_CLASS && node->kind != NODE_BLOCK &&
        node->kind != NODE_EXPRESSION_STATEMENT && node->kind != NODE_ASSIGNMENT)
        return false;
    if (!proof_enter(proof))
        return false;
    FOR_CHILDREN (child, node)
        outcome = outcome && proof_step(proof) &&
                  ((node->kind == NODE_FUNCTION && !child->next) || is_inert(proof, child));
    return proof_leave(proof, outcome);
}

static bool is_function_body(const struct node *node)
{
    return node->kind == NODE_BLOCK && node->parent->kind == NODE_FUNCTION;
}

static bool is_called_only_after(struct proof *proof, const struct node *definition,
                                 const struct node *binder);

static bool runs_only_after(struct proof *proof, const struct node *read, const struct node *binder)
{
    bool is_in_body = false;

    for (; read->parent != binder->parent; read = read->parent) {
        if (!read->parent || !proof_step(proof))
            return false;
        is_in_body = is_in_body || is_function_body(read);
    }
    return read->first > binder->first || (is_in_body && is_called_only_after(proof, read, binder));
}

/* The definition comes no later than the binder, in the same block. */
static bool is_called_only_after(struct proof *proof, const struct node *definition,
                                 const struct node *binder)
{
    bool outcome = true;

    if (definition == binder)
        return binder->kind == NODE_FUNCTION;
    if (!proof_visit(proof, binder, definition))
        return true;
    if (definition->kind != NODE_FUNCTION && definition->kind != NODE_CLASS)
        return false;
    /* unittest.main() would find it without its name, and a later block could call it if this one failed. */
    for (const struct node *next = definition; next != binder->next; next = next->next)
        if (!proof_step(proof) || !is_inert(proof, next))
            return false;

    const struct variable *variable = proof_variable(proof, definition->child);
    if (!proof_sees_reads(proof, variable) || !proof_enter(proof))
        return false;
    FOR_MENTIONS(read, proof_reads(proof, variable))
    outcome = outcome && proof_step(proof) && runs_only_after(proof, read->node, binder);
    return proof_leave(proof, outcome);
}

bool sure_bindings_reach(struct proof *proof, const struct node *read)
{
    const struct variable *variable = proof_variable(proof, read);
    const struct node *outermost = NULL;

    if (!mark_bindings(proof, variable))
        return false;
    for (const struct node *node = read; node->parent; node = node->parent) {
        const struct node *binder = holds_statements(node->parent)
                                        ? pair_map_get(&proof->resolver->facts, variable, node->parent)
                                        : NULL;

        if (!proof_step(proof))
            return false;
        if (binder && binder->first < node->first)
            return true;
        outermost = binder ? binder : outermost;
    }
    return outermost && holds_statements(outermost->parent) && runs_only_after(proof, read, outermost);
}
