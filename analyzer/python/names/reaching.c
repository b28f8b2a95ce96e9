/*
 * No graph of the control flow is built. The bindings before the read are taken from the latest back, until
 * every way to the read is known to pass one of them. Those that a loop or a function brings round are added.
 */
#include "analyzer/python/names/reaching.h"

#include <stdlib.h>

#include "analyzer/python/names/qualified_name.h"

enum {
    MAX_BINDINGS = 32
};

/* A variable's bindings. */
struct ordered {
    struct bindings own;     /* in the order in which they take effect */
    struct bindings foreign; /* made by functions, through global or nonlocal, and by comprehensions */
    struct bindings plain;   /* all but imports and definitions */
};

struct walk {
    struct unit *unit;
    const struct node *read;
    struct reaching *found;
    struct LIST_OF(const struct node *) bound_blocks; /* each binds the variable on every way through it */
    const struct variable *variable;
    bool may_inherit; /* it may have a value before any of its bindings */
    /* What lies between these may run after the last of the bindings, and before the read. */
    const struct token *since;
    const struct token *until;
};

struct star_imports LIST_OF(const struct node *);

static const char ordered_key;
static const char reaching_key;
static const char stars_key;

static bool is_definition(const struct binding *binding)
{
    return binding->name->parent->kind == NODE_FUNCTION || binding->name->parent->kind == NODE_CLASS;
}

/* The token after which the binding holds. In `a, b = b, a` neither does until the end. */
static const struct token *effect_of(const struct binding *binding)
{
    const struct node *owner = binding->name->parent;

    while (owner->flags & NODE_IS_TARGET)
        owner = owner->parent;
    if (owner->kind == NODE_ASSIGNMENT || is_definition(binding))
        return owner->last;
    return binding->value && binding->value->last > binding->name->last ? binding->value->last
                                                                        : binding->name->last;
}

static int compare_effects(const void *first, const void *second)
{
    const struct token *a = effect_of(*(const struct binding *const *)first);
    const struct token *b = effect_of(*(const struct binding *const *)second);

    return (a > b) - (a < b);
}

static const struct ordered *order_bindings(struct unit *unit, const struct variable *variable)
{
    void **slot = pair_map_slot(&unit->pairs, &ordered_key, variable);

    if (*slot)
        return *slot;
    struct ordered *ordered = *slot = ARENA_NEW(unit->arena, struct ordered);
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        bool is_in_comprehension = binding->name->parent->kind == NODE_WALRUS &&
                                   binding->name->parent->scope->kind == SCOPE_COMPREHENSION;

        if (binding->kind != BINDING_IMPORT && !is_definition(binding))
            *ARENA_APPEND(unit->arena, &ordered->plain) = binding;
        if (binding->name->scope == variable->scope && !is_in_comprehension)
            *ARENA_APPEND(unit->arena, &ordered->own) = binding;
        else
            *ARENA_APPEND(unit->arena, &ordered->foreign) = binding;
    }
    if (ordered->own.count > 1)
        qsort(ordered->own.items, ordered->own.count, sizeof(const struct binding *), compare_effects);
    return ordered;
}

/* False when there is no room for it. */
static bool add(struct walk *walk, const struct binding *binding)
{
    if (walk->found->bindings.count == MAX_BINDINGS) {
        walk->found->is_cut_short = true;
        return false;
    }
    *ARENA_APPEND(walk->unit->arena, &walk->found->bindings) = binding;
    return true;
}

/* The statement or the clause that the node is a part of. */
static const struct node *statement_of(struct walk *walk, const struct node *node)
{
    for (; node->kind < NODE_STATEMENT && node->parent; node = node->parent)
        unit_spend(walk->unit, 1);
    return node;
}

static bool is_bound_or_left(struct walk *walk, const struct node *block)
{
    const struct node *last = block;

    FOR_EACH (bound, walk->bound_blocks)
        if (*bound == block)
            return true;
    FOR_CHILDREN (statement, block) {
        unit_spend(walk->unit, 1);
        last = statement;
    }
    return last->kind == NODE_RETURN || last->kind == NODE_RAISE;
}

/* The `if` or the `try` that a block is a branch of; or the block's parent. */
static const struct node *owner_of(const struct node *block)
{
    const struct node *parent = block->parent;
    const struct node *outer = parent->parent;

    return outer->kind == NODE_IF || outer->kind == NODE_TRY ? outer : parent;
}

/* A `finally` that binds does so for the whole statement; a `try` leaves its body or goes on into `else`. */
static bool binds_on_every_branch(struct walk *walk, const struct node *compound)
{
    const struct node *body = node_child_of_kind(compound, NODE_BLOCK);
    bool is_try = compound->kind == NODE_TRY;
    bool has_body = is_bound_or_left(walk, body);
    bool has_others = true;
    bool has_else = false;

    for (const struct node *clause = body->next; clause && unit_spend(walk->unit, 1); clause = clause->next) {
        bool binds = is_bound_or_left(walk, node_last_child(clause));

        if (token_is(clause->first, "finally") && binds)
            return true;
        if (is_try && clause->kind == NODE_ELSE)
            has_body = has_body || binds;
        else if (!token_is(clause->first, "finally"))
            has_others = has_others && binds;
        has_else = clause->kind == NODE_ELSE;
    }
    return has_body && has_others && (is_try || has_else);
}

/* The block or the module that the binding holds in from there on. NULL if it may not be made at all. */
static const struct node *first_bound_block(struct walk *walk, const struct binding *binding)
{
    const struct node *statement = statement_of(walk, binding->name);

    if (binding->name->parent->kind == NODE_WALRUS || (binding->name->flags & NODE_IN_PATTERN) ||
        (binding->name->parent->kind == NODE_ASSIGNMENT && !binding->value))
        return NULL;
    if (statement->kind == NODE_FOR || statement->kind == NODE_EXCEPT) {
        const struct node *body = node_child_of_kind(statement, NODE_BLOCK);

        return node_contains(body, walk->read) ? body : NULL;
    }
    return statement->parent->kind == NODE_STATEMENT ? statement->parent->parent : statement->parent;
}

/* The block around the read in which, with this binding, every way is bound; or NULL. */
static const struct node *complete_with(struct walk *walk, const struct binding *binding, bool is_earliest,
                                        bool is_only)
{
    const struct node *block = first_bound_block(walk, binding);

    while (block && !node_contains(block, walk->read)) {
        const struct node *owner = owner_of(block);
        /* A context manager may swallow an exception, and leave an earlier value in place. */
        bool is_with = owner->kind == NODE_STATEMENT && is_earliest && !walk->may_inherit &&
                       !qualified_name_is_builtin(walk->variable->name) &&
                       (is_only || !(owner->flags & NODE_IN_LOOP));

        *ARENA_APPEND(walk->unit->arena, &walk->bound_blocks) = block;
        if (node_contains(owner, walk->read) ||
            !(is_with ||
              ((owner->kind == NODE_IF || owner->kind == NODE_TRY) && binds_on_every_branch(walk, owner))))
            return NULL;
        block = owner->parent;
    }
    return block;
}

static bool is_in_other_branch(struct walk *walk, const struct binding *binding)
{
    const struct node *node = binding->name;

    for (; node->parent && !node_contains(node->parent, walk->read); node = node->parent)
        unit_spend(walk->unit, 1);
    return node->parent && node->parent->kind == NODE_IF && !(node->flags & NODE_IN_LOOP) &&
           (node->kind == NODE_BLOCK ||
            (node->kind == NODE_IF && node_contains(node_last_child(node), binding->name)));
}

/* The last token from which control can come back to the read without leaving `limit`, which may be NULL. */
static const struct token *end_of_repeat(struct walk *walk, const struct node *limit, bool *is_loop)
{
    const struct node *statement = statement_of(walk, walk->read);
    const struct token *end = statement->last;

    for (; statement && statement != limit; statement = statement->parent) {
        if (statement->kind == NODE_BLOCK && statement->parent->kind == NODE_FUNCTION)
            break;
        if (statement->kind == NODE_FOR || statement->kind == NODE_WHILE) {
            end = statement->last;
            *is_loop = true;
        }
    }
    return end;
}

static size_t count_before(const struct ordered *ordered, const struct token *token)
{
    size_t low = 0;

    for (size_t high = ordered->own.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (effect_of(ordered->own.items[middle]) < token)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void walk_in_order(struct walk *walk, const struct ordered *ordered, bool is_in_target)
{
    size_t before = count_before(ordered, walk->read->first);
    const struct node *complete_in = NULL;
    const struct node *stop = NULL;
    bool is_loop = false;

    for (size_t i = before; i-- > 0 && unit_spend(walk->unit, 1);) {
        const struct binding *binding = ordered->own.items[i];

        /* One statement may bind a name several times, in another order than the text's. */
        if (complete_in && statement_of(walk, binding->name) != stop)
            break;
        if (is_in_other_branch(walk, binding))
            continue;
        if (!add(walk, binding))
            return;
        if (!complete_in && (complete_in = complete_with(walk, binding, i == 0, ordered->own.count == 1))) {
            stop = statement_of(walk, binding->name);
            walk->since = binding->name->first;
        }
    }
    walk->found->is_complete = complete_in;

    walk->until = end_of_repeat(walk, complete_in, &is_loop);
    for (size_t i = before; i < ordered->own.count && effect_of(ordered->own.items[i]) <= walk->until; i++) {
        const struct binding *binding = ordered->own.items[i];

        /* In `a if (x := b) else c` and `x = a[x] = b` the text's order is not that of the run. */
        if (!unit_spend(walk->unit, 1) ||
            ((is_loop || is_in_target || binding->name->parent->kind == NODE_WALRUS) && !add(walk, binding)))
            return;
    }
}

/* Whether the read runs at its place among the statements of the variable's scope. */
static bool runs_in_place(const struct node *read, const struct scope *home)
{
    const struct scope *scope = read->scope;

    while (scope != home && scope->kind == SCOPE_COMPREHENSION && scope->is_deferred == home->is_deferred &&
           home->kind == SCOPE_MODULE)
        scope = scope->parent;
    return scope == home && home->kind != SCOPE_COMPREHENSION;
}

/* Where the read is in its statement. */
struct place {
    bool is_in_target;
    bool is_in_type; /* an annotation or an alias, which may be worked out at any later time */
};

static struct place find_place(struct walk *walk)
{
    struct place place = {0};

    for (const struct node *node = walk->read; node->kind < NODE_BLOCK && unit_spend(walk->unit, 1);) {
        node = node->parent;
        place.is_in_target = place.is_in_target || (node->flags & NODE_IS_TARGET);
        place.is_in_type = place.is_in_type || node->kind == NODE_ANNOTATION || node->kind == NODE_TYPE_ALIAS;
    }
    return place;
}

/* The read may run at any time after its own place in the text. */
static void walk_in_any_order(struct walk *walk, const struct ordered *ordered)
{
    const struct binding *first = ordered->own.count > 0 ? ordered->own.items[0] : NULL;
    const struct node *block = first ? first_bound_block(walk, first) : NULL;

    for (size_t i = 0; i < ordered->own.count && add(walk, ordered->own.items[i]);)
        i++;
    if (block && block->kind == NODE_MODULE && effect_of(first) < walk->read->first)
        walk->since = first->name->first;
}

static void add_stars(struct walk *walk)
{
    struct unit *unit = walk->unit;
    void **slot = pair_map_slot(&unit->pairs, &stars_key, NULL);
    struct star_imports *all = *slot;

    if (!all) {
        all = *slot = ARENA_NEW(unit->arena, struct star_imports);
        for (const struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
            if (node->kind == NODE_WILDCARD)
                *ARENA_APPEND(unit->arena, all) = node->parent;
    }
    unit_spend(unit, all->count);
    FOR_EACH (star, *all) {
        if ((*star)->first < walk->since || (*star)->first > walk->until)
            continue;
        if (walk->found->stars.count++ == 0)
            walk->found->stars.items = star;
    }
}

/* Whether something that is not one of its bindings may change the variable. */
static bool is_open(const struct reaching_context *context, const struct variable *variable)
{
    if (variable->scope->kind != SCOPE_MODULE)
        return variable->scope->kind == SCOPE_CLASS && context->opens_globals;
    return context->opens_globals || context->earlier_opens_globals ||
           (context->earlier_binds_globals && variable->remembered);
}

const struct reaching *reaching_find(const struct reaching_context *context, struct node *name)
{
    struct unit *unit = context->scopes->unit;
    void **slot = pair_map_slot(&unit->pairs, &reaching_key, name);

    if (*slot)
        return *slot;
    struct reaching *found = *slot = ARENA_NEW(unit->arena, struct reaching);
    struct lookup lookup = scopes_look_up(context->scopes, name);
    const struct variable *variable = lookup.variable;
    const struct ordered *ordered = order_bindings(unit, variable);
    bool is_global = variable->scope->kind == SCOPE_MODULE;
    bool may_inherit = lookup.fallback || variable->remembered;
    struct walk walk = {
        .unit = unit,
        .read = name,
        .found = found,
        .variable = variable,
        .may_inherit = may_inherit || (is_global && context->has_stars),
        .since = unit->tokens,
        .until = unit->tokens + unit->token_count,
    };
    struct place place = find_place(&walk);

    if (runs_in_place(name, variable->scope) && !place.is_in_type) {
        walk_in_order(&walk, ordered, place.is_in_target);
    } else {
        walk_in_any_order(&walk, ordered);
        found->is_complete = variable->bindings && !lookup.fallback && !(is_global && context->in_session);
    }
    for (size_t i = 0; i < ordered->foreign.count && add(&walk, ordered->foreign.items[i]);)
        i++;
    if (is_global && context->has_stars && found->bindings.count > 0)
        add_stars(&walk);
    found->is_complete =
        found->is_complete && !found->is_cut_short && found->stars.count == 0 && !is_open(context, variable);
    found->is_inherited = !found->is_complete && may_inherit;
    return found;
}

struct bindings reaching_find_all(const struct reaching_context *context, struct node *name)
{
    const struct reaching *reaching = reaching_find(context, name);

    if (!reaching->is_cut_short)
        return reaching->bindings;
    return order_bindings(context->scopes->unit, scopes_look_up(context->scopes, name).variable)->plain;
}
