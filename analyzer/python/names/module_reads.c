#include "analyzer/python/names/module_reads.h"

#include "analyzer/python/names/exports.h"
#include "analyzer/python/names/uses.h"

enum {
    MAX_ADDED_BYTES = 2 * 1024 * 1024
};

bool module_reads_has_key(const char *key)
{
    return glob_matches("*.", bytes_of(key));
}

/* Returns about how many bytes it has added. */
static size_t add_read(const char *name, bool escapes, const json_t *known, json_t *paths)
{
    size_t added = 0;

    for (const char *module = name, *dot; (dot = strchr(module, '.')); module = dot + 1) {
        const char *path = dot + 1;
        size_t key_length = (size_t)(path - module);
        json_t *reads = json_object_getn(paths, module, key_length);
        const json_t *old = json_object_get(reads, path);

        old = old ? old : json_object_get(json_object_getn(known, module, key_length), path);
        if (old && (json_is_true(old) || !escapes))
            continue;
        if (!reads)
            json_object_setn_new(paths, module, key_length, reads = json_object());
        json_object_set_new(reads, path, json_boolean(escapes));
        added += strlen(module);
    }
    return added;
}

static bool value_escapes(struct resolver *resolver, const struct cell *cell)
{
    struct node *node = cell->node;

    if (node->cell != cell || (node->flags & (NODE_IS_FOLLOWED | NODE_IN_PATTERN)))
        return cell->escapes;
    return !uses_passes_value_on(node) && !uses_is_harmless(resolver, node);
}

void module_reads_collect(struct resolver *resolver, const json_t *known, json_t *paths)
{
    struct unit *unit = resolver->flow.scopes.unit;
    size_t added = 0;

    for (const struct cell *cell = resolver->flow.cells; cell && unit_step(unit); cell = cell->next) {
        const struct node *node = cell->node;
        /* The rest of a block has run by the time of the next upload. An attribute's own cell has the longer
         * path. */
        bool is_needless = node->cell == cell && ((!unit->file && !node->scope->is_deferred) ||
                                                  node->parent->kind == NODE_ATTRIBUTE);

        if (!cell->members || is_needless)
            continue;
        bool escapes = value_escapes(resolver, cell);
        FOR_MEMBERS (member, cell)
            if (added <= MAX_ADDED_BYTES && unit_step(unit) &&
                !starts_with(bytes_of(member->name->text), "builtins."))
                added += add_read(member->name->text, escapes, known, paths);
        if (added > MAX_ADDED_BYTES)
            unit_set_fault(unit, FAULT_LIMIT, node->first->start,
                           "this code reads too many names from modules");
    }
}

/* `star` is a star import of the file's, or NULL. It may bind any global. */
static void replay(struct resolver *resolver, json_t *reads, struct node *star)
{
    struct flow *flow = &resolver->flow;
    struct unit *unit = flow->scopes.unit;

    JSON_FOR_EACH_MEMBER (path, escapes, reads) {
        struct bytes name = dotted_root(path);
        struct variable *global = scopes_global(&flow->scopes, interner_add(&unit->strings, name));

        if (!unit_step(unit))
            return;
        if (!global->bindings && (!star || qualified_name_is_builtin(global->name)))
            continue;
        struct node *near = global->bindings ? global->bindings->name : star;
        struct cell *value = flow_extra_cell(flow, near);
        const char *rest = path[name.length] ? path + name.length + 1 : "";

        flow_connect(flow, flow_variable_cell(flow, global), value, NULL);
        value->is_reference = !*rest;
        references_read_path(resolver, value, bytes_of(rest), near)->escapes = json_is_true(escapes);
    }
}

/* A longer name would be cut short where other code reads it, and so not be found. */
static void check_name_lengths(struct scopes *scopes, struct bytes module)
{
    for (const struct variable *each = scopes->variables; each && unit_step(scopes->unit); each = each->next)
        if (each->scope->kind == SCOPE_MODULE && each->bindings &&
            module.length + strlen(".") + strlen(each->name) > NAME_MAX_LENGTH)
            unit_set_fault(scopes->unit, FAULT_LIMIT, each->bindings->name->first->start,
                           "this name and its module's are too long together");
}

void module_reads_replay(struct resolver *resolver, const json_t *paths)
{
    struct unit *unit = resolver->flow.scopes.unit;
    struct bytes module = exports_module_of(unit->file);
    AUTO_FREE char *key = xasprintf("%.*s.", (int)module.length, module.data);
    struct node *star = NULL;

    for (size_t i = 0; i < unit->node_count; i++)
        star = unit->nodes[i].kind == NODE_WILDCARD ? &unit->nodes[i] : star;
    check_name_lengths(&resolver->flow.scopes, module);
    replay(resolver, json_object_get(paths, key), star);
    if (!exports_is_package(unit->file))
        return;
    replay(resolver, json_object_get(paths, NAME_UNKNOWN "."), star);
    replay(resolver, json_object_get(paths, EXPORTS_PACKAGE_MODULE "."), star);
}
