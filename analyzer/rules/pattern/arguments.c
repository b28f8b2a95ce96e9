#include "analyzer/rules/pattern/arguments.h"

#include "analyzer/rules/pattern/lists.h"

/* What holds the items of a display that is unpacked, or NULL. */
static struct node *find_items(struct node *value, bool is_mapping)
{
    value = node_unwrap(value);
    if (!is_mapping)
        return node_is_sequence(value) ? value : NULL;
    if (value->kind == NODE_CALL && node_may_be(value->child, "builtins.dict"))
        return value->child->next;
    return value->kind == NODE_DICTIONARY ? value : NULL;
}

static bool add_items(struct attempt *attempt, struct nodes *items, struct node *value, bool is_mapping)
{
    const struct node *display = find_items(value, is_mapping);

    for (struct node *item = display ? display->child : NULL; item && attempt_step(attempt);
         item = item->next)
        if (!is_mapping || item->kind == NODE_PAIR || item->kind == NODE_KEYWORD)
            *SEARCH_APPEND(attempt->search, items) = item;
    return display;
}

/* Adds what *value or **value may bring, from a display in its place or in a variable. */
static bool add_unpacked(struct attempt *attempt, struct nodes *items, struct node *value, bool is_mapping)
{
    bool is_seen = false;

    if (node_unwrap(value)->kind != NODE_NAME)
        return add_items(attempt, items, value, is_mapping);
    const struct reaching *reaching = reaching_find(&attempt->search->order, node_unwrap(value));
    FOR_EACH (binding, reaching->bindings)
        if ((*binding)->kind == BINDING_VALUE && (is_mapping || !is_seen))
            is_seen = add_items(attempt, items, (*binding)->value, is_mapping) || is_seen;
    return is_seen;
}

/* False if no argument can be seen into. */
static bool unpack(struct attempt *attempt, struct list_match *list)
{
    struct nodes written = list->items;
    bool has_more = false;

    list->items = (struct nodes){0};
    FOR_EACH (item, written) {
        bool is_mapping = (*item)->kind == NODE_DOUBLE_STAR;

        if ((is_mapping || node_is_starred(*item)) &&
            add_unpacked(attempt, &list->items, is_mapping ? (*item)->child : *item, is_mapping))
            has_more = true;
        else
            *SEARCH_APPEND(attempt->search, &list->items) = *item;
    }
    return has_more;
}

static bool has_unpacking(struct nodes items)
{
    FOR_EACH (item, items)
        if ((*item)->kind == NODE_DOUBLE_STAR || node_is_starred(*item))
            return true;
    return false;
}

const struct way *match_arguments(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                  struct node *code, const struct way *given)
{
    /* A lone generator is not in a list. */
    const struct node *first = pattern->kind == NODE_ARGUMENTS ? pattern->child : pattern;
    struct list_match list = {.match = match};

    if (!given || (first && !first->next && is_ellipsis(first)))
        return given;
    list.items = list_items(attempt, code->kind == NODE_ARGUMENTS ? code->child : code, NULL);
    struct patterns all = list_patterns(attempt, first, NULL);
    list.in_order.items = all.items;
    FOR_EACH (argument, all) {
        if ((*argument)->kind == NODE_KEYWORD)
            *SEARCH_APPEND(attempt->search, &list.anywhere) = *argument;
        else
            list.in_order.items[list.in_order.count++] = *argument;
    }

    const struct way *found = list_match(attempt, &list, given);
    /* What is unpacked may have been changed on the way, so it excuses nothing. */
    if (!found && attempt->strictness == MAY_MATCH && has_unpacking(list.items) && unpack(attempt, &list))
        return list_match(attempt, &list, given);
    return found;
}
