#include "analyzer/rules/pattern/lists.h"

enum {
    /* With more bare metavariables than this in any order, every order would fit: only the first is taken. */
    MAX_PERMUTED_METAVARIABLES = 2
};

struct nodes list_items(struct attempt *attempt, struct node *first, const struct node *end)
{
    struct nodes nodes = {0};
    size_t count = 0;

    for (const struct node *node = first; node != end; node = node->next)
        count++;
    nodes.items = search_allocate(attempt->search, count * sizeof(struct node *));
    for (struct node *node = first; node != end; node = node->next)
        nodes.items[nodes.count++] = node;
    return nodes;
}

struct patterns list_patterns(struct attempt *attempt, const struct node *first, const struct node *end)
{
    struct nodes nodes = list_items(attempt, (struct node *)first, end);

    return (struct patterns){(const struct node **)nodes.items, nodes.count};
}

void list_free_order(struct attempt *attempt, struct list_match *list)
{
    struct patterns all = list->in_order;

    list->in_order.count = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (is_variadic(all.items[i]))
            all.items[list->in_order.count++] = all.items[i];
        else
            *SEARCH_APPEND(attempt->search, &list->anywhere) = all.items[i];
    }
}

/* In each of these, `before[n]` holds the ways in which the earlier patterns have taken the first n items. */

static void take_any(struct attempt *attempt, const struct way **before, size_t count)
{
    for (size_t end = 1; end <= count; end++)
        before[end] = ways_join(attempt, before[end - 1], before[end]);
}

static void take_one(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                     struct nodes items, const struct way **before, bool is_last)
{
    for (size_t end = items.count; end > 0; end--)
        before[end] = before[end - 1] && (!is_last || end == items.count)
                          ? match(attempt, pattern, items.items[end - 1], before[end - 1])
                          : NULL;
    before[0] = NULL;
}

static void take_run(struct attempt *attempt, const struct node *metavariable, struct nodes items,
                     const struct way **before, bool is_last)
{
    size_t least = is_list_metavariable(metavariable) ? 0 : 1;
    size_t earliest = 0;
    size_t latest = items.count;

    while (earliest < latest && !before[earliest])
        earliest++;
    while (earliest < latest && !before[latest])
        latest--;
    for (size_t end = items.count + 1; end-- > 0;) {
        const struct way *found = NULL;

        for (size_t start = earliest; (!is_last || end == items.count) && start <= latest &&
                                      start + least <= end && attempt_step(attempt);
             start++) {
            struct node *first = start < end ? items.items[start] : NULL;
            struct node *last = start < end ? items.items[end - 1] : NULL;

            if (first && first == last)
                first = last = node_unwrap(first);
            found = ways_join(attempt, found,
                              ways_capture_nodes(attempt, metavariable, first, last, before[start]));
        }
        before[end] = found;
    }
}

static const struct way *match_in_order(struct attempt *attempt, const struct list_match *list,
                                        struct nodes items, const struct way *given)
{
    const struct way **before = search_allocate(attempt->search, (items.count + 1) * sizeof(struct way *));

    before[0] = given;
    for (size_t i = 0; i < list->in_order.count && unit_spend(attempt->search->unit, 1 + items.count / 2);
         i++) {
        const struct node *pattern = list->in_order.items[i];
        bool is_last = i + 1 == list->in_order.count;

        if (is_ellipsis(pattern))
            take_any(attempt, before, items.count);
        else if (is_list_metavariable(pattern) || (list->has_runs && is_metavariable(pattern)))
            take_run(attempt, pattern, items, before, is_last);
        else
            take_one(attempt, list->match, pattern, items, before, is_last);
    }
    return before[items.count];
}

static bool are_only_ellipses(struct patterns patterns)
{
    FOR_EACH (pattern, patterns)
        if (!is_ellipsis(*pattern))
            return false;
    return patterns.count > 0;
}

static const struct way *match_rest(struct attempt *attempt, const struct list_match *list,
                                    const struct way *given)
{
    struct nodes rest = list->items;

    if (list->allows_more || are_only_ellipses(list->in_order))
        return given;
    if (list->anywhere.count > 0) {
        rest = (struct nodes){search_allocate(attempt->search, rest.count * sizeof(struct node *)), 0};
        FOR_EACH (item, list->items)
            if (*item)
                rest.items[rest.count++] = *item;
    }
    return match_in_order(attempt, list, rest, given);
}

/* An item is NULL while it is taken. Recursion is bounded by the pattern's size. */
static const struct way *match_anywhere(struct attempt *attempt, const struct list_match *list, size_t index,
                                        bool takes_first, const struct way *given)
{
    const struct way *found = NULL;

    if (!given || index == list->anywhere.count)
        return given ? match_rest(attempt, list, given) : NULL;
    for (size_t i = 0; i < list->items.count && found != given && attempt_step(attempt); i++) {
        struct node *item = list->items.items[i];
        const struct way *fitted =
            item ? list->match(attempt, list->anywhere.items[index], item, given) : NULL;

        list->items.items[i] = NULL;
        found = ways_join(attempt, found, match_anywhere(attempt, list, index + 1, takes_first, fitted));
        list->items.items[i] = item;
        if (found && takes_first)
            break;
    }
    return found;
}

const struct way *list_match(struct attempt *attempt, const struct list_match *list, const struct way *given)
{
    size_t metavariables = 0;

    if (list->anywhere.count > list->items.count ||
        (!list->allows_more && list->in_order.count == 0 && list->anywhere.count != list->items.count))
        return NULL;
    FOR_EACH (pattern, list->anywhere)
        metavariables += is_metavariable(*pattern);
    return match_anywhere(attempt, list, 0, metavariables > MAX_PERMUTED_METAVARIABLES, given);
}

const struct way *list_match_children(struct attempt *attempt, node_matcher *match,
                                      const struct node *pattern, struct node *code, const struct way *given)
{
    const struct node *part = pattern->child;
    struct node *item = code->child;

    for (; given && part && item && !is_variadic(part); part = part->next, item = item->next)
        given = match(attempt, part, item, given);
    if (!given || !part || !is_variadic(part))
        return part || item ? NULL : given;
    if (!part->next && is_ellipsis(part))
        return given;
    return list_match(attempt,
                      &(struct list_match){.match = match,
                                           .in_order = list_patterns(attempt, part, NULL),
                                           .items = list_items(attempt, item, NULL)},
                      given);
}
