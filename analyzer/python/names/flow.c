#include "analyzer/python/names/flow.h"

#include <stdio.h>

#include "analyzer/python/names/exports.h"

enum {
    /* Past this a variable keeps only the names that a rule could come to match. That ends `x = x.next`. */
    MANY_MEMBERS = 8,
    MAX_MEMBERS = 512,
    /* Members and edges together. */
    MAX_SIZE = 2500000,
    /* Each global takes two for each star import, even where it keeps no name from that. */
    MAX_PAIRS = 2 * MAX_SIZE
};

struct edge {
    struct cell *to;
    const char *attribute;
    struct edge *next;
};

static void refuse_size(struct flow *flow, const struct cell *cell)
{
    unit_set_fault(flow->scopes.unit, FAULT_LIMIT, cell->node ? cell->node->first->start : 0,
                   "the names in this code stand for too many different things to follow");
}

static bool may_grow(struct flow *flow, const struct cell *cell)
{
    if (++flow->size > MAX_SIZE || cell->count == MAX_MEMBERS)
        refuse_size(flow, cell);
    return unit_step(flow->scopes.unit);
}

struct cell *flow_extra_cell(struct flow *flow, struct node *near)
{
    struct cell *cell = ARENA_NEW(flow->scopes.unit->arena, struct cell);

    cell->node = near;
    cell->next = flow->cells;
    return flow->cells = cell;
}

struct cell *flow_cell(struct flow *flow, struct node *node)
{
    if (node && !node->cell)
        node->cell = flow_extra_cell(flow, node);
    return node ? node->cell : NULL;
}

static bool has_member(const struct cell *cell, const struct qualified_name *name)
{
    FOR_MEMBERS (member, cell)
        if (member->name == name)
            return true;
    return false;
}

static bool is_worth_keeping(struct flow *flow, const struct qualified_name *name)
{
    return globs_lead_from(flow->names.watched, name->text) ||
           (qualified_name_is_namespace(name) && globs_lead_from(flow->names.watched, name->owner->text));
}

void flow_give(struct flow *flow, struct cell *cell, const struct qualified_name *name)
{
    if (!name || has_member(cell, name))
        return;
    if (name->alias)
        flow_give(flow, cell, name->alias);
    if (!cell->node && cell != &flow->stars && cell->count >= MANY_MEMBERS && !is_worth_keeping(flow, name)) {
        name = qualified_name_of(&flow->names, bytes_of(NAME_UNKNOWN), name->certainty);
        if (has_member(cell, name))
            return;
    }
    if (!may_grow(flow, cell))
        return;
    struct member *member = ARENA_NEW(flow->scopes.unit->arena, struct member);
    *member = (struct member){name, cell, cell->members, flow->waiting};
    cell->members = flow->waiting = member;
    cell->count++;
}

static void give_each(struct flow *flow, struct cell *cell, const json_t *described)
{
    JSON_FOR_EACH_MEMBER (text, level, (json_t *)described) {
        enum certainty certainty = (enum certainty)json_integer_value(level);
        const char *leaf = dotted_leaf(text);

        if (leaf == text || !string_is(leaf, "__dict__")) {
            flow_give(flow, cell, qualified_name_of(&flow->names, bytes_of(text), certainty));
            continue;
        }
        const struct qualified_name *owner =
            qualified_name_of(&flow->names, (struct bytes){text, (size_t)(leaf - text) - 1}, certainty);
        leaf = interner_add(&flow->scopes.unit->strings, bytes_of(leaf));
        flow_give(flow, cell, qualified_name_attribute(&flow->names, owner, leaf).member);
    }
}

static void give_exported(struct flow *flow, struct cell *cell, const char *name)
{
    AUTO_JSON json_t *found =
        exports_follow(flow->scopes.unit, flow->exports, flow->remembered_exports, name);

    give_each(flow, cell, found);
}

/* A file may have been uploaded since the names were described. */
void flow_give_described(struct flow *flow, struct cell *cell, const json_t *described)
{
    give_each(flow, cell, described);
    JSON_FOR_EACH_MEMBER (text, level, (json_t *)described)
        give_exported(flow, cell, text);
}

json_t *flow_describe(const struct cell *cell)
{
    json_t *described = json_object();

    FOR_MEMBERS (member, cell)
        if (json_get_integer(described, member->name->text) <= member->name->certainty)
            json_object_set_new(described, member->name->text, json_integer(member->name->certainty));
    return described;
}

/* No assignment hides a builtin or a star import from a global, since the assignment may not have run. */
static void seed_global(struct flow *flow, struct variable *variable)
{
    const struct qualified_name *builtin = qualified_name_builtin(&flow->names, variable->name);

    variable->remembered = json_object_get(flow->remembered, variable->name);
    variable->is_assigned = variable->is_assigned || json_get_bool(variable->remembered, "assigned");
    flow_give(flow, variable->cell, builtin);
    flow_give_described(flow, variable->cell, json_object_get(variable->remembered, "names"));
    FOR_MEMBERS (star, &flow->stars) {
        const struct qualified_name *module = star->name;

        if (builtin || variable->bindings || variable->is_assigned)
            module = qualified_name_of(&flow->names, bytes_of(module->text), CERTAINTY_GUESS);
        if (!string_is(module->text, NAME_MAIN))
            flow_give_attribute(flow, variable->cell, module, variable->name);
    }
}

struct cell *flow_variable_cell(struct flow *flow, struct variable *variable)
{
    if (variable->cell)
        return variable->cell;
    variable->cell = ARENA_NEW(flow->scopes.unit->arena, struct cell);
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

void flow_give_attribute(struct flow *flow, struct cell *to, const struct qualified_name *owner,
                         const char *attribute)
{
    if (flow->scopes.unit->pairs.table.count > MAX_PAIRS)
        refuse_size(flow, to);
    if (!unit_step(flow->scopes.unit))
        return;

    struct attribute_names found = qualified_name_attribute(&flow->names, owner, attribute);
    flow_give(flow, to, found.member);
    flow_give(flow, to, found.module);
    if (found.module && found.module->certainty == CERTAINTY_SURE)
        to->reexported = found.module;
    if (to->node && string_is(owner->text, NAME_MAIN))
        give_variable(flow, to, attribute);
    if (flow->exports || flow->remembered_exports) {
        char key[EXPORTS_MAX_NAME_LENGTH];

        snprintf(key, sizeof(key), "%s.%s", dotted_leaf(owner->text), attribute);
        give_exported(flow, to, key);
    }
}

static void follow(struct flow *flow, const struct edge *edge, const struct qualified_name *name)
{
    if (edge->attribute)
        flow_give_attribute(flow, edge->to, name, edge->attribute);
    else
        flow_give(flow, edge->to, name);
}

void flow_connect(struct flow *flow, struct cell *from, struct cell *to, const char *attribute)
{
    if (!may_grow(flow, to))
        return;
    struct edge *edge = ARENA_NEW(flow->scopes.unit->arena, struct edge);
    *edge = (struct edge){to, attribute, from->edges};
    from->edges = edge;
    FOR_MEMBERS (member, from)
        follow(flow, edge, member->name);
}

const struct member *flow_advance(struct flow *flow)
{
    const struct member *member = flow->waiting;

    if (!member || flow->scopes.unit->fault)
        return NULL;
    flow->waiting = member->next_waiting;
    for (const struct edge *edge = member->cell->edges; edge && unit_step(flow->scopes.unit);
         edge = edge->next)
        follow(flow, edge, member->name);
    return member;
}
