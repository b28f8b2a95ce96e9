#include "analyzer/rules/pattern/sequence.h"

#include <stdlib.h>

struct sequence {
    struct attempt *attempt;
    node_matcher *match;
    struct nodes statements; /* the unit's */
    const struct node *end;  /* of the block, in the unit's nodes */
};

static bool is_in_block(const struct sequence *sequence, size_t at)
{
    return at < sequence->statements.count && sequence->statements.items[at] < sequence->end;
}

static void take(const struct sequence *sequence, const struct node *pattern, struct node *statement,
                 const struct way *given, struct progresses *out)
{
    struct search *search = sequence->attempt->search;
    const struct way *ways = sequence->match(sequence->attempt, pattern, statement, given);

    if (ways)
        *SEARCH_APPEND(search, out) = (struct progress){
            nodes_count_before(sequence->statements, search_end_of(search, statement)), statement, ways};
}

/* Found once, so that each start of the pattern looks at these, and not at all that follows it. */
static struct nodes find_fitting(const struct sequence *sequence, const struct node *pattern)
{
    struct attempt *attempt = sequence->attempt;
    const struct unit *text = &attempt->pattern->unit;

    if (!attempt->fitting)
        attempt->fitting = search_allocate(attempt->search, text->node_count * sizeof(struct nodes *));
    struct nodes **fitting = &attempt->fitting[pattern - text->nodes];
    if (!*fitting) {
        *fitting = search_allocate(attempt->search, sizeof(**fitting));
        FOR_EACH (statement, sequence->statements)
            if (sequence->match(attempt, pattern, *statement, &way_start))
                *SEARCH_APPEND(attempt->search, *fitting) = *statement;
    }
    return **fitting;
}

static int compare_progress(const void *first, const void *second)
{
    size_t a = ((const struct progress *)first)->at;
    size_t b = ((const struct progress *)second)->at;

    return (a > b) - (a < b);
}

/* One sweep over the later statements, which gathers the ways as it passes where they stand. */
static struct progresses take_later(const struct sequence *sequence, const struct node *pattern,
                                    struct progresses so_far)
{
    struct attempt *attempt = sequence->attempt;
    struct progresses out = {0};
    const struct way *ways = NULL;
    size_t gathered = 0;

    qsort(so_far.items, so_far.count, sizeof(*so_far.items), compare_progress);
    if (!is_in_block(sequence, so_far.items[0].at))
        return out;
    struct nodes fitting = find_fitting(sequence, pattern);
    for (size_t i = nodes_count_before(fitting, sequence->statements.items[so_far.items[0].at]);
         i < fitting.count && fitting.items[i] < sequence->end && attempt_step(attempt); i++) {
        for (; gathered < so_far.count && is_in_block(sequence, so_far.items[gathered].at) &&
               sequence->statements.items[so_far.items[gathered].at] <= fitting.items[i];
             gathered++)
            ways = ways_join(attempt, ways, so_far.items[gathered].ways);
        take(sequence, pattern, fitting.items[i], ways, &out);
    }
    return out;
}

static struct progresses take_next(const struct sequence *sequence, const struct node *pattern,
                                   struct progresses so_far)
{
    struct progresses out = {0};

    FOR_EACH (progress, so_far)
        if (is_in_block(sequence, progress->at))
            take(sequence, pattern, sequence->statements.items[progress->at], progress->ways, &out);
    return out;
}

/* For an ellipsis at the pattern's end. The block's last statement ends where its own last one does. */
static void take_rest(const struct sequence *sequence, const struct node *ellipsis, struct progresses so_far)
{
    size_t end = nodes_count_before(sequence->statements, sequence->end);

    FOR_EACH (progress, so_far) {
        struct node *first = progress->at < end ? sequence->statements.items[progress->at] : NULL;
        struct node *last = first ? sequence->statements.items[end - 1] : NULL;

        if (is_list_metavariable(ellipsis))
            progress->ways = ways_capture_nodes(sequence->attempt, ellipsis, first, last, progress->ways);
        progress->last = last ? last : progress->last;
    }
}

struct progresses sequence_match(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                 struct node *start, bool takes_all, const struct way *given)
{
    struct search *search = attempt->search;
    struct sequence sequence = {attempt, match, search_statements(search),
                                search_end_of(search, start->parent)};
    struct progresses so_far = {0};
    const struct node *ellipsis = NULL;

    if (is_variadic(pattern)) {
        *SEARCH_APPEND(search, &so_far) =
            (struct progress){nodes_count_before(sequence.statements, start), start, given};
    } else {
        take(&sequence, pattern, start, given, &so_far);
        pattern = pattern->next;
    }
    for (; pattern && so_far.count > 0; pattern = pattern->next) {
        if (!is_variadic(pattern))
            so_far =
                ellipsis ? take_later(&sequence, pattern, so_far) : take_next(&sequence, pattern, so_far);
        ellipsis = is_variadic(pattern) ? pattern : NULL;
        takes_all = takes_all && !ellipsis;
    }
    if (ellipsis)
        take_rest(&sequence, ellipsis, so_far);
    FOR_EACH (progress, so_far)
        if (takes_all && is_in_block(&sequence, progress->at))
            progress->ways = NULL;
    return so_far;
}
