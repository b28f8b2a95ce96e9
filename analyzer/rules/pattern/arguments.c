#include "analyzer/rules/pattern/arguments.h"

#include "analyzer/rules/pattern/lists.h"

/* What holds the items of a display that is unpacked, or NULL. */
static struct node *find_items(struct node *value, bool is_mapping)
{
    if (!is_mapping)
        return node_is_sequence(value) ? value : NULL;
    if (value->kind == NODE_CALL && node_may_be(value->child, "builtins.dict"))
        return value->child->next;
    return value->kind == NODE_DICTIONARY ? value : NULL;
}

static void add_items(struct attempt *attempt, struct nodes *items, const struct node *display,
                      bool is_mapping)
{
    for (struct node *item = display->child; item && attempt_step(attempt); item = item->next)
        if (!is_mapping || item->kind == NODE_PAIR || item->kind == NODE_KEYWORD)
            *SEARCH_APPEND(attempt->search, items) = item;
}

/*
 * Adds what **value may bring from all of its displays, or *value from the chosen one, or else from its last.
 * Returns the number of choices.
 */
static size_t add_unpacked(struct attempt *attempt, struct nodes *items, struct node *value, bool is_mapping,
                           size_t choice)
{
    struct nodes origins = search_origins(attempt->search, value, MAY_MATCH);
    const struct node *chosen = NULL;
    size_t count = 0;

    FOR_EACH (origin, origins) {
        const struct node *display = find_items(*origin, is_mapping);

        if (display && is_mapping)
            add_items(attempt, items, display, true);
        if (display && count++ <= choice)
            chosen = display;
    }
    if (chosen && !is_mapping)
        add_items(attempt, items, chosen, false);
    return is_mapping ? count > 0 : count;
}

/* False if no argument that can be seen into has that many choices. */
static bool unpack(struct attempt *attempt, struct nodes written, size_t choice, struct nodes *items)
{
    bool has_choice = false;

    *items = (struct nodes){0};
    FOR_EACH (item, written) {
        bool is_mapping = (*item)->kind == NODE_DOUBLE_STAR;
        size_t choices =
            is_mapping || node_is_starred(*item)
                ? add_unpacked(attempt, items, is_mapping ? (*item)->child : *item, is_mapping, choice)
                : 0;

        if (choices == 0)
            *SEARCH_APPEND(attempt->search, items) = *item;
        has_choice = has_choice || choice < choices;
    }
    return has_choice;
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
    if (found || attempt->strictness == MUST_MATCH || !has_unpacking(list.items))
        return found;
    struct nodes written = list.items;
    for (size_t choice = 0; !found && unpack(attempt, written, choice, &list.items); choice++)
        found = list_match(attempt, &list, given);
    return found;
}
