#include "analyzer/python/lookalikes/lookalike.h"

#include "analyzer/python/lookalikes/descriptions.h"
#include "analyzer/python/lookalikes/own_objects.h"
#include "analyzer/python/lookalikes/type_hints.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/named_imports.h"
#include "analyzer/python/names/proofs/sure_bindings.h"
#include "analyzer/python/names/proofs/tampering.h"
#include "analyzer/python/names/uses.h"

#define TYPE_HINTS "typing.get_type_hints"

/* What their star imports bind is the same as their attributes, which the rules on names see. */
static const char *const known_stars[] = {"os",     "posix",   "sys",     "builtins", "gc",        "inspect",
                                          "timeit", "marshal", "pkgutil", "cProfile", "importlib", NULL};

/* The expression that the reference is, if it is written out as a name or an attribute; else NULL. */
static struct node *expression_of(const struct reference *reference)
{
    struct node *node = reference->node;

    if (reference->kind != REFERENCE_ATTRIBUTE)
        return reference->is_direct && !(node->flags & NODE_IN_PATTERN) ? node : NULL;
    return node->parent->kind == NODE_ATTRIBUTE && !node->next ? node->parent : NULL;
}

/* For `from a import b`: each read of b is a reference of its own, and is judged there. */
static bool is_judged_where_read(struct proof *proof, const struct reference *reference)
{
    const struct node *name = reference->node;

    if (name->kind != NODE_NAME || name->parent->kind != NODE_DOTTED || reference->kind == REFERENCE_ESCAPE)
        return false;

    const struct node *item =
        name->parent->parent->kind == NODE_RENAMED ? name->parent->parent : name->parent;
    if (item->parent->kind != NODE_IMPORT_FROM || item == item->parent->child ||
        item->parent->child->kind == NODE_RELATIVE)
        return false;

    const struct variable *variable =
        proof_variable(proof, item->kind == NODE_RENAMED ? item->child->next : name);
    return proof_sees_reads(proof, variable) && proof_reads(proof, variable);
}

/* The attribute of `from importlib import import_module`, which is also reported by its full name. */
static bool is_imported_from(const struct node *name, const char *module)
{
    const struct node *statement = name;

    while (statement->kind == NODE_NAME || statement->kind == NODE_DOTTED || statement->kind == NODE_RENAMED)
        statement = statement->parent;
    return statement->kind == NODE_IMPORT_FROM && statement->child->first == statement->child->last &&
           string_is(statement->child->first->word, module);
}

static bool has_name(const struct node *node, const char *name)
{
    FOR_MEMBERS (member, node->cell)
        if (member->name->certainty == CERTAINTY_SURE && string_is(member->name->text, name))
            return true;
    return false;
}

static bool has_star(const struct resolver *resolver, const char *module)
{
    FOR_MEMBERS (star, &resolver->flow.stars)
        if (string_is(star->name->text, module))
            return true;
    return false;
}

static bool is_literal(struct proof *proof, const struct node *node, const char *const *texts)
{
    return node && node->kind == NODE_STRING && node->last == node->first + 2 && !node_is_starred(node) &&
           glob_matches_any(texts, token_text(proof->resolver->flow.scopes.unit, node->first + 1));
}

/* A notebook that is saved as a script starts with this. It only imports one of matplotlib's back ends. */
static bool is_matplotlib_magic(struct proof *proof, const struct node *call)
{
    const struct node *magic =
        call && call->child->next->kind == NODE_ARGUMENTS ? call->child->next->child : NULL;

    return is_literal(proof, magic, WORDS("matplotlib")) &&
           is_literal(proof, magic->next, WORDS("inline", "notebook", "widget", "agg"));
}

static bool is_constant_import(struct proof *proof, const struct reference *reference)
{
    bool is_attribute = reference->kind == REFERENCE_ATTRIBUTE;
    const char *name = is_attribute && string_is(reference->name, "import_module") ? "importlib.import_module"
                                                                                   : reference->name;
    struct node *node = expression_of(reference);

    if (node && reference->kind == REFERENCE_NAME && string_is(dotted_leaf(name), "run_line_magic"))
        return is_matplotlib_magic(proof, argument_call_of(node));
    if (reference->kind == REFERENCE_ESCAPE || !named_imports_is_importer(name))
        return false;
    if (!node)
        return (!is_attribute || is_imported_from(reference->node, "importlib")) &&
               is_judged_where_read(proof, reference);
    return has_name(node, name) && named_imports_are_known(proof, name, node);
}

static bool is_own_class(struct proof *proof, const struct reference *reference)
{
    struct node *node = expression_of(reference);

    if (reference->kind == REFERENCE_ATTRIBUTE)
        return node && node == node->parent->child && own_objects_lists_subclasses(proof, node->parent);
    if (reference->kind == REFERENCE_ESCAPE || !string_is(reference->name, TYPE_HINTS))
        return false;
    return node ? type_hints_are_plain(proof, node) : is_judged_where_read(proof, reference);
}

static bool is_description(struct proof *proof, const struct reference *reference)
{
    struct node *node = expression_of(reference);

    if (reference->kind == REFERENCE_ESCAPE)
        return node && string_is(reference->name, NAME_MAIN) && tampering_only_searches(proof, node);
    if (!descriptions_know(reference->name))
        return false;
    if (!node)
        return reference->kind != REFERENCE_ATTRIBUTE && is_judged_where_read(proof, reference);
    return descriptions_are_all_that_is_read(proof, reference->name, node);
}

/* `from re import *` binds compile. */
static bool is_compile_of_re(struct proof *proof, const struct variable *variable, const struct node *name)
{
    const struct node *module = proof->resolver->flow.scopes.unit->nodes;
    bool is_bound = false;

    if (!string_is(variable->name, "compile") || variable->bindings || has_star(proof->resolver, "builtins"))
        return false;
    proof->spoilers |= TAMPERING_LIBRARIES;
    for (const struct node *statement = module->child;
         statement && statement->last < name->first && proof_step(proof); statement = statement->next)
        is_bound = is_bound || (is_imported_from(statement, "re") && uses_is_star_import(statement->child));
    return is_bound;
}

/*
 * Whatever binds the variable to the real thing is a reference of its own. So this only has to show that the
 * read does not fall back to a builtin or a star import.
 */
static bool is_own_variable(struct proof *proof, const struct reference *reference, const struct node *name)
{
    const struct variable *variable = proof_variable(proof, name);
    bool is_builtin = starts_with(bytes_of(reference->name), "builtins.");

    if (!string_is(dotted_leaf(reference->name), variable->name) || is_dunder(bytes_of(variable->name)) ||
        (!is_builtin && reference->certainty != CERTAINTY_GUESS))
        return false;
    if (variable->scope->kind == SCOPE_CLASS)
        return proof_sees_namespace(proof, name) && sure_bindings_reach(proof, name);
    /* For a builtin, lookalike_revoke watches the later blocks. */
    if (proof->resolver->flow.scopes.unit->file || (!is_builtin && !proof_sees_writes(proof, name)))
        return false;
    proof->spoilers |= TAMPERING_WRITES_GLOBALS | (variable->remembered ? TAMPERING_GLOBAL_STATEMENT : 0);
    return variable->scope->kind == SCOPE_MODULE &&
           (sure_bindings_reach(proof, name) || is_compile_of_re(proof, variable, name));
}

static bool is_same_spelling(struct proof *proof, const struct reference *reference)
{
    struct node *node = expression_of(reference);

    if (!node)
        return false;
    if (reference->kind != REFERENCE_ATTRIBUTE)
        return reference->kind == REFERENCE_NAME && node->kind == NODE_NAME &&
               is_own_variable(proof, reference, node);
    if (is_dunder(bytes_of(reference->name)))
        return false;
    /* To set an attribute gives nothing. */
    return ((node->flags & NODE_IS_TARGET) && node->parent->kind != NODE_AUGMENTED) ||
           own_objects_holds_only_data(proof, node->child);
}

static bool is_star_import(struct proof *proof, const struct reference *reference)
{
    proof->spoilers |= TAMPERING_READS_VARIABLES;
    return reference->kind == REFERENCE_ESCAPE && uses_is_star_import(reference->node) &&
           string_in(reference->name, known_stars) && !proof->resolver->flow.scopes.unit->file;
}

static bool (*const provers[LOOKALIKE_COUNT])(struct proof *proof, const struct reference *reference) = {
    [LOOKALIKE_CONSTANT_IMPORT] = is_constant_import, [LOOKALIKE_OWN_CLASS] = is_own_class,
    [LOOKALIKE_DESCRIPTION] = is_description,         [LOOKALIKE_SAME_SPELLING] = is_same_spelling,
    [LOOKALIKE_STAR_IMPORT] = is_star_import,
};

bool lookalike_is(struct resolver *resolver, unsigned kinds, const struct reference *reference)
{
    for (size_t kind = 0; kind < LOOKALIKE_COUNT; kind++) {
        struct proof proof = {.resolver = resolver};

        if (!(kinds & LOOKALIKE_BIT(kind)) || !provers[kind](&proof, reference))
            continue;
        tampering_find(resolver);
        if (proof_is_unspoiled(&proof))
            return true;
    }
    return false;
}

/* Where the block may unbind the global, or bind it by a star import; else NULL. */
static struct node *find_unbinding(struct resolver *resolver, const char *name)
{
    struct unit *unit = resolver->flow.scopes.unit;
    const char *word = interner_find(&unit->strings, bytes_of(name));
    const struct variable *variable =
        word && !unit->file ? scopes_global(&resolver->flow.scopes, word) : NULL;

    for (const struct binding *binding = variable ? variable->bindings : NULL; binding;
         binding = binding->next)
        if (binding_unbinds(binding))
            return binding->name;
    if (resolver->after_stars && !unit->file && has_star(resolver, "builtins"))
        return unit->nodes->child;
    return resolver->tampering & TAMPERING_WRITES_GLOBALS ? unit->nodes->child : NULL;
}

void lookalike_revoke(struct resolver *resolver,
                      void (*on_revoked)(void *context, enum lookalike kind,
                                         const struct reference *reference),
                      void *context)
{
    struct unit *unit = resolver->flow.scopes.unit;
    const json_t *paths = resolver->remembered_paths;

    if (!unit->nodes->child)
        return;
    for (const char *const *builtin = qualified_name_builtins(); paths && *builtin; builtin++) {
        struct node *node = json_object_get(paths, *builtin) ? find_unbinding(resolver, *builtin) : NULL;

        if (node)
            on_revoked(context, LOOKALIKE_SAME_SPELLING,
                       &(struct reference){.kind = REFERENCE_NAME,
                                           .name = arena_printf(unit->arena, "builtins.%s", *builtin),
                                           .certainty = CERTAINTY_SURE,
                                           .node = node});
    }
    if (!(resolver->tampering & TAMPERING_READS_VARIABLES))
        return;
    JSON_FOR_EACH_MEMBER (module, certainty, (json_t *)resolver->remembered_stars)
        on_revoked(context, LOOKALIKE_STAR_IMPORT,
                   &(struct reference){.kind = REFERENCE_ESCAPE,
                                       .name = module,
                                       .certainty = (enum certainty)json_integer_value(certainty),
                                       .node = unit->nodes->child});
}
