#include "analyzer/python/names/session_context.h"

#include "analyzer/python/names/uses.h"

enum {
    MAX_TEXTS = 16,
    MAX_TEXT_BYTES = 256,
    MAX_CONTEXT_BYTES = 2 * 1024 * 1024
};

static void replay_paths(struct resolver *resolver, struct variable *variable, struct node *near)
{
    struct flow *flow = &resolver->flow;
    struct cell *known = flow_variable_cell(flow, variable);
    struct cell *added = flow_extra_cell(flow, near);
    const json_t *old_names = json_object_get(variable->remembered, "names");

    FOR_MEMBERS (member, known) {
        const json_t *old = json_object_get(old_names, member->name->text);

        if (!old || json_integer_value(old) < member->name->certainty)
            flow_give(flow, added, member->name);
    }
    if (!added->members)
        return;
    added->is_reference = true;
    JSON_FOR_EACH_MEMBER (path, escapes, json_object_get(variable->remembered, "paths"))
        references_read_path(resolver, added, bytes_of(path), near)->escapes = json_is_true(escapes);
}

void session_context_replay(struct resolver *resolver)
{
    struct flow *flow = &resolver->flow;
    struct unit *unit = flow->scopes.unit;
    struct node *star = NULL;

    for (size_t i = 0; flow->remembered && i < unit->node_count; i++)
        star = unit->nodes[i].kind == NODE_WILDCARD ? &unit->nodes[i] : star;
    JSON_FOR_EACH_MEMBER (name, remembered, (json_t *)flow->remembered) {
        if (!json_object_get(remembered, "paths") ||
            (!star && !interner_find(&unit->strings, bytes_of(name))))
            continue;
        struct variable *variable =
            scopes_global(&flow->scopes, interner_add(&unit->strings, bytes_of(name)));
        if (variable->bindings || star)
            replay_paths(resolver, variable, variable->bindings ? variable->bindings->name : star);
    }
}

/* The object under the key, made if there is none. */
static json_t *object_in(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

static void remember_texts(json_t *entry, const char *key, struct constants constants)
{
    AUTO_JSON json_t *texts = json_array();

    for (const struct constant *text = constants.first; text; text = text->next)
        if (text->kind == CONSTANT_TEXT && (json_array_size(texts) < MAX_TEXTS || is_dunder(text->text)))
            json_array_append_new(texts, text->text.length <= MAX_TEXT_BYTES && constant_is_whole_text(text)
                                             ? json_text(text->text)
                                             : json_null()); /* some text */
    if (json_array_size(texts) > 0)
        json_object_set(entry, key, texts);
}

static void remember_variable(struct resolver *resolver, struct variable *variable, json_t *entry)
{
    const struct cell *cell = flow_variable_cell(&resolver->flow, variable);

    if (cell->members)
        json_object_set_new(entry, "names", flow_describe(cell));
    if (!variable->is_assigned)
        return;
    json_object_set_new(entry, "assigned", json_true());
    remember_texts(entry, "texts", constants_of_variable(&resolver->folding, variable, false));
    remember_texts(entry, "elements", constants_of_variable(&resolver->folding, variable, true));
}

static void remember_path(struct resolver *resolver, struct node *node, json_t *globals)
{
    struct lookup lookup = scopes_look_up(&resolver->flow.scopes, node);
    struct variable *variable = lookup.fallback ? lookup.fallback : lookup.variable;
    AUTO_BUFFER struct buffer path = {0};

    if (variable->scope->kind != SCOPE_MODULE)
        return;
    for (; node->parent->kind == NODE_ATTRIBUTE; node = node->parent)
        buffer_printf(&path, "%s%s", path.length > 0 ? "." : "", node_attribute(node->parent));

    json_t *entry = object_in(globals, variable->name);
    json_t *paths = object_in(entry, "paths");
    if (!json_is_true(json_object_get(paths, buffer_bytes(&path).data)))
        json_object_set_new(paths, buffer_bytes(&path).data, json_boolean(!uses_is_harmless(resolver, node)));
    if (variable->cell->members && !variable->bindings && !json_object_get(entry, "names"))
        json_object_set_new(entry, "names", flow_describe(variable->cell));
}

static bool is_too_large(const json_t *context)
{
    return json_dumpb(context, NULL, 0, JSON_COMPACT) > MAX_CONTEXT_BYTES;
}

int session_context_remember(struct resolver *resolver, json_t *context)
{
    struct flow *flow = &resolver->flow;
    struct unit *unit = flow->scopes.unit;
    json_t *globals = object_in(context, "globals");

    for (struct variable *variable = flow->scopes.variables; variable && unit_step(unit);
         variable = variable->next)
        if (variable->scope->kind == SCOPE_MODULE && variable->bindings)
            remember_variable(resolver, variable, object_in(globals, variable->name));
    for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count && unit_step(unit); node++)
        if (node->kind == NODE_NAME && !(node->flags & NODE_IS_UNREAD) && node->scope->is_deferred)
            remember_path(resolver, node, globals);
    if (flow->stars.members)
        json_object_set_new(context, "stars", flow_describe(&flow->stars));
    if (!is_too_large(context))
        return unit->fault ? -1 : 0;
    /* Without its texts a variable is still known to be computed. */
    JSON_FOR_EACH_MEMBER (name, entry, globals) {
        json_object_del(entry, "texts");
        json_object_del(entry, "elements");
    }
    return is_too_large(context)
               ? unit_past_limit(unit, 0, "the session has too many global names; open a new one")
               : 0;
}

/* b for a/b.py and for a/b/__init__.py. */
static struct bytes module_of(const char *file)
{
    const char *suffix = glob_matches("*/__init__.py", bytes_of(file)) ? "/__init__.py" : ".py";
    size_t length = strlen(file) > strlen(suffix) ? strlen(file) - strlen(suffix) : 0;
    const char *slash = memrchr(file, '/', length);

    return slash ? (struct bytes){slash + 1, length - (size_t)(slash + 1 - file)}
                 : (struct bytes){file, length};
}

void session_context_export(struct resolver *resolver, json_t *exports)
{
    struct flow *flow = &resolver->flow;
    struct bytes module = module_of(flow->scopes.unit->file);

    for (struct variable *variable = flow->scopes.variables; variable; variable = variable->next) {
        if (variable->scope->kind != SCOPE_MODULE || !variable->bindings || !variable->cell ||
            !variable->cell->members)
            continue;
        AUTO_FREE char *key = xasprintf("%.*s.%s", (int)module.length, module.data, variable->name);
        AUTO_JSON json_t *described = flow_describe(variable->cell);
        json_object_update(object_in(exports, key), described);
    }
}
