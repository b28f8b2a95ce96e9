#include "analyzer/python/names/constants.h"

#include <stdlib.h>

#include "analyzer/python/names/operations.h"
#include "common/json.h"

enum {
    MAX_CONSTANTS = 64,
    /* Room kept for __dunder__ strings, so that padding a list with other strings does not hide one. */
    MAX_DUNDERS = 64,
    MAX_DEPTH = 200,
    MAX_SPENT_BYTES = 32 * 1024 * 1024,
    /* What each expression still gets once that is spent, so that costly code cannot blind the rest. */
    RESERVE_BYTES = 2048,
    COST_OF_A_STEP = 32
};

static const struct constants unknown = {.is_open = true};

bool constant_is_whole_text(const struct constant *constant)
{
    return constant->kind == CONSTANT_TEXT &&
           !memchr(constant->text.data, *CONSTANT_GAP, constant->text.length);
}

bool constants_are_known(struct constants constants)
{
    for (const struct constant *constant = constants.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT && !constant_is_whole_text(constant))
            return false;
    return !constants.is_open && constants.first;
}

bool constants_are_spent(const struct folder *folder)
{
    return folder->spent_bytes > MAX_SPENT_BYTES;
}

/* Sets share their tails, so they only ever grow at the front. */
void constants_add(struct folder *folder, struct constants *set, enum constant_kind kind, struct bytes text)
{
    struct pool *pool = folder->scopes->unit->pool;

    folder->spent_bytes += text.length + COST_OF_A_STEP;
    for (const struct constant *constant = set->first; constant; constant = constant->next)
        if (constant->kind == kind && bytes_equal(constant->text, text))
            return;
    if (set->count >= MAX_CONSTANTS + (word_is_dunder(text) ? MAX_DUNDERS : 0) ||
        constants_are_spent(folder)) {
        set->is_open = true;
        return;
    }
    struct constant *added = POOL_NEW(pool, struct constant);
    *added = (struct constant){kind, pool_copy(pool, text), set->first};
    set->first = added;
    set->count++;
}

void constants_merge(struct folder *folder, struct constants *set, struct constants more)
{
    set->is_open = set->is_open || more.is_open;
    if (!set->first) {
        set->first = more.first;
        set->count = more.count;
        return;
    }
    for (const struct constant *constant = more.first; constant; constant = constant->next)
        constants_add(folder, set, constant->kind, constant->text);
}

static struct constants fold(struct folder *folder, struct node *node, bool elements);

static bool is_self_update(const struct binding *binding)
{
    return binding->value && (binding->value->kind == NODE_AUGMENTED || binding->value->kind == NODE_BINARY);
}

static void fold_binding(struct folder *folder, struct constants *set, const struct binding *binding,
                         bool elements)
{
    struct constants found =
        binding->value ? fold(folder, binding->value, elements || binding->kind == BINDING_ELEMENT) : unknown;

    constants_merge(folder, set, found);
}

/*
 * A variable that is read while it is being folded gives what has been found so far. Updates go last and in
 * source order, so `s = "sys"; s += "tem"` folds.
 */
struct constants constants_of_variable(struct folder *folder, struct variable *variable, bool elements)
{
    struct pool *pool = folder->scopes->unit->pool;
    const struct binding *updates[MAX_CONSTANTS];
    struct constants set = {.is_open = !variable->bindings || variable->remembered};
    size_t update_count = 0;
    size_t index;
    const json_t *text;

    if (variable->constants[elements])
        return *variable->constants[elements];
    struct constants *so_far = variable->constants[elements] = POOL_NEW(pool, struct constants);
    json_array_foreach (json_object_get(variable->remembered, elements ? "elements" : "texts"), index, text)
        constants_add(folder, &set, CONSTANT_TEXT,
                      json_is_string(text) ? (struct bytes){json_string_value(text), json_string_length(text)}
                                           : bytes_of(CONSTANT_GAP));
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        *so_far = (struct constants){set.first, set.count, true};
        if (is_self_update(binding) && update_count < COUNT_OF(updates))
            updates[update_count++] = binding;
        else
            fold_binding(folder, &set, binding, elements);
    }
    while (update_count > 0) {
        *so_far = (struct constants){set.first, set.count, true};
        fold_binding(folder, &set, updates[--update_count], elements);
    }
    return *so_far = set;
}

static struct constants fold_name(struct folder *folder, struct node *name, bool elements)
{
    struct lookup lookup = scopes_look_up(folder->scopes, name);
    struct constants set = constants_of_variable(folder, lookup.variable, elements);

    if (lookup.fallback)
        constants_merge(folder, &set, constants_of_variable(folder, lookup.fallback, elements));
    /* Whoever asked will read them all. */
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        folder->spent_bytes += constant->text.length + 1;
    if (constants_are_spent(folder))
        return unknown;
    /* A list can be changed without any assignment to its name. */
    set.is_open = set.is_open || elements;
    return set;
}

/* Elements at any depth, and a dictionary's keys and values alike. */
static struct constants fold_display(struct folder *folder, struct node *display)
{
    struct constants set = {0};

    FOR_CHILDREN (element, display) {
        if (constants_are_spent(folder))
            return (struct constants){set.first, set.count, true};
        bool is_nested = node_is_starred(element) || element->kind == NODE_PAIR ||
                         (element->kind >= NODE_TUPLE && element->kind <= NODE_DICTIONARY);

        constants_merge(folder, &set, fold(folder, element, is_nested));
    }
    return set;
}

static struct constants fold_either(struct folder *folder, struct node *one, struct node *other,
                                    bool elements)
{
    struct constants set = fold(folder, one, elements);

    constants_merge(folder, &set, fold(folder, other, elements));
    return set;
}

static struct constants fold_by_kind(struct folder *folder, struct node *node, bool elements)
{
    switch (node->kind) {
    case NODE_NAME:
        return fold_name(folder, node, elements);
    case NODE_PARENTHESES:
    case NODE_WALRUS:
    case NODE_ASSIGNMENT:
        return fold(folder, node_last_child(node), elements);
    case NODE_CONDITIONAL:
    case NODE_BOOLEAN:
        return fold_either(folder, node->child, node_last_child(node), elements);
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_SET:
    case NODE_DICTIONARY:
    case NODE_PAIR:
        return elements ? fold_display(folder, node) : unknown;
    default:
        return elements ? operations_fold_elements(folder, node) : operations_fold(folder, node);
    }
}

static struct constants fold(struct folder *folder, struct node *node, bool elements)
{
    if (folder->depth == 0) {
        bool is_plain = node->kind == NODE_STRING && !node->child;
        size_t reserve = RESERVE_BYTES + (is_plain ? node->last->end - node->first->start : 0);

        if (folder->spent_bytes + reserve > MAX_SPENT_BYTES)
            folder->spent_bytes = MAX_SPENT_BYTES - reserve;
    }
    folder->spent_bytes += COST_OF_A_STEP;
    if (folder->depth == MAX_DEPTH || constants_are_spent(folder))
        return unknown;
    folder->depth++;
    struct constants set = fold_by_kind(folder, node, elements);
    folder->depth--;
    return set;
}

struct constants constants_of(struct folder *folder, struct node *node)
{
    return fold(folder, node, false);
}

struct constants constants_of_elements(struct folder *folder, struct node *node)
{
    return fold(folder, node, true);
}
