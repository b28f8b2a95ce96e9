#include "analyzer/python/names/reflection.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/python/names/arguments.h"

enum {
    /* Finding a field's argument takes a pass over the call. Later fields count as attributes only. */
    MAX_RESOLVED_FIELDS = 64
};

enum reading {
    READS_SECOND_OF_FIRST, /* f(object, name) */
    READS_PATHS,           /* f(path...)(object) */
    READS_METHOD,          /* f(name, ...)(object) */
    READS_NAMESPACE,       /* f([object]) */
    READS_ANY,
};

static const struct reader {
    const char *function;
    enum reading reading;
} readers[] = {
    {"builtins.getattr", READS_SECOND_OF_FIRST},
    {"builtins.setattr", READS_SECOND_OF_FIRST},
    {"builtins.delattr", READS_SECOND_OF_FIRST},
    {"inspect.getattr_static", READS_SECOND_OF_FIRST},
    {"unittest.mock.patch.object", READS_SECOND_OF_FIRST},
    {"operator.attrgetter", READS_PATHS},
    {"operator.methodcaller", READS_METHOD},
    {"builtins.vars", READS_NAMESPACE},
    {"builtins.globals", READS_NAMESPACE},
    {"builtins.locals", READS_NAMESPACE},
    {"inspect.getmembers", READS_ANY},
    {"inspect.getmembers_static", READS_ANY},
    {"functools.update_wrapper", READS_ANY},
};

static const char *const attribute_methods[] = {"__getattribute__", "__getattr__", "__setattr__", NULL};
static const char *const key_methods[] = {"get", "pop", "setdefault", "__getitem__", NULL};
static const char *const format_methods[] = {"format", "format_map", "vformat", NULL};

void reflection_watch(struct globs *watched, struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        globs_add(watched, arena, readers[i].function, NULL);
}

static const struct reader *find_reader(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        if (string_is(function, readers[i].function))
            return &readers[i];
    return NULL;
}

bool reflection_is_reader(const char *function)
{
    return find_reader(function);
}

static struct node *argument(struct resolver *resolver, const struct node *call, int position,
                             const char *keyword)
{
    return call ? argument_find(resolver->flow.scopes.unit, call, position, keyword).node : NULL;
}

/* Reads each attribute or dotted path that `name` may come to. Returns whether those are all. */
static bool read_named(struct resolver *resolver, struct cell *object, struct node *name, struct node *result)
{
    struct flow *flow = &resolver->flow;
    struct constants names = name ? constants_of(&resolver->folding, name) : (struct constants){0};

    for (const struct constant *text = names.first; text; text = text->next) {
        struct cell *found =
            constant_is_whole_text(text) ? references_read_path(resolver, object, text->text, name) : NULL;

        if (found && found != object)
            flow_connect(flow, found, flow_cell(flow, result), NULL);
    }
    resolver->is_reflective = resolver->is_reflective || !constants_are_known(names);
    return constants_are_known(names);
}

void reflection_read_key(struct resolver *resolver, const struct qualified_name *namespace,
                         struct node *result, struct node *key)
{
    struct flow *flow = &resolver->flow;
    struct cell *owner = flow_extra_cell(flow, result);

    flow_give(flow, owner, namespace->owner);
    if (!read_named(resolver, owner, key, result) && string_is(namespace->owner->text, NAME_MAIN))
        flow_connect(flow, &resolver->imported, flow_cell(flow, result), NULL);
}

static void read_namespace(struct resolver *resolver, struct node *call)
{
    struct flow *flow = &resolver->flow;
    struct cell *object = flow_cell(&resolver->flow, argument(resolver, call, 0, NULL));
    const char *attribute = interner_add(&flow->scopes.unit->strings, bytes_of("__dict__"));

    resolver->is_reflective = true;
    if (object) {
        references_read(resolver, object, attribute, flow_cell(flow, call), call);
        return;
    }
    const struct qualified_name *main = qualified_name_of(&flow->names, bytes_of(NAME_MAIN), CERTAINTY_SURE);
    resolver->opens_globals = true;
    flow_give(flow, flow_cell(flow, call), qualified_name_attribute(&flow->names, main, attribute).member);
}

static void read_by_getter(struct resolver *resolver, struct node *call, bool reads_all)
{
    struct node *use = argument_call_of(call);
    struct cell *object = flow_cell(&resolver->flow, argument(resolver, use, 0, NULL));
    struct node *list = call->child->next;

    read_named(resolver, object, argument(resolver, call, 0, NULL), use ? use : call);
    for (struct node *name = list->child ? list->child->next : NULL; name && reads_all; name = name->next)
        read_named(resolver, object, name, use ? use : call);
}

void reflection_call(struct resolver *resolver, const struct qualified_name *callee, struct node *call)
{
    const struct reader *reader = find_reader(callee->text);
    struct node *fallback;

    if (callee->owner && qualified_name_is_namespace(callee->owner) &&
        string_in(dotted_leaf(callee->text), key_methods))
        reflection_read_key(resolver, callee->owner, call, argument(resolver, call, 0, NULL));
    if (!reader)
        return;
    switch (reader->reading) {
    case READS_SECOND_OF_FIRST:
        read_named(resolver, flow_cell(&resolver->flow, argument(resolver, call, 0, "obj")),
                   argument(resolver, call, 1, "attr"), call);
        fallback = argument(resolver, call, 2, NULL);
        if (fallback && string_is(reader->function, "builtins.getattr"))
            flow_connect(&resolver->flow, flow_cell(&resolver->flow, fallback),
                         flow_cell(&resolver->flow, call), NULL);
        break;
    case READS_PATHS:
    case READS_METHOD:
        read_by_getter(resolver, call, reader->reading == READS_PATHS);
        break;
    case READS_NAMESPACE:
        read_namespace(resolver, call);
        break;
    case READS_ANY:
        resolver->is_reflective = true;
        break;
    }
}

struct formatting {
    struct node *near;
    struct node *call; /* NULL when the arguments are not in sight */
    int first_position;
    int next_position;
    size_t resolved;
};

static struct cell *field_argument(struct resolver *resolver, struct formatting *formatting,
                                   struct bytes name, int automatic)
{
    if (formatting->resolved++ >= MAX_RESOLVED_FIELDS || name.length > NAME_MAX_LENGTH)
        return NULL;

    AUTO_FREE char *keyword = xmemdup(name);
    long position = name.length == 0 ? automatic : strtol(keyword, NULL, DECIMAL);
    bool is_positional = name.length == 0 || (isdigit((unsigned char)*keyword) && position < UINT16_MAX);
    return flow_cell(
        &resolver->flow,
        argument(resolver, formatting->call,
                 is_positional ? (int)position + formatting->first_position : ARGUMENT_NO_POSITION, keyword));
}

/* `at` is after a {. Reads name.attribute[key]..., and returns where that ends. */
static const char *read_field(struct resolver *resolver, struct formatting *formatting, const char *at,
                              const char *end)
{
    struct bytes name = {at, strcspn(at, ".[!:{}")};
    int automatic = name.length == 0 ? formatting->next_position++ : 0;

    at += name.length;
    struct cell *object = *at == '.' ? field_argument(resolver, formatting, name, automatic) : NULL;
    while (at < end && (*at == '.' || *at == '[')) {
        struct bytes part = {at + 1, strcspn(at + 1, *at == '.' ? ".[!:{}" : "]")};

        if (*at == '.' || is_dunder(part))
            object = references_read_path(resolver, *at == '.' ? object : NULL, part, formatting->near);
        at = part.data + part.length + (*at == '[' && part.data[part.length] == ']');
    }
    return at;
}

/* Returns whether the node is known to be text. */
static bool read_template(struct resolver *resolver, struct node *node, struct node *call, int first_position)
{
    struct constants texts = constants_of(&resolver->folding, node);

    for (const struct constant *text = texts.first; text; text = text->next) {
        struct formatting formatting = {.near = node, .call = call, .first_position = first_position};
        const char *end = text->text.data + text->text.length;
        unsigned depth = 0;

        for (const char *at = text->text.data; at < end;) {
            if (*at == '{' && (depth > 0 || at[1] != '{')) {
                at = read_field(resolver, &formatting, at + 1, end);
                depth++;
            } else {
                depth -= *at == '}' && depth > 0;
                at += *at == '{' ? 2 : 1;
            }
        }
    }
    return constants_are_known(texts);
}

void reflection_method(struct resolver *resolver, struct node *attribute)
{
    const char *method = node_attribute(attribute);
    bool formats = string_in(method, format_methods);

    if (!formats && !string_in(method, attribute_methods) && !string_is(method, "get_field"))
        return;

    struct node *call = argument_call_of(attribute);
    struct node *first = argument(resolver, call, 0, NULL);
    struct node *second = argument(resolver, call, 1, NULL);
    if (formats) {
        /* Else it may be str.format(template, ...), or the same on a string.Formatter. */
        if (!read_template(resolver, attribute->child, call, 0) && first &&
            attribute->child->kind != NODE_STRING)
            read_template(resolver, first, call, 1);
    } else if (first && string_is(method, "get_field")) {
        read_named(resolver, NULL, first, call);
    } else if (first) {
        bool is_unbound = string_is(method, "__setattr__") ? argument(resolver, call, 2, NULL) : second;

        read_named(resolver, flow_cell(&resolver->flow, is_unbound ? first : attribute->child),
                   is_unbound ? second : first, call);
    }
}

bool reflection_is_followed(struct resolver *resolver, const char *function, struct node *call)
{
    const struct reader *reader = find_reader(function);
    struct node *name =
        reader && reader->reading == READS_SECOND_OF_FIRST ? argument(resolver, call, 1, NULL) : NULL;
    /* A variable may also get values through globals(), or from a later block. */
    bool variables_are_known =
        !resolver->opens_globals && !(resolver->in_session && call->scope->is_deferred);

    return name && (variables_are_known || (name->kind == NODE_STRING && !name->child)) &&
           constants_are_known(constants_of(&resolver->folding, name));
}

static bool is_only_compared(const struct node *node)
{
    while (node->parent->kind >= NODE_PARENTHESES && node->parent->kind <= NODE_SET)
        node = node->parent;
    return node->parent->kind == NODE_COMPARISON || (node->flags & NODE_IN_PATTERN);
}

/* The whole of "__a" + "b__", or of "..."[::-1], given its first string. */
static struct node *whole_text(struct node *node)
{
    while (node->parent->child == node &&
           (node->parent->kind == NODE_BINARY || node->parent->kind == NODE_STRINGS ||
            node->parent->kind == NODE_SUBSCRIPT || node->parent->kind == NODE_ATTRIBUTE ||
            node->parent->kind == NODE_CALL))
        node = node->parent;
    return node;
}

static void report_dunders(struct resolver *resolver, struct constants texts, struct node *node)
{
    for (const struct constant *text = texts.first; text; text = text->next) {
        if (!is_dunder(text->text) || strpbrk(text->text.data, " \n" CONSTANT_GAP))
            continue;
        /* It may be a path, for reduce(getattr, path.split("."), object). */
        references_read_path(resolver, NULL, text->text, node);
    }
}

void reflection_report_strings(struct resolver *resolver)
{
    struct unit *unit = resolver->flow.scopes.unit;

    for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count && unit_step(unit); node++) {
        struct node *whole = node->kind == NODE_STRING ? whole_text(node) : NULL;

        if (!whole || is_only_compared(whole))
            continue;
        report_dunders(resolver, constants_of(&resolver->folding, node), node);
        if (whole == node)
            continue;
        report_dunders(resolver, constants_of(&resolver->folding, whole), node);
        report_dunders(resolver, constants_of_elements(&resolver->folding, whole), node);
    }
}
