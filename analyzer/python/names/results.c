#include "analyzer/python/names/results.h"

#include "analyzer/python/names/arguments.h"

/* Each gives some of the elements. They are known by their last name only. */
static const char *const picking_functions[] = {"list", "tuple", "set",    "sorted",    "reversed",
                                                "iter", "next",  "filter", "enumerate", NULL};
static const char *const picking_methods[] = {"select", "get", "values", "items", "pop", NULL};

/* Recursion is bounded by the limit on brackets. */
static void give_to_target(struct flow *flow, const struct node *target, const struct qualified_name *element)
{
    if (target->kind == NODE_NAME)
        flow_give(flow, flow_variable_cell(flow, scopes_look_up(&flow->scopes, target).variable), element);
    if (!node_is_sequence(target) && target->kind != NODE_PARENTHESES)
        return;
    FOR_CHILDREN (part, target)
        if (unit_step(flow->scopes.unit))
            give_to_target(flow, part, element);
}

/* The expression that picks from the node, or the comprehension that collects it; else NULL. */
static struct node *find_holder(struct node *node)
{
    struct node *parent = node->parent;

    switch (parent->kind) {
    case NODE_SUBSCRIPT:
    case NODE_COMPREHENSION:
        return node == parent->child ? parent : NULL;
    case NODE_PAIR:
        return !node->next && parent->parent->kind == NODE_COMPREHENSION ? parent->parent : NULL;
    case NODE_ATTRIBUTE:
        return string_in(node_attribute(parent), picking_methods) ? argument_call_of(parent) : NULL;
    case NODE_ARGUMENTS:
    case NODE_CALL:
        parent = parent->kind == NODE_CALL ? parent : parent->parent;
        return parent->kind == NODE_CALL && node != parent->child &&
                       string_in(parent->child->last->word, picking_functions)
                   ? parent
                   : NULL;
    default:
        return NULL;
    }
}

void results_pass_on(struct flow *flow, struct node *node, const struct qualified_name *result)
{
    struct node *parent = node->parent;
    struct node *holder = find_holder(node);
    bool is_unpacked = parent->kind == NODE_FOR || parent->kind == NODE_FOR_CLAUSE ||
                       (parent->kind == NODE_ASSIGNMENT && node_is_sequence(parent->child));

    if (result->certainty == CERTAINTY_GUESS || (!holder && (!is_unpacked || node == parent->child)))
        return;

    const struct qualified_name *element =
        qualified_name_of(&flow->names, bytes_of(result->text), CERTAINTY_LIKELY);
    if (holder)
        flow_give(flow, flow_cell(flow, holder), element);
    else
        give_to_target(flow, parent->child, element);
}
