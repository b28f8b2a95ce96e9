#include "analyzer/python/names/flow.h"

#include <stdio.h>

enum {
    /* Past this a variable keeps only the names that a rule could come to match. That ends `x = x.next`. */
    MANY_MEMBERS = 8,
    MAX_MEMBERS = 512,
    /* Members and edges together. */
    MAX_SIZE = 2500000
};

struct edge {
    struct cell *to;
    const char *attribute;
    struct edge *next;
};

static bool may_grow(struct flow *flow, const struct cell *cell)
{
    if (++flow->size > MAX_SIZE || cell->count == MAX_MEMBERS)
        unit_set_fault(flow->scopes.unit, FAULT_LIMIT, cell->node ? cell->node->first->start : 0,
                       "the names in this code stand for too many different things to follow");
    return unit_step(flow->scopes.unit);
}

struct cell *flow_extra_cell(struct flow *flow, struct node *near)
{
    struct cell *cell = POOL_NEW(flow->meanings.pool, struct cell);

    cell->node = near;
    cell->next = flow->cells;
    return flow->cells = cell;
}

struct cell *flow_cell(struct flow *flow, struct node *node)
{
    if (!node->cell)
        node->cell = flow_extra_cell(flow, node);
    return node->cell;
}

static bool has_member(const struct cell *cell, const struct meaning *meaning)
{
    FOR_MEMBERS (member, cell)
        if (member->meaning == meaning)
            return true;
    return false;
}

static bool is_worth_keeping(struct flow *flow, const struct meaning *meaning)
{
    return globs_lead_from(flow->meanings.watched, meaning->name) ||
           (meaning_is_namespace(meaning) && globs_lead_from(flow->meanings.watched, meaning->owner->name));
}

void flow_give(struct flow *flow, struct cell *cell, const struct meaning *meaning)
{
    if (!meaning || has_member(cell, meaning))
        return;
    if (meaning->alias)
        flow_give(flow, cell, meaning->alias);
    if (!cell->node && cell != &flow->stars && cell->count >= MANY_MEMBERS &&
        !is_worth_keeping(flow, meaning)) {
        meaning = meaning_named(&flow->meanings, bytes_of(MEANING_UNKNOWN), meaning->certainty);
        if (has_member(cell, meaning))
            return;
    }
    if (!may_grow(flow, cell))
        return;
    struct member *member = POOL_NEW(flow->meanings.pool, struct member);
    *member = (struct member){meaning, cell, cell->members, flow->waiting};
    cell->members = flow->waiting = member;
    cell->count++;
}

void flow_give_described(struct flow *flow, struct cell *cell, const json_t *described)
{
    const char *name;
    json_t *level;

    json_object_foreach ((json_t *)described, name, level) {
        enum certainty certainty = (enum certainty)json_integer_value(level);
        const char *leaf = word_leaf(name);

        if (leaf == name || !word_is(leaf, "__dict__")) {
            flow_give(flow, cell, meaning_named(&flow->meanings, bytes_of(name), certainty));
            continue;
        }
        const struct meaning *owner =
            meaning_named(&flow->meanings, (struct bytes){name, (size_t)(leaf - name) - 1}, certainty);
        leaf = pool_intern(flow->meanings.pool, bytes_of(leaf));
        flow_give(flow, cell, meaning_attribute(&flow->meanings, owner, leaf).member);
    }
}

json_t *flow_describe(const struct cell *cell)
{
    json_t *described = json_object();

    FOR_MEMBERS (member, cell)
        if (json_get_integer(described, member->meaning->name) <= member->meaning->certainty)
            json_object_set_new(described, member->meaning->name, json_integer(member->meaning->certainty));
    return described;
}

/* No assignment hides a builtin or a star import from a global, since the assignment may not have run. */
static void seed_global(struct flow *flow, struct variable *variable)
{
    const struct meaning *builtin = meaning_builtin(&flow->meanings, variable->name);

    variable->remembered = json_object_get(flow->remembered, variable->name);
    variable->is_assigned = variable->is_assigned || json_get_bool(variable->remembered, "assigned");
    flow_give(flow, variable->cell, builtin);
    flow_give_described(flow, variable->cell, json_object_get(variable->remembered, "names"));
    FOR_MEMBERS (star, &flow->stars) {
        const struct meaning *module = star->meaning;

        if (builtin || variable->bindings || variable->is_assigned)
            module = meaning_named(&flow->meanings, bytes_of(module->name), CERTAINTY_GUESS);
        if (!word_is(module->name, MEANING_MAIN))
            flow_give_attribute(flow, variable->cell, module, variable->name);
    }
}

struct cell *flow_variable_cell(struct flow *flow, struct variable *variable)
{
    if (variable->cell)
        return variable->cell;
    variable->cell = POOL_NEW(flow->meanings.pool, struct cell);
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next)
        variable->is_assigned = variable->is_assigned || binding->kind != BINDING_IMPORT;
    if (variable->scope->kind == SCOPE_MODULE)
        seed_global(flow, variable);
    return variable->cell;
}

/* __main__ also stands for the result of locals(), so the variables in sight count as well as the globals. */
static void give_variable(struct flow *flow, struct cell *to, const char *name)
{
    flow_connect(flow, flow_variable_cell(flow, scopes_global(&flow->scopes, name)), to, NULL);
    flow_connect(flow, flow_variable_cell(flow, scopes_find(&flow->scopes, to->node->scope, name)), to, NULL);
}

void flow_give_attribute(struct flow *flow, struct cell *to, const struct meaning *owner,
                         const char *attribute)
{
    struct attribute_meanings found = meaning_attribute(&flow->meanings, owner, attribute);

    flow_give(flow, to, found.member);
    flow_give(flow, to, found.module);
    if (found.module && found.module->certainty == CERTAINTY_SURE)
        to->reexported = found.module;
    if (to->node && word_is(owner->name, MEANING_MAIN))
        give_variable(flow, to, attribute);
    if (json_object_size(flow->exports) > 0) {
        char key[2 * MEANING_MAX_LENGTH];

        snprintf(key, sizeof(key), "%s.%s", word_leaf(owner->name), attribute);
        flow_give_described(flow, to, json_object_get(flow->exports, key));
    }
}

static void follow(struct flow *flow, const struct edge *edge, const struct meaning *meaning)
{
    if (edge->attribute)
        flow_give_attribute(flow, edge->to, meaning, edge->attribute);
    else
        flow_give(flow, edge->to, meaning);
}

void flow_connect(struct flow *flow, struct cell *from, struct cell *to, const char *attribute)
{
    if (!may_grow(flow, to))
        return;
    struct edge *edge = POOL_NEW(flow->meanings.pool, struct edge);
    *edge = (struct edge){to, attribute, from->edges};
    from->edges = edge;
    FOR_MEMBERS (member, from)
        follow(flow, edge, member->meaning);
}

const struct member *flow_advance(struct flow *flow)
{
    const struct member *member = flow->waiting;

    if (!member || flow->scopes.unit->fault)
        return NULL;
    flow->waiting = member->next_waiting;
    for (const struct edge *edge = member->cell->edges; edge && unit_step(flow->scopes.unit);
         edge = edge->next)
        follow(flow, edge, member->meaning);
    return member;
}
