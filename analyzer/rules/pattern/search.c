#include "analyzer/rules/pattern/search.h"

#include <stdlib.h>

#include "analyzer/bash/outline.h"
#include "analyzer/python/names/proofs/tampering.h"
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
    case NODE_COMPARISON: /* any other operator hands it to the other operand */
        return !namespace->next && node_follows(namespace, "in");
    default:
        return parent->kind == NODE_DOUBLE_STAR || parent->kind == NODE_FOR ||
               parent->kind == NODE_FOR_CLAUSE;
    }
}

static bool may_change_globals(struct unit *unit, struct resolver *resolver)
{
    static const char *const namespaces[] = {"__globals__", "f_globals", "f_locals"};
    bool has_own_module = false;

    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        if (interner_find(&unit->strings, bytes_of(namespaces[i])))
            return true;
    for (const struct cell *cell = resolver->flow.cells; cell; cell = cell->next) {
        FOR_MEMBERS (member, cell) {
            if (string_is(member->name->text, NAME_MAIN ".__dict__") && cell->node->cell == cell &&
                !is_only_read(cell->node))
                return true;
            has_own_module = has_own_module || string_is(member->name->text, NAME_MAIN);
        }
    }
    if (has_own_module)
        tampering_find(resolver);
    return has_own_module && (resolver->tampering & TAMPERING_WRITES_GLOBALS);
}

void search_open(struct search *search, struct unit *unit, struct resolver *resolver,
                 const struct vocabulary *vocabulary)
{
    unsigned earlier = unit->file ? 0 : resolver->earlier_tampering;

    *search = (struct search){
        .unit = unit,
        .resolver = resolver,
        .has_word = vocabulary_find_words(vocabulary, unit),
        .order = {.scopes = &resolver->flow.scopes,
                  .in_session = resolver->in_session,
                  .opens_globals = may_change_globals(unit, resolver),
                  .has_stars = resolver->after_stars,
                  /* A star import only writes, and only while it runs. */
                  .earlier_opens_globals =
                      (earlier & TAMPERING_WRITES_GLOBALS) && (earlier & TAMPERING_READS_VARIABLES),
                  .earlier_binds_globals = earlier & TAMPERING_GLOBAL_STATEMENT},
        .folding = {.scopes = &resolver->flow.scopes, .order = &search->order},
    };
}

void search_open_shell(struct search *search, struct unit *unit, const struct shell_outline *outline,
                       const struct vocabulary *vocabulary)
{
    bool *has_word = vocabulary_find_words(vocabulary, unit);

    if (outline->has_glob_name)
        memset(has_word, true, vocabulary->count);
    *search = (struct search){.unit = unit, .outline = outline, .has_word = has_word};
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

static void add_origin(struct search *search, struct nodes *origins, struct node *node)
{
    struct unit *unit = search->unit;

    if (!search->seen_in)
        search->seen_in = arena_allocate(unit->arena, unit->node_count * sizeof(*search->seen_in));
    node = node_unwrap(node);
    if (search->seen_in[node - unit->nodes] != search->origin_searches)
        *SEARCH_APPEND(search, origins) = node;
    search->seen_in[node - unit->nodes] = search->origin_searches;
}

static void add_bound_values(struct search *search, struct nodes *origins, struct node *name,
                             enum strictness strictness)
{
    struct bindings bindings = reaching_find_all(&search->order, name);

    if (strictness == MUST_MATCH &&
        (bindings.count != 1 || !reaching_find(&search->order, name)->is_complete))
        return;
    unit_spend(search->unit, bindings.count);
    FOR_EACH (binding, bindings)
        if ((*binding)->kind == BINDING_VALUE)
            add_origin(search, origins, (*binding)->value);
}

/* Adds what the node takes its value from. False if it only passes that on. */
static bool add_sources(struct search *search, struct nodes *origins, struct node *node,
                        enum strictness strictness)
{
    switch (node->kind) {
    case NODE_NAME:
        if (!(node->flags & NODE_IS_UNREAD))
            add_bound_values(search, origins, node, strictness);
        return false;
    case NODE_ASSIGNMENT:
    case NODE_WALRUS:
    case NODE_AS:
        add_origin(search, origins, node->kind == NODE_AS ? node->child : node_last_child(node));
        return false;
    case NODE_CONDITIONAL:
    case NODE_BOOLEAN:
        if (strictness == MAY_MATCH) {
            add_origin(search, origins, node->child);
            add_origin(search, origins, node_last_child(node));
        }
        return true;
    default:
        return true;
    }
}

struct nodes search_origins(struct search *search, struct node *node, enum strictness strictness)
{
    struct nodes origins = {0};
    size_t kept = 0;

    search->origin_searches++;
    node = node_unwrap(node);
    if (add_sources(search, &origins, node, strictness))
        add_origin(search, &origins, node);
    for (size_t i = 0; i < origins.count && unit_spend(search->unit, 1); i++)
        if (add_sources(search, &origins, origins.items[i], strictness))
            origins.items[kept++] = origins.items[i];
    origins.count = kept;
    return origins;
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
