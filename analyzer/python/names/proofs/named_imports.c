#include "analyzer/python/names/proofs/named_imports.h"

#include <ctype.h>

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/origins.h"
#include "analyzer/python/names/proofs/sequences.h"
#include "protocol/field.h"

#define LOADED_MODULES "sys.modules"
#define RELOAD "importlib.reload"

static const struct importer {
    const char *function;
    const char *keyword; /* of the module's name */
} importers[] = {
    {"importlib.import_module", "name"},
    {"pytest.importorskip", "modname"},
    {LOADED_MODULES, NULL},
    {RELOAD, NULL},
};

/* A proof that also collects the strings. */
struct search {
    struct proof proof; /* first, so that a test can get from it to the rest */
    struct texts found;
};

static bool test_text(struct proof *proof, struct origin origin);
static bool test_fixed(struct proof *proof, struct origin origin);
static bool test_elements(struct proof *proof, struct origin origin);
static const struct question is_text = {test_text};
static const struct question is_fixed = {test_fixed};
static const struct question has_texts = {test_elements};

static bool add_text(struct proof *proof, struct bytes text)
{
    struct unit *unit = proof->resolver->flow.scopes.unit;

    if (text.length > NAME_MAX_LENGTH || memchr(text.data, '\0', text.length) || !proof_step(proof))
        return false;
    *ARENA_APPEND(unit->arena, &((struct search *)proof)->found) = interner_add(&unit->strings, text);
    return true;
}

static bool is_own_module_name(struct proof *proof, const struct node *name)
{
    const struct variable *variable = proof_variable(proof, name);

    return string_is(variable->name, "__name__") && !variable->bindings && !variable->is_assigned &&
           !json_object_get(variable->remembered, "names") && proof_sees_namespace(proof, name) &&
           proof_sees_writes(proof, name);
}

/* Whether it is made of literals, and of variables that hold only such, by operators and strings' methods. */
static bool is_fixed_expression(struct proof *proof, const struct node *node)
{
    bool outcome = true;

    if (node->kind == NODE_NAME)
        return (node->flags & NODE_IS_UNREAD) || origins_all(proof, node, &is_fixed);
    if (node->kind == NODE_LIST || !proof_enter(proof))
        return false;
    FOR_CHILDREN (child, node)
        outcome = outcome && is_fixed_expression(proof, child);
    return proof_leave(proof, outcome);
}

static bool test_fixed(struct proof *proof, struct origin origin)
{
    return origin.kind == ORIGIN_VALUE && is_fixed_expression(proof, origin.node);
}

static bool add_elements(struct proof *proof, struct node *node);

static bool add_values(struct proof *proof, struct node *node)
{
    node = node_unwrap(node);
    if (node->kind == NODE_NAME)
        return is_own_module_name(proof, node) ? add_text(proof, bytes_of(NAME_MAIN))
                                               : origins_all(proof, node, &is_text);
    if (node->kind == NODE_SUBSCRIPT && node->child->kind == NODE_NAME &&
        node->child->next->kind != NODE_SLICE)
        return add_elements(proof, node->child);
    if (node->kind == NODE_CONDITIONAL)
        return proof_enter(proof) &&
               proof_leave(proof, add_values(proof, node->child) && add_values(proof, node_last_child(node)));

    struct constants values = constants_of(&proof->resolver->folding, node);
    for (const struct constant *value = values.first; value; value = value->next)
        if (constant_is_whole_text(value) && !add_text(proof, value->text))
            return false;
    return constants_are_known(values) && is_fixed_expression(proof, node);
}

/* What is nested must be a tuple, since a loop's variable could change anything else. */
static bool add_displayed(struct proof *proof, const struct node *display)
{
    bool outcome = true;

    if (!proof_enter(proof))
        return false;
    FOR_CHILDREN (element, display)
        outcome = outcome && !node_is_starred(element) &&
                  (element->kind == NODE_TUPLE || element->kind == NODE_PAIR ? add_displayed(proof, element)
                                                                             : add_values(proof, element));
    return proof_leave(proof, outcome);
}

static bool is_display(const struct node *node)
{
    return node->kind >= NODE_TUPLE && node->kind <= NODE_DICTIONARY;
}

/* "numpy pandas".split(). Any other kind of space ends up in a name, which is then no module's. */
static bool add_words(struct proof *proof, struct node *string)
{
    struct constants texts = constants_of(&proof->resolver->folding, string);

    if (string->child || !constants_are_known(texts) ||
        strlen(texts.first->text.data) < texts.first->text.length)
        return false;
    for (const char *at = texts.first->text.data; *(at += strspn(at, " \n")); at += strcspn(at, " \n"))
        if (!add_text(proof, (struct bytes){at, strcspn(at, " \n")}))
            return false;
    return true;
}

static bool add_elements(struct proof *proof, struct node *node)
{
    for (struct node *inner = node; inner && proof_step(proof);) {
        node = node_unwrap(inner);
        inner = sequences_viewed(node) ? sequences_viewed(node) : sequences_copied(proof, node);
    }
    if (node->kind == NODE_NAME)
        return origins_all(proof, node, &has_texts);
    if (sequences_is_method_of_literal(node, "split"))
        return !node->child->next->child && add_words(proof, node->child->child);
    return is_display(node) && add_displayed(proof, node);
}

static bool test_elements(struct proof *proof, struct origin origin)
{
    const struct node *value = origin.kind == ORIGIN_VALUE ? node_unwrap(origin.node) : NULL;

    /* An argument. Where it is bound, the call counts as a read that must leave it unchanged. */
    if (value && value->kind == NODE_NAME && proof_call_with(value))
        return origins_all(proof, value, &has_texts);
    return value && is_display(value) &&
           (value->kind == NODE_TUPLE || sequences_stay_unchanged(proof, origin.target)) &&
           add_displayed(proof, value);
}

static bool test_text(struct proof *proof, struct origin origin)
{
    if (origin.kind == ORIGIN_ELEMENT)
        return add_elements(proof, origin.node);
    return origin.kind == ORIGIN_VALUE && add_values(proof, origin.node);
}

static const struct importer *find_importer(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        if (string_is(name, importers[i].function))
            return &importers[i];
    return NULL;
}

bool named_imports_is_importer(const char *name)
{
    return find_importer(name);
}

void named_imports_watch(struct globs *watched, struct arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        globs_add(watched, arena, importers[i].function, NULL);
}

struct named_import {
    struct node *result; /* NULL if the node makes no import */
    struct node *name;
    struct node *package;
};

static struct named_import find_import(const struct unit *unit, const struct importer *importer,
                                       struct node *node)
{
    struct node *parent = node->parent;
    bool is_table = string_is(importer->function, LOADED_MODULES);

    if (is_table && parent->kind == NODE_SUBSCRIPT && node == parent->child && !node->next->next &&
        !(parent->flags & NODE_IS_TARGET))
        return (struct named_import){parent, node->next, NULL};
    if (is_table && (parent->kind != NODE_ATTRIBUTE || !string_is(node_attribute(parent), "get")))
        return (struct named_import){0};

    struct node *call = argument_call_of(is_table ? parent : node);
    struct node *name = call ? argument_find(unit, call, 0, importer->keyword).node : NULL;
    if (!name)
        return (struct named_import){0};
    return (struct named_import){call, name, is_table ? NULL : argument_find(unit, call, 1, "package").node};
}

/* A list of packages may have "scikit-learn". */
static bool is_module_name(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_-", *at) &&
            (*at != '.' || at == text || at[1] == '.' || !at[1]))
            return false;
    return *text && strlen(text) <= NAME_MAX_LENGTH;
}

/* Leaves the modules' full names in `found`, and returns whether those are all. */
static bool find_modules(struct search *search, const struct named_import *import)
{
    struct unit *unit = search->proof.resolver->flow.scopes.unit;
    struct search packages = {.proof = search->proof};
    bool is_known = add_values(&search->proof, import->name) && search->found.count > 0;
    bool has_package =
        import->package && add_values(&packages.proof, import->package) && packages.found.count == 1;
    size_t count = 0;

    FOR_EACH (text, search->found) {
        const char *name = *text;

        if (*name == '.' && has_package) {
            name = interner_add(&unit->strings,
                                bytes_of(arena_printf(unit->arena, "%s%s", packages.found.items[0], name)));
            search->proof.spoilers |= packages.proof.spoilers;
        }
        if (is_module_name(name))
            search->found.items[count++] = name;
        else
            is_known = false;
    }
    search->found.count = count;
    return is_known;
}

static void link_module(struct resolver *resolver, const char *module, struct node *result)
{
    struct flow *flow = &resolver->flow;
    struct bytes root = dotted_root(module);
    struct cell *cell = flow_extra_cell(flow, result);

    references_report(resolver, REFERENCE_IMPORT, module, result);
    flow_give(flow, &resolver->imported, qualified_name_of(&flow->names, root, CERTAINTY_GUESS));
    flow_give(flow, cell, qualified_name_of(&flow->names, root, CERTAINTY_SURE));
    if (module[root.length])
        cell = references_read_path(resolver, cell, bytes_of(module + root.length + 1), result);
    flow_cell(flow, result)->is_reference = true;
    flow_connect(flow, cell, result->cell, NULL);
}

void named_imports_link(struct resolver *resolver, const struct qualified_name *name, struct node *node)
{
    struct flow *flow = &resolver->flow;
    const struct importer *importer = find_importer(name->text);
    struct named_import import =
        importer ? find_import(flow->scopes.unit, importer, node) : (struct named_import){0};
    struct search search = {.proof = {.resolver = resolver, .is_tentative = true}};

    if (!import.result)
        return;
    if (string_is(importer->function, RELOAD)) {
        flow_connect(flow, flow_cell(flow, import.name), flow_cell(flow, import.result), NULL);
        return;
    }
    find_modules(&search, &import);
    FOR_EACH (module, search.found)
        if (pair_map_add(&resolver->facts, import.result, *module))
            link_module(resolver, *module, import.result);
}

bool named_imports_are_known(struct proof *proof, const char *name, struct node *node)
{
    struct resolver *resolver = proof->resolver;
    const struct importer *importer = find_importer(name);
    struct named_import import =
        importer ? find_import(resolver->flow.scopes.unit, importer, node) : (struct named_import){0};
    struct search search = {.proof = *proof};

    if (!import.result)
        return false;
    /* It only runs a module again that is loaded, and gives back its argument. */
    if (string_is(importer->function, RELOAD))
        return import.name->cell && import.name->cell->members;
    if (!find_modules(&search, &import))
        return false;
    *proof = search.proof;
    FOR_EACH (module, search.found) {
        /* Nobody looks os up in sys.modules but to hide an import. */
        if (!pair_map_get(&resolver->facts, import.result, *module) ||
            (string_is(name, LOADED_MODULES) && qualified_name_is_distinctive(*module)))
            return false;
    }
    return true;
}
