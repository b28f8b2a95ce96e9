#include "analyzer/python/names/scopes.h"

enum {
    MAX_SCOPE_DEPTH = 128,
    /* Mangling copies the class's name into each private name. */
    MAX_CLASS_NAME = 256,
    /* Nested loops over literals multiply. Past this many pairings the elements are merged instead. */
    MAX_PAIRINGS = 256
};

/* A target and where its value comes from, while a binding is taken apart. */
struct source_of {
    enum binding_kind kind;
    struct node *value;
};

static const struct source_of opaque = {BINDING_OPAQUE, NULL};

static const char *mangle(struct scopes *scopes, const struct node *name)
{
    const char *word = name->first->word;
    const char *owner = name->scope->class_name;
    AUTO_BUFFER struct buffer mangled = {0};

    if (!owner || word[0] != '_' || word[1] != '_' || glob_matches("*__", bytes_of(word)))
        return word;
    owner += strspn(owner, "_");
    if (!*owner)
        return word;
    buffer_printf(&mangled, "_%s%s", owner, word);
    return interner_add(&scopes->unit->strings, buffer_bytes(&mangled));
}

static struct variable *variable_in(struct scopes *scopes, struct scope *scope, const char *name)
{
    void **slot = pair_map_slot(&scopes->unit->pairs, scope, name);

    if (!*slot) {
        struct variable *variable = ARENA_NEW(scopes->unit->arena, struct variable);

        *variable = (struct variable){.name = name, .scope = scope, .next = scopes->variables};
        *slot = scopes->variables = variable;
    }
    return *slot;
}

struct variable *scopes_global(struct scopes *scopes, const char *name)
{
    return variable_in(scopes, &scopes->module, name);
}

struct variable *scopes_find(struct scopes *scopes, struct scope *start, const char *name)
{
    for (struct scope *scope = start; scope->kind != SCOPE_MODULE; scope = scope->parent) {
        struct variable *variable = scope == start || scope->kind != SCOPE_CLASS
                                        ? pair_map_get(&scopes->unit->pairs, scope, name)
                                        : NULL;

        if (variable && variable->declared == VARIABLE_OWN)
            return variable;
        if (variable && variable->declared == VARIABLE_GLOBAL)
            break;
    }
    return scopes_global(scopes, name);
}

struct lookup scopes_look_up(struct scopes *scopes, const struct node *name)
{
    struct variable *variable = scopes_find(scopes, name->scope, mangle(scopes, name));

    return (struct lookup){
        variable, variable->scope->kind == SCOPE_CLASS ? scopes_global(scopes, variable->name) : NULL};
}

static void bind_name(struct scopes *scopes, struct node *name, struct source_of source)
{
    struct variable *variable = variable_in(scopes, name->scope, mangle(scopes, name));
    struct binding *binding = ARENA_NEW(scopes->unit->arena, struct binding);

    *binding = (struct binding){source.kind, name, source.value, variable->bindings};
    variable->bindings = binding;
    name->flags |= NODE_IS_UNREAD;
}

/* Whether two sequences pair off element by element. */
static bool is_same_shape(const struct node *target, const struct node *value)
{
    const struct node *left = target->child;
    const struct node *right = value->child;

    for (; left && right; left = left->next, right = right->next)
        if (node_is_starred(left) || node_is_starred(right))
            return false;
    return !left && !right;
}

static bool is_short_display(const struct node *node)
{
    size_t count = 0;

    if (!node_is_sequence(node) && node->kind != NODE_SET)
        return false;
    FOR_CHILDREN (element, node)
        if (node_is_starred(element) || ++count > MAX_PAIRINGS)
            return false;
    return count > 0;
}

/* Recursion is bounded by the limit on brackets. */
static void bind(struct scopes *scopes, struct node *target, struct source_of source)
{
    struct node *value = source.kind == BINDING_VALUE ? node_unwrap(source.value) : NULL;

    target = node_unwrap(target);
    if (target->kind == NODE_NAME)
        bind_name(scopes, target, source);
    if (!node_is_sequence(target))
        return;

    struct node *partner =
        value && node_is_sequence(value) && is_same_shape(target, value) ? value->child : NULL;
    FOR_CHILDREN (element, target) {
        bind(scopes, element,
             partner        ? (struct source_of){BINDING_VALUE, partner}
             : source.value ? (struct source_of){BINDING_ELEMENT, source.value}
                            : opaque);
        partner = partner ? partner->next : NULL;
    }
}

static void bind_loop(struct scopes *scopes, struct node *target, struct node *iterable)
{
    struct node *display = node_unwrap(iterable);

    if (target->last - target->first > MAX_PAIRINGS / 8 || !is_short_display(display)) {
        bind(scopes, target, (struct source_of){BINDING_ELEMENT, iterable});
        return;
    }
    FOR_CHILDREN (element, display)
        bind(scopes, target, (struct source_of){BINDING_VALUE, element});
}

/* In `a = b = value` each assignment stands for the value. */
static void bind_assignment(struct scopes *scopes, struct node *node)
{
    struct node *value = node_last_child(node);

    if (value->kind != NODE_ANNOTATION)
        bind(scopes, node->child, (struct source_of){BINDING_VALUE, value});
    else if (node->child->kind == NODE_NAME) /* `(x): int` does not make x local */
        bind_name(scopes, node->child, opaque);
}

static void bind_parameters(struct scopes *scopes, struct node *list)
{
    struct scope *inside = node_last_child(list->parent)->scope;

    FOR_CHILDREN (parameter, list) {
        struct node *name = parameter;
        struct node *last = node_last_child(parameter);

        while (name->child)
            name = name->child;
        if (name->kind != NODE_NAME)
            continue;
        name->scope = inside;
        bind_name(scopes, name, opaque);
        if (last && node_follows(last, "="))
            bind_name(scopes, name, (struct source_of){BINDING_VALUE, last});
    }
}

static void bind_import(struct scopes *scopes, struct node *statement)
{
    FOR_CHILDREN (item, statement) {
        bool is_module = statement->kind == NODE_IMPORT_FROM && item == statement->child;

        if (!is_module && item->kind != NODE_WILDCARD)
            bind_name(scopes, item->kind == NODE_RENAMED ? item->child->next : item->child,
                      (struct source_of){BINDING_IMPORT, NULL});
    }
}

static void bind_capture(struct scopes *scopes, struct node *name)
{
    name->flags |= NODE_IS_UNREAD;
    if (!string_is(name->first->word, "_"))
        bind_name(scopes, name, opaque);
}

/* In a pattern, a lone name captures, and a dotted one or a class is read. In an import nothing is read. */
static void bind_dotted(struct scopes *scopes, struct node *node)
{
    bool in_pattern = node->flags & NODE_IN_PATTERN;

    for (struct node *part = in_pattern ? node->child->next : node->child; part; part = part->next)
        part->flags |= NODE_IS_UNREAD;
    if (in_pattern && !node->child->next && node->parent->kind != NODE_CLASS_PATTERN)
        bind_capture(scopes, node->child);
}

static void declare(struct scopes *scopes, struct node *statement)
{
    FOR_CHILDREN (name, statement) {
        name->flags |= NODE_IS_UNREAD;
        if (name->scope->kind != SCOPE_MODULE)
            variable_in(scopes, name->scope, mangle(scopes, name))->declared =
                token_is(statement->first, "global") ? VARIABLE_GLOBAL : VARIABLE_NONLOCAL;
    }
}

static void bind_node(struct scopes *scopes, struct node *node)
{
    struct node *first = node->child;

    switch (node->kind) {
    case NODE_ATTRIBUTE:
        first->next->flags |= NODE_IS_UNREAD;
        break;
    case NODE_KEYWORD:
    case NODE_KEYWORD_PATTERN:
        first->flags |= NODE_IS_UNREAD;
        break;
    case NODE_ASSIGNMENT:
        bind_assignment(scopes, node);
        break;
    case NODE_AUGMENTED:
        bind(scopes, first, (struct source_of){BINDING_VALUE, node});
        node_unwrap(first)->flags &= ~NODE_IS_UNREAD;
        break;
    case NODE_WALRUS:
        while (first->scope->kind == SCOPE_COMPREHENSION)
            first->scope = first->scope->parent;
        bind_name(scopes, first, (struct source_of){BINDING_VALUE, node_whole_walrus(node)});
        break;
    case NODE_AS:
        if (node->flags & NODE_IN_PATTERN)
            bind_capture(scopes, first->next);
        else
            bind(scopes, first->next, (struct source_of){BINDING_VALUE, node_whole_as(node)});
        break;
    case NODE_FOR:
    case NODE_FOR_CLAUSE:
        bind_loop(scopes, first, first->next);
        break;
    case NODE_DELETE:
    case NODE_FUNCTION:
    case NODE_CLASS:
        bind(scopes, first, opaque);
        break;
    case NODE_TYPE_ALIAS:
        while (first->child)
            first = first->child;
        if (first->kind == NODE_NAME)
            bind(scopes, first, opaque);
        break;
    case NODE_PARAMETERS:
        bind_parameters(scopes, node);
        break;
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        bind_import(scopes, node);
        break;
    case NODE_DOTTED:
        bind_dotted(scopes, node);
        break;
    case NODE_STAR_PATTERN:
        bind_capture(scopes, first);
        break;
    case NODE_DECLARATION:
        declare(scopes, node);
        break;
    default:
        break;
    }
}

static struct scope *open_scope(struct scopes *scopes, enum scope_kind kind, const struct node *owner)
{
    struct scope *outside = owner->scope;
    struct scope *scope = ARENA_NEW(scopes->unit->arena, struct scope);

    *scope = (struct scope){
        .kind = kind,
        .parent = outside,
        .depth = outside->depth + 1,
        .class_name = kind == SCOPE_CLASS ? owner->child->first->word : outside->class_name,
        .is_deferred = outside->is_deferred || kind == SCOPE_FUNCTION ||
                       (kind == SCOPE_COMPREHENSION && token_is(owner->first, "(")),
    };
    if (scope->depth > MAX_SCOPE_DEPTH)
        unit_set_fault(scopes->unit, FAULT_LIMIT, owner->first->start,
                       "functions are nested more than %d deep", MAX_SCOPE_DEPTH);
    if (kind == SCOPE_CLASS && strlen(scope->class_name) > MAX_CLASS_NAME)
        unit_set_fault(scopes->unit, FAULT_LIMIT, owner->first->start, "a class name is longer than %d bytes",
                       MAX_CLASS_NAME);
    return scope;
}

/*
 * Gives some of a node's descendants another scope than their parent's. Decorators, defaults, annotations,
 * bases and a comprehension's first iterable belong outside. Type parameters hide nothing, which errs towards
 * a finding.
 */
static void assign_scopes(struct scopes *scopes, struct node *node)
{
    if (node->kind == NODE_FUNCTION || node->kind == NODE_LAMBDA || node->kind == NODE_CLASS) {
        node_last_child(node)->scope =
            open_scope(scopes, node->kind == NODE_CLASS ? SCOPE_CLASS : SCOPE_FUNCTION, node);
    } else if (node->kind == NODE_COMPREHENSION) {
        struct scope *inside = open_scope(scopes, SCOPE_COMPREHENSION, node);

        FOR_CHILDREN (child, node)
            child->scope = inside;
        node->child->next->child->next->scope = node->scope;
    } else if (node->kind == NODE_AS) {
        node->child->next->scope = node_whole_as(node)->parent->scope;
    }
}

/* Hands the bindings of a name that is declared global or nonlocal to the variable that it stands for. */
static void forward_bindings(struct scopes *scopes, struct variable *declared)
{
    struct variable *real = scopes_find(scopes, declared->scope, declared->name);

    while (declared->bindings) {
        struct binding *binding = declared->bindings;

        declared->bindings = binding->next;
        binding->next = real->bindings;
        real->bindings = binding;
    }
}

int scopes_build(struct scopes *scopes, struct unit *unit)
{
    struct node *end = unit->nodes + unit->node_count;

    scopes->unit = unit;
    unit->nodes->scope = &scopes->module;
    for (struct node *node = unit->nodes + 1; node < end; node++) {
        node->scope = node->scope ? node->scope : node->parent->scope;
        assign_scopes(scopes, node);
    }
    if (unit->fault)
        return -1;
    for (struct node *node = unit->nodes; node < end; node++)
        bind_node(scopes, node);
    for (struct variable *variable = scopes->variables; variable; variable = variable->next)
        if (variable->declared != VARIABLE_OWN)
            forward_bindings(scopes, variable);
    return 0;
}
