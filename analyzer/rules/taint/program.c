#include "analyzer/rules/taint/program.h"

#include "analyzer/rules/taint/value.h"

enum {
    MAX_KEY_BYTES = 64,
    MAX_ALIAS_DEPTH = 700
};

/* Their addresses are the keys of the program's facts. */
static const char method_fact, several_fact, stored_fact, whole_alias_fact, part_alias_fact, holder_fact,
    formals_fact, nested_fact;

static void add_function(struct taint_program *program, struct node *node)
{
    void **first = pair_map_slot(&program->facts, &nested_fact, program_owner_of(node->scope));
    struct nested_function *nested = ARENA_NEW(program->unit->arena, struct nested_function);

    *nested = (struct nested_function){node, *first};
    *first = nested;
    program->has_functions = true;
}

const struct nested_function *program_functions_in(const struct taint_program *program,
                                                   const struct scope *scope)
{
    return pair_map_get(&program->facts, &nested_fact, scope);
}

static bool uses_word(const struct unit *unit, const char *word)
{
    const char *interned = interner_find(&unit->strings, bytes_of(word));

    for (size_t i = 0; interned && i < unit->token_count; i++)
        if (unit->tokens[i].word == interned)
            return true;
    return false;
}

void program_index(struct taint_program *program)
{
    struct unit *unit = program->unit;

    if (program->is_indexed)
        return;
    program->is_indexed = true;
    program->facts.arena = unit->arena;
    for (const char *const *word = WORDS("setattr", "__setattr__", "__dict__", "vars", "__getattribute__");
         *word; word++)
        program->stores_any_attribute |= uses_word(unit, *word);
    program->variables = arena_allocate(unit->arena, unit->node_count * sizeof(struct variable *));
    program->item_keys = arena_allocate(unit->arena, unit->node_count * sizeof(const char *));
    for (struct node *node = unit->nodes + unit->node_count - 1; node > unit->nodes; node--) {
        if (node->kind == NODE_FUNCTION || node->kind == NODE_LAMBDA)
            add_function(program, node);
        if (node->kind == NODE_WILDCARD)
            program->has_star_import = true;
        if (node->kind == NODE_FUNCTION && program_class_of(node) &&
            !pair_map_add(&program->facts, &method_fact, node->child->first->word))
            pair_map_add(&program->facts, &several_fact, node->child->first->word);
        if (node->kind == NODE_ATTRIBUTE && (node->flags & NODE_IS_TARGET))
            pair_map_add(&program->facts, &stored_fact, node_attribute(node));
        if (node->kind == NODE_NAME && (node->flags & NODE_IS_TARGET) && node->scope->kind == SCOPE_CLASS)
            pair_map_add(&program->facts, &stored_fact, node->first->word);
    }
}

struct variable *program_variable(struct taint_program *program, const struct node *name)
{
    struct variable **known = &program->variables[name - program->unit->nodes];

    if (!*known)
        *known = scopes_look_up(&program->search->resolver->flow.scopes, name).variable;
    return *known;
}

const char *program_intern(struct taint_program *program, const char *text)
{
    return interner_add(&program->unit->strings, bytes_of(text));
}

static const char *make_key(struct taint_program *program, const char *prefix, struct bytes text)
{
    AUTO_BUFFER struct buffer key = {0};

    if (text.length > MAX_KEY_BYTES)
        return NULL;
    buffer_append_string(&key, prefix);
    buffer_append(&key, text.data, text.length);
    return interner_add(&program->unit->strings, buffer_bytes(&key));
}

const char *program_text_key(struct taint_program *program, struct bytes text)
{
    return make_key(program, ITEM_TEXT, text);
}

const char *program_number_key(struct taint_program *program, size_t number)
{
    while (program->number_keys.count <= number) {
        AUTO_FREE char *key = xasprintf(ITEM_NUMBER "%zu", program->number_keys.count);

        *ARENA_APPEND(program->unit->arena, &program->number_keys) = program_intern(program, key);
    }
    return program->number_keys.items[number];
}

/* Only the plainest spelling counts, so that two keys differ only if their constants do. */
static const char *read_item_key(struct taint_program *program, const struct node *index)
{
    const struct token *token = index->first;

    if (index->kind == NODE_NUMBER) {
        struct bytes digits = token_text(program->unit, token);
        bool is_plain =
            strspn(digits.data, "0123456789") == digits.length && (digits.length == 1 || *digits.data != '0');

        return is_plain ? make_key(program, ITEM_NUMBER, digits) : NULL;
    }
    if (token[1].kind != TOKEN_STRING_TEXT || index->last != token + 2 ||
        (token->flags & (TOKEN_BYTES | TOKEN_FORMATTED)))
        return NULL;
    struct bytes text = token_text(program->unit, token + 1);
    return memchr(text.data, '\\', text.length) ? NULL : program_text_key(program, text);
}

const char *program_item_key(struct taint_program *program, const struct node *index)
{
    const char **known = &program->item_keys[index - program->unit->nodes];

    if (!*known && (index->kind == NODE_NUMBER || index->kind == NODE_STRING) && !node_is_starred(index))
        *known = read_item_key(program, index);
    return *known;
}

const char *program_key(struct taint_program *program, const struct node *access)
{
    const struct node *second = access->child->next;

    if (access->kind == NODE_SUBSCRIPT)
        return second->last + 1 == access->last ? program_item_key(program, second) : NULL;
    /* __dict__ and its like lead to the other attributes, and a private name has a second spelling. */
    return *second->first->word == '_' && strstr(second->first->word, "__") ? NULL : second->first->word;
}

void key_path_add(struct key_path *path, const char *key)
{
    path->links++;
    path->is_open = path->is_open || !key || path->count == ORIGIN_MAX_DEPTH;
    if (!path->is_open)
        path->keys[path->count++] = key;
}

/* Whether the call gives an object that its receiver still holds. */
static bool is_lookup(const struct node *call)
{
    return call->child->kind == NODE_ATTRIBUTE &&
           string_in(node_attribute(call->child), WORDS("get", "setdefault", "values", "items"));
}

struct variable *program_named_global(struct taint_program *program, const struct node *node)
{
    const struct node *call = node->kind == NODE_SUBSCRIPT ? node->child : NULL;

    if (!call || call->kind != NODE_CALL || !string_is(program_last_name(call->child), "globals"))
        return NULL;

    const char *key = program_key(program, node);
    return key ? scopes_global(&program->search->resolver->flow.scopes,
                               program_intern(program, key + strlen(ITEM_TEXT)))
               : NULL;
}

struct variable *program_place(struct taint_program *program, struct node *node, struct key_path *path)
{
    const char *keys[ORIGIN_MAX_DEPTH]; /* a ring of the last that were met, which are the path's first */
    size_t count = 0;

    for (node = node_unwrap(node); node->kind != NODE_NAME && !program_named_global(program, node);
         node = node_unwrap(node->child)) {
        if (!unit_spend(program->unit, 1))
            return NULL;
        if (node->kind == NODE_ATTRIBUTE || node->kind == NODE_SUBSCRIPT) {
            keys[count++ % COUNT_OF(keys)] = program_key(program, node);
        } else if (node->kind == NODE_CALL && is_lookup(node)) {
            keys[count++ % COUNT_OF(keys)] = NULL;
            node = node->child;
        } else if (node->kind != NODE_WALRUS) {
            return NULL;
        }
    }
    *path = (struct key_path){0};
    while (count > 0)
        key_path_add(path, keys[--count % COUNT_OF(keys)]);
    return node->kind == NODE_NAME ? program_variable(program, node) : program_named_global(program, node);
}

void program_refuse_nesting(struct taint_program *program, const struct node *node)
{
    unit_set_fault(program->unit, FAULT_LIMIT, node->first->start,
                   "this is nested too deeply for the rule %s; split it into statements",
                   program->unit->rule);
}

static void add_alias(struct taint_program *program, struct variable *variable, struct alias alias)
{
    void **first =
        pair_map_slot(&program->facts, alias.here.links > 0 ? &part_alias_fact : &whole_alias_fact, variable);

    alias.next = *first;
    *first = memcpy(ARENA_NEW(program->unit->arena, struct alias), &alias, sizeof(alias));
}

/* Follows a value into the expressions that it may be, or may hold. Recursion is bounded by `depth`. */
static void link_value(struct taint_program *program, struct variable *variable, struct key_path here,
                       struct node *value, bool is_element, size_t depth)
{
    struct key_path there;
    struct variable *other = program_place(program, value, &there);

    value = node_unwrap(value);
    if (other && other != variable) {
        if (is_element)
            key_path_add(&there, NULL);
        add_alias(program, variable, (struct alias){here, other, there, true, NULL});
        add_alias(program, other, (struct alias){there, variable, here, false, NULL});
    }
    if (depth == MAX_ALIAS_DEPTH)
        program_refuse_nesting(program, value);
    if (other || program->unit->fault)
        return;
    if (value->kind == NODE_ASSIGNMENT) {
        link_value(program, variable, here, value->child, is_element, depth + 1);
        link_value(program, variable, here, node_last_child(value), is_element, depth + 1);
    } else if (value->kind == NODE_PAIR) {
        if (!is_element)
            key_path_add(&here, program_item_key(program, value->child));
        link_value(program, variable, here, value->child->next, false, depth + 1);
    } else if (value->kind == NODE_BOOLEAN || value->kind == NODE_CONDITIONAL ||
               value->kind == NODE_DICTIONARY || node_is_sequence(value)) {
        if (node_is_sequence(value) && !is_element)
            key_path_add(&here, NULL);
        FOR_CHILDREN (child, value)
            if (value->kind != NODE_CONDITIONAL || child != value->child->next)
                link_value(program, variable, here, child, is_element && !node_is_sequence(value), depth + 1);
    }
}

static void link_names(struct taint_program *program, struct node *target, struct node *value)
{
    struct key_path here;
    struct variable *variable = program_place(program, target, &here);

    if (variable)
        link_value(program, variable, here, value, false, 0);
}

/* The order of statements plays no part: two names that are ever bound to one object are aliases. */
static void find_aliases(struct taint_program *program)
{
    struct unit *unit = program->unit;
    struct key_path here = {0};

    for (struct variable *variable = program->search->resolver->flow.scopes.variables; variable;
         variable = variable->next)
        for (const struct binding *binding = variable->bindings; binding; binding = binding->next)
            if (binding->value)
                link_value(program, variable, here, binding->value, binding->kind == BINDING_ELEMENT, 0);
    for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++) {
        bool is_store = node->kind == NODE_ASSIGNMENT && node->child->kind != NODE_NAME;
        bool is_append = node->kind == NODE_CALL && node->child->kind == NODE_ATTRIBUTE &&
                         node->child->next->child && string_is(node_attribute(node->child), "append");
        struct variable *variable =
            is_store || is_append ? program_place(program, is_store ? node->child : node->child->child, &here)
                                  : NULL;

        if (node->kind == NODE_WALRUS)
            link_names(program, node->child, node->child->next);
        if (node->kind == NODE_AS && !(node->flags & NODE_IN_PATTERN) && node->parent->kind != NODE_EXCEPT)
            link_names(program, node->child->next, node->child);
        if (is_append)
            key_path_add(&here, NULL);
        if (variable)
            link_value(program, variable, here, is_store ? node_last_child(node) : node->child->next->child,
                       false, 0);
    }
}

const struct alias *program_aliases(struct taint_program *program, const struct variable *variable,
                                    bool of_parts)
{
    if (!program->has_aliases)
        find_aliases(program);
    program->has_aliases = true;
    return pair_map_get(&program->facts, of_parts ? &part_alias_fact : &whole_alias_fact, variable);
}

bool program_has_method(const struct taint_program *program, const char *name)
{
    return pair_map_get(&program->facts, &method_fact, name);
}

bool program_has_several_methods(const struct taint_program *program, const char *name)
{
    return pair_map_get(&program->facts, &several_fact, name);
}

bool program_stores_attribute(const struct taint_program *program, const char *name)
{
    return pair_map_get(&program->facts, &stored_fact, name);
}

bool program_holds_attribute(struct taint_program *program, const struct variable *variable)
{
    void **known = pair_map_slot(&program->facts, &holder_fact, variable);

    if (!*known) {
        bool *answer = *known = ARENA_NEW(program->unit->arena, bool);

        for (const struct binding *binding = variable->bindings; binding; binding = binding->next)
            *answer |= binding->kind == BINDING_VALUE && binding->value->kind == NODE_ATTRIBUTE;
    }
    return *(bool *)*known;
}

static void read_formals(struct arena *arena, struct node *list, struct formals *formals)
{
    enum formal_kind usual = FORMAL_PLAIN;
    bool has_slash = false;

    FOR_CHILDREN (parameter, list) {
        struct node *last = node_last_child(parameter);
        struct formal formal = {parameter, last && node_follows(last, "=") ? last : NULL, usual};

        if (token_is(parameter->first, "/") && !has_slash) {
            has_slash = true;
            FOR_EACH (earlier, *formals)
                earlier->kind = FORMAL_POSITIONAL_ONLY;
        }
        if (token_is(parameter->first, "**"))
            formal.kind = FORMAL_KEYWORDS;
        if (node_is_starred(parameter) || token_is(parameter->first, "*")) {
            formal.kind = FORMAL_REST;
            usual = FORMAL_KEYWORD_ONLY;
        }
        while (formal.name->child)
            formal.name = formal.name->child;
        if (formal.name->kind == NODE_NAME)
            *ARENA_APPEND(arena, formals) = formal;
    }
}

struct formals program_formals(struct taint_program *program, struct node *function)
{
    void **known = pair_map_slot(&program->facts, &formals_fact, function);

    if (!*known) {
        *known = ARENA_NEW(program->unit->arena, struct formals);
        FOR_CHILDREN (child, function)
            if (child->kind == NODE_PARAMETERS)
                read_formals(program->unit->arena, child, *known);
    }
    return *(struct formals *)*known;
}

struct node *program_definition_of(const struct binding *binding)
{
    struct node *parent = binding->name->parent;

    if (binding->kind == BINDING_VALUE && node_unwrap(binding->value)->kind == NODE_LAMBDA)
        return node_unwrap(binding->value);
    return parent->kind == NODE_FUNCTION || parent->kind == NODE_CLASS ? parent : NULL;
}

struct node *program_class_of(const struct node *function)
{
    struct node *outer = function->parent;

    if (function->scope->kind != SCOPE_CLASS)
        return NULL;
    while (outer->kind != NODE_CLASS)
        outer = outer->parent;
    return outer;
}

struct node *program_decorators_of(const struct node *definition)
{
    struct node *first = definition->parent->child;

    return first->kind == NODE_DECORATOR ? first : NULL;
}

const char *program_last_name(const struct node *node)
{
    return node->kind == NODE_NAME || node->kind == NODE_ATTRIBUTE ? node->last->word : "";
}

const struct scope *program_owner_of(const struct scope *scope)
{
    while (scope->kind == SCOPE_CLASS || scope->kind == SCOPE_COMPREHENSION)
        scope = scope->parent;
    return scope;
}
