#include "analyzer/python/names/arguments.h"

static bool is_key(const struct unit *unit, const struct node *key, const char *keyword)
{
    return key->kind == NODE_STRING && key->last == key->first + 2 &&
           bytes_equal(token_text(unit, key->first + 1), bytes_of(keyword));
}

static void find_in_mapping(const struct unit *unit, struct node *mapping, const char *keyword,
                            struct argument *found)
{
    found->is_hidden = true;
    for (struct node *pair = mapping->kind == NODE_DICTIONARY ? mapping->child : NULL; pair;
         pair = pair->next)
        if (pair->kind == NODE_PAIR && is_key(unit, pair->child, keyword))
            found->node = pair->child->next;
}

/* Counts *position down. Recursion is bounded by the limit on brackets. */
static void find_by_position(const struct node *list, int *position, struct argument *found)
{
    for (struct node *item = list->child; item && *position >= 0 && !found->is_hidden; item = item->next) {
        struct node *inner = node_unwrap(item);

        if (item->kind == NODE_KEYWORD || item->kind == NODE_DOUBLE_STAR)
            continue;
        if (!node_is_starred(item))
            found->node = (*position)-- == 0 ? item : NULL;
        else if (node_is_sequence(inner))
            find_by_position(inner, position, found);
        else
            found->is_hidden = true;
    }
}

struct argument argument_find(const struct unit *unit, const struct node *call, int position,
                              const char *keyword)
{
    struct node *list = call->child->next;
    struct argument found = {0};

    if (list->kind != NODE_ARGUMENTS)
        return (struct argument){position == 0 ? list : NULL, false};
    find_by_position(list, &position, &found);
    for (struct node *item = list->child; item && keyword && !found.node; item = item->next) {
        if (item->kind == NODE_KEYWORD && string_is(item->child->first->word, keyword))
            found.node = item->child->next;
        else if (item->kind == NODE_DOUBLE_STAR)
            find_in_mapping(unit, node_unwrap(item->child), keyword, &found);
    }
    found.is_hidden = found.is_hidden && !found.node;
    return found;
}

struct node *argument_find_in_options(const struct unit *unit, struct node *options, const char *keyword)
{
    struct argument found = {0};

    if (options->kind == NODE_CALL && string_is(options->child->last->word, "dict"))
        return argument_find(unit, options, ARGUMENT_NO_POSITION, keyword).node;
    find_in_mapping(unit, options, keyword, &found);
    return found.node;
}

struct node *argument_call_of(struct node *callee)
{
    return callee->parent->kind == NODE_CALL && callee->parent->child == callee ? callee->parent : NULL;
}
