#include "analyzer/rules/pattern/search.h"

#include <stdlib.h>

#include "analyzer/rules/pattern/vocabulary.h"

enum {
    BYTES_PER_STEP = 16,
    MAX_SCRATCH_SIZE = 256 * 1024 * 1024,
    MAX_FOLDED_SIZE = 512 * 1024 * 1024 /* as folding.c counts, which is more than it keeps */
};

/* For globals() and the like. Code that is run as text is beyond any rule, so eval and exec add nothing. */
static bool is_only_read(const struct node *namespace)
{
    const struct node *parent = namespace->parent;

    switch (parent->kind) {
    case NODE_ATTRIBUTE:
        return string_in(node_attribute(parent), WORDS("get", "keys", "values", "items", "copy"));
    case NODE_SUBSCRIPT:
        return !(parent->flags & NODE_IS_TARGET);
    case NODE_ARGUMENTS:
        return string_in(parent->first[-1].word,
                         WORDS("print", "len", "list", "sorted", "dict", "eval", "exec")) &&
               parent->parent->child->kind == NODE_NAME && parent->parent->child->cell &&
               parent->parent->child->cell->count == 1;
    default:
        return parent->kind == NODE_DOUBLE_STAR || parent->kind == NODE_COMPARISON ||
               parent->kind == NODE_FOR || parent->kind == NODE_FOR_CLAUSE;
    }
}

static bool may_change_globals(const struct unit *unit)
{
    for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
        if (node_may_be(node, NAME_MAIN ".__dict__") && !is_only_read(node))
            return true;
    return false;
}

void search_open(struct search *search, struct unit *unit, struct resolver *resolver,
                 const struct vocabulary *vocabulary)
{
    *search = (struct search){
        .unit = unit,
        .resolver = resolver,
        .has_word = vocabulary_find_words(vocabulary, unit),
        .order = {&resolver->flow.scopes, resolver->in_session,
                  resolver->opens_globals && may_change_globals(unit)},
        .folding = {.scopes = &resolver->flow.scopes, .order = &search->order},
    };
}

void search_start_rule(struct search *search, const char *id)
{
    search_close(search);
    unit_start_rule(search->unit, id);
}

void search_close(struct search *search)
{
    arena_release(&search->scratch);
    search->scratch = (struct arena){0};
    search->scratch_size = 0;
}

void search_charge(struct search *search, size_t size)
{
    search->scratch_size += size;
    unit_spend(search->unit,
               search->scratch_size > MAX_SCRATCH_SIZE ? UNIT_ALL_STEPS : size / BYTES_PER_STEP);
}

void *search_allocate(struct search *search, size_t size)
{
    search_charge(search, size);
    return arena_allocate(&search->scratch, size);
}

static bool is_statement(const struct node *node)
{
    return node->parent && (node->parent->kind == NODE_BLOCK || node->parent->kind == NODE_MODULE);
}

static void make_room(struct nodes *nodes, struct node ***free_place)
{
    nodes->items = *free_place;
    *free_place += nodes->count;
    nodes->count = 0;
}

static void index_nodes(struct search *search)
{
    struct unit *unit = search->unit;
    struct node *end = unit->nodes + unit->node_count;

    for (const struct node *node = unit->nodes; node < end; node++) {
        search->by_kind[node->kind].count++;
        search->statements.count += is_statement(node);
    }
    struct node **free_place =
        arena_allocate(unit->arena, (unit->node_count + search->statements.count) * sizeof(struct node *));
    for (size_t kind = 0; kind < COUNT_OF(search->by_kind); kind++)
        make_room(&search->by_kind[kind], &free_place);
    make_room(&search->statements, &free_place);
    for (struct node *node = unit->nodes; node < end; node++) {
        search->by_kind[node->kind].items[search->by_kind[node->kind].count++] = node;
        if (is_statement(node))
            search->statements.items[search->statements.count++] = node;
    }
    search->is_indexed = true;
}

struct nodes search_nodes(struct search *search, enum node_kind kind)
{
    if (!search->is_indexed)
        index_nodes(search);
    return search->by_kind[kind];
}

struct nodes search_statements(struct search *search)
{
    if (!search->is_indexed)
        index_nodes(search);
    return search->statements;
}

size_t nodes_count_before(struct nodes nodes, const struct node *place)
{
    size_t low = 0;

    for (size_t high = nodes.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (nodes.items[middle] < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct node *search_end_of(const struct search *search, const struct node *node)
{
    for (; node && !node->next; node = node->parent)
        unit_spend(search->unit, 1);
    return node ? node->next : search->unit->nodes + search->unit->node_count;
}

struct constants search_constants(struct search *search, struct node *node)
{
    if (node->kind == NODE_NAME && (node->flags & NODE_IS_UNREAD))
        return (struct constants){.is_open = true};
    void **slot = pair_map_slot(&search->unit->pairs, search, node);
    if (!*slot) {
        struct constants *constants = ARENA_NEW(search->unit->arena, struct constants);

        /* The rule pays instead, so that costly code elsewhere cannot hide this node's value. */
        search->folding.spent_bytes = 0;
        *constants = constants_of(&search->folding, node);
        *slot = constants;
        search->folded_size += search->folding.spent_bytes;
        unit_spend(search->unit, search->folded_size > MAX_FOLDED_SIZE
                                     ? UNIT_ALL_STEPS
                                     : search->folding.spent_bytes / BYTES_PER_STEP);
    }
    return *(struct constants *)*slot;
}

bool node_may_be(const struct node *node, const char *name)
{
    FOR_MEMBERS (member, node->cell)
        if (string_is(member->name->text, name))
            return true;
    return false;
}

struct span match_reported_span(const struct match *match)
{
    const struct node *node = match->node;

    while (node && node->parent->kind == NODE_PARENTHESES)
        node = node->parent;
    return node == match->node ? match->span : node_span(node);
}

static int compare_matches(const void *first, const void *second)
{
    struct span a = ((const struct match *)first)->span;
    struct span b = ((const struct match *)second)->span;

    return a.start != b.start ? (a.start > b.start) - (a.start < b.start) : (a.end < b.end) - (a.end > b.end);
}

void matches_sort(struct matches matches)
{
    if (matches.count > 1)
        qsort(matches.items, matches.count, sizeof(*matches.items), compare_matches);
}
