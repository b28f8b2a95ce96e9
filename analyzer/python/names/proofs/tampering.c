#include "analyzer/python/names/proofs/tampering.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/origins.h"
#include "analyzer/python/names/proofs/sure_bindings.h"
#include "analyzer/python/names/uses.h"

enum {
    OPENS_GLOBALS = TAMPERING_READS_VARIABLES | TAMPERING_WRITES_GLOBALS,
    REPLACES_ANYTHING = OPENS_GLOBALS | TAMPERING_BUILTINS | TAMPERING_LIBRARIES
};

/* Every module whose members some proof takes on trust. */
static const char *const trusted_libraries[] = {
    "abc",      "argparse",  "collections", "dataclasses", "datetime",  "decimal", "dis",
    "enum",     "fractions", "functools",   "inspect",     "numpy",     "pandas",  "pathlib",
    "pprint",   "pydantic",  "re",          "torch",       "traceback", "types",   "typing",
    "unittest", "uuid",      "linecache",   "ast",         "threading", NULL};

/* A star import from any other package may put anything under any name. */
static const char *const plain_star_packages[] = {
    "abc",         "bisect",     "builtins", "cProfile", "cmath",     "collections", "copy",
    "dataclasses", "datetime",   "decimal",  "enum",     "fractions", "functools",   "gc",
    "heapq",       "importlib",  "inspect",  "io",       "itertools", "json",        "marshal",
    "math",        "matplotlib", "numpy",    "operator", "os",        "pandas",      "pathlib",
    "pkgutil",     "posix",      "pylab",    "random",   "re",        "scipy",       "statistics",
    "string",      "sympy",      "sys",      "time",     "timeit",    "typing",      NULL};

static const char *const namespace_functions[] = {"builtins.globals", "builtins.locals", "builtins.vars",
                                                  NULL};
static const char *const changing_functions[] = {"builtins.setattr", "builtins.delattr",
                                                 "builtins.isinstance", "unittest.mock.patch.object", NULL};
static const char *const descriptive_attributes[] = {"__name__", "__doc__", "__file__", "__version__", NULL};
static const char *const class_makers[] = {"builtins.type", "abc.ABCMeta", "types.new_class",
                                           "dataclasses.make_dataclass", NULL};

const char *const tampering_table_methods[] = {
    "assign", "astype", "copy",   "drop", "drop_duplicates", "dropna",      "fillna",      "head",
    "merge",  "rename", "sample", "tail", "set_index",       "reset_index", "sort_values", NULL};
/* Those return what these give them. */
static const char *const inner_table_methods[] = {"_*",         "take",    "where", "reindex*",
                                                  "sort_index", "groupby", "iter*", NULL};

static const struct {
    const char *word;
    unsigned tampering;
} words[] = {
    {"__func__", TAMPERING_CLASSES},
    {"__get__", TAMPERING_CLASSES},
    {"__new__", TAMPERING_CLASSES},
    {"__bases__", TAMPERING_CLASSES},
    {"__class_getitem__", TAMPERING_CLASSES},
    {"__subclasshook__", TAMPERING_CLASSES},
    {"__mro_entries__", TAMPERING_MIXINS},
    {"__finalize__", TAMPERING_TABLES},
    {"_member_map_", TAMPERING_ANNOTATIONS},
    {"__wrapped__", TAMPERING_CLASSES | TAMPERING_ANNOTATIONS},
    {"unwrap", TAMPERING_CLASSES},
    {"update_wrapper", TAMPERING_ANNOTATIONS},
    {"__annotate__", TAMPERING_ANNOTATIONS},
    {"get_annotations", TAMPERING_ANNOTATIONS},
    {"__forward_code__", TAMPERING_ANNOTATIONS},
    {"__args__", TAMPERING_ANNOTATIONS},
    {"setattr", TAMPERING_ANNOTATIONS},
    {"__setattr__", TAMPERING_ANNOTATIONS},
    {"__module__", TAMPERING_ANNOTATIONS},
};

static bool test_loader(struct proof *proof, struct origin origin);
static const struct question is_loader = {test_loader};

static bool test_loader(struct proof *proof, struct origin origin)
{
    const struct node *node = origin.node;

    if (origin.kind != ORIGIN_VALUE)
        return false;
    if (node->kind == NODE_CALL)
        return proof_is_library(proof, node->child, WORDS("unittest.TestLoader"));
    if (proof_is_library(proof, node, WORDS("unittest.defaultTestLoader")))
        return true;
    proof->spoilers |= TAMPERING_REFLECTION;
    return node->kind == NODE_NAME && !proof_is_stored(proof, "__class__") &&
           origins_all(proof, node, &is_loader);
}

bool tampering_only_searches(struct proof *proof, struct node *node)
{
    const struct node *call = proof_call_with(node->parent->kind == NODE_KEYWORD ? node->parent : node);
    struct node *callee = call ? call->child : NULL;

    if (!callee || call->child->next->child != (node->parent->kind == NODE_KEYWORD ? node->parent : node))
        return false;
    if (callee->kind == NODE_ATTRIBUTE && string_is(node_attribute(callee), "loadTestsFromModule"))
        return !proof_is_stored(proof, node_attribute(callee)) &&
               test_loader(proof, (struct origin){ORIGIN_VALUE, callee->child, NULL});
    if (proof_is_library(proof, callee, WORDS("inspect.getmembers")))
        return node->next &&
               proof_is_library(
                   proof, node->next->kind == NODE_KEYWORD ? node->next->child->next : node->next,
                   WORDS("inspect.isclass", "inspect.isfunction", "inspect.iscoroutinefunction"));
    return (node->parent->kind != NODE_KEYWORD || string_is(node->parent->first->word, "module")) &&
           proof_is_library(proof, callee, WORDS("unittest.main", "unittest.findTestCases"));
}

/* What it means to change a member of this module, or of a class or a module in it. */
static unsigned change_of(const char *name)
{
    struct bytes root = dotted_root(name);

    if (bytes_equal(root, bytes_of(NAME_MAIN)))
        return OPENS_GLOBALS;
    if (bytes_equal(root, bytes_of("builtins")))
        return TAMPERING_BUILTINS;
    return glob_matches_any(trusted_libraries, root) ? TAMPERING_LIBRARIES : 0;
}

static bool is_given_to(const struct node *node, const char *const *functions)
{
    const struct node *call = proof_call_with(node);
    const struct cell *callee = call && node == node->parent->child ? call->child->cell : NULL;

    FOR_MEMBERS (member, callee)
        if (string_in(member->name->text, functions))
            return true;
    return false;
}

static bool has_member_set(const struct node *node)
{
    return (node->parent->kind == NODE_ATTRIBUTE && (node->parent->flags & NODE_IS_TARGET)) ||
           is_given_to(node, changing_functions);
}

/* mock.patch replaces what a string names. */
static unsigned find_in_patch(struct resolver *resolver, struct node *patch)
{
    struct node *call = argument_call_of(patch);
    struct node *target = call ? argument_find(resolver->flow.scopes.unit, call, 0, "target").node : NULL;
    struct constants names = constants_of(&resolver->folding, target);
    unsigned found = 0;

    if (patch->parent->kind == NODE_ATTRIBUTE || (target && target->cell && target->cell->members))
        return 0;
    if (!constants_are_known(names))
        return REPLACES_ANYTHING;
    for (const struct constant *name = names.first; name; name = name->next) {
        const char *text = name->text.data;

        if (!string_in(text, WORDS("builtins.input", "builtins.open")))
            found |=
                change_of(text) | (strstr(text, ".builtins") || strstr(text, "__") ? REPLACES_ANYTHING : 0);
    }
    return found;
}

static unsigned find_in_use(struct resolver *resolver, const struct cell *cell,
                            const struct qualified_name *name)
{
    struct node *node = cell->node;
    const char *leaf = dotted_leaf(name->text);
    bool is_module = leaf == name->text;
    bool is_own_cell = node->cell == cell;

    if (name->owner && is_dunder(bytes_of(leaf)) && !string_in(leaf, descriptive_attributes) &&
        !strchr(name->owner->text, '.') && change_of(name->text))
        return change_of(name->text);
    if (string_in(name->text, namespace_functions))
        return uses_escapes(resolver, cell) ? OPENS_GLOBALS : 0;
    if (is_own_cell && glob_matches_any(WORDS("*mock.patch", "*mock.patch.dict", "*mock.patch.multiple"),
                                        bytes_of(name->text)))
        return find_in_patch(resolver, node);
    if (!is_module && memchr(name->text, '.', (size_t)(leaf - name->text) - 1))
        return 0;
    if (is_own_cell && has_member_set(node) &&
        (is_module || !is_given_to(node, WORDS("builtins.isinstance"))))
        return change_of(name->text);
    if (string_is(name->text, NAME_MAIN))
        return TAMPERING_READS_VARIABLES;
    return is_module && !uses_is_star_import(node) && uses_escapes(resolver, cell) ? change_of(name->text)
                                                                                   : 0;
}

static bool is_base(const struct node *node)
{
    return node->parent->kind == NODE_ARGUMENTS && node->parent->parent->kind == NODE_CLASS;
}

/* type(x) only tells a class. */
static bool may_make_class(const struct node *call)
{
    const struct node *list = call->child->next;

    return list->kind == NODE_ARGUMENTS && list->child && (list->child->next || node_is_starred(list->child));
}

static unsigned find_in_class_use(const struct cell *cell, const char *name)
{
    const struct node *call = cell->node->cell == cell ? argument_call_of(cell->node) : NULL;

    if (starts_with(bytes_of(name), "enum."))
        return TAMPERING_ENUMS;
    if (starts_with(bytes_of(name), "pandas.") && is_base(cell->node))
        return TAMPERING_TABLES;
    return call && may_make_class(call) && string_in(name, class_makers) ? TAMPERING_MIXINS : 0;
}

static bool is_real_super(struct resolver *resolver, const struct node *node)
{
    if (node->kind != NODE_CALL || node->child->kind != NODE_NAME || !string_is(node->first->word, "super"))
        return false;

    const struct variable *variable = scopes_look_up(&resolver->flow.scopes, node->child).variable;
    return !variable->bindings && !variable->is_assigned;
}

static unsigned find_in_attribute(struct resolver *resolver, struct node *attribute)
{
    const char *word = node_attribute(attribute);

    /* To initialise a ForwardRef again gives it other text. */
    if (string_is(word, "__init__") && !is_real_super(resolver, attribute->child) &&
        !is_given_to(attribute, WORDS("typing.get_type_hints")))
        return TAMPERING_ANNOTATIONS | (attribute->flags & NODE_IS_TARGET ? TAMPERING_CLASSES : 0);
    if (!(attribute->flags & NODE_IS_TARGET) || string_in(word, descriptive_attributes))
        return 0;
    if (is_dunder(bytes_of(word)))
        return TAMPERING_CLASSES;
    return string_in(word, tampering_table_methods) || glob_matches_any(inner_table_methods, bytes_of(word))
               ? TAMPERING_TABLES
               : 0;
}

/* type(A)(name, bases, members), or the same through A.__class__. */
static bool calls_a_metaclass(const struct node *call)
{
    const struct node *callee = call->child;

    return may_make_class(call) && (string_is(callee->last->word, "__class__") ||
                                    (callee->kind == NODE_CALL && string_is(callee->first->word, "type")));
}

static unsigned find_in_nodes(struct resolver *resolver)
{
    struct unit *unit = resolver->flow.scopes.unit;
    unsigned found = 0;

    for (struct node *node = unit->nodes + 1; node < unit->nodes + unit->node_count; node++) {
        if (node->kind == NODE_ATTRIBUTE)
            found |= find_in_attribute(resolver, node);
        if (node->kind == NODE_CALL && calls_a_metaclass(node))
            found |= TAMPERING_MIXINS;
        if (is_base(node) && (node->next || node_is_starred(node)))
            found |= TAMPERING_MIXINS;
    }
    return found;
}

/* Last, since a function that only searches the module must be the real one. */
static unsigned find_in_own_module(struct resolver *resolver)
{
    for (const struct cell *cell = resolver->flow.cells; cell; cell = cell->next) {
        FOR_MEMBERS (member, cell) {
            struct proof proof = {.resolver = resolver};

            if (string_is(member->name->text, NAME_MAIN) && uses_escapes(resolver, cell) &&
                !(cell->node->cell == cell && tampering_only_searches(&proof, cell->node) &&
                  proof_is_unspoiled(&proof)))
                return OPENS_GLOBALS;
        }
    }
    return 0;
}

/* The proof that TAMPERING_ANNOTATIONS spoils is also spoiled by all that could replace print. */
static bool is_printed_attribute(struct resolver *resolver, const struct node *name)
{
    const struct node *call =
        name->parent->kind == NODE_ATTRIBUTE && !name->next ? proof_call_with(name->parent) : NULL;

    return call &&
           proof_is_library(&(struct proof){.resolver = resolver}, call->child, WORDS("builtins.print"));
}

/* `@wraps(f)` alone changes only a function that no proof takes for the block's own. */
static bool only_wraps_a_definition(const struct node *name)
{
    struct node *parent = name->parent;
    const struct node *call = parent->kind == NODE_ATTRIBUTE ? parent->parent : parent;

    if (parent->kind == NODE_DOTTED)
        return parent->parent->kind == NODE_IMPORT_FROM;
    return call->kind == NODE_CALL && call->child->last == name->last && decorated_only_by(call);
}

/* Each name in the text is interned, and so is each attribute that a constant string names. */
static unsigned find_in_words(struct resolver *resolver)
{
    struct unit *unit = resolver->flow.scopes.unit;
    const char *annotations = interner_find(&unit->strings, bytes_of("__annotations__"));
    const char *held = interner_find(&unit->strings, bytes_of("obj"));
    const char *wraps = interner_find(&unit->strings, bytes_of("wraps"));
    bool is_reflective = resolver->is_reflective || resolver->names_attributes_by_text;
    unsigned found = is_reflective ? TAMPERING_REFLECTION : 0;

    for (size_t i = 0; i < COUNT_OF(words); i++)
        found |= interner_find(&unit->strings, bytes_of(words[i].word)) ? words[i].tampering : 0;
    found |= is_reflective && (annotations || wraps) ? TAMPERING_ANNOTATIONS : 0;
    found |= is_reflective && held ? TAMPERING_ERRORS : 0;
    for (const struct node *node = unit->nodes;
         (annotations || held || wraps) && node < unit->nodes + unit->node_count; node++) {
        if (node->kind != NODE_NAME)
            continue;
        if (node->first->word == annotations && !is_printed_attribute(resolver, node))
            found |= TAMPERING_ANNOTATIONS;
        if (node->first->word == wraps && !only_wraps_a_definition(node))
            found |= TAMPERING_ANNOTATIONS;
        if (node->first->word == held &&
            ((node->parent->kind == NODE_ATTRIBUTE && !node->next) || (node->flags & NODE_IN_PATTERN)))
            found |= TAMPERING_ERRORS;
    }
    return found;
}

static unsigned find_in_variables(const struct resolver *resolver)
{
    /* An uploaded file's stars and functions bind its own globals, not the block's. */
    bool is_block = !resolver->flow.scopes.unit->file;
    unsigned found = !resolver->opens_globals ? 0 : is_block ? OPENS_GLOBALS : TAMPERING_READS_VARIABLES;

    FOR_MEMBERS (star, is_block ? &resolver->flow.stars : NULL)
        if (star->name->certainty == CERTAINTY_SURE &&
            !glob_matches_any(plain_star_packages, dotted_root(star->name->text)))
            found |= TAMPERING_WRITES_GLOBALS;
    for (const struct variable *variable = resolver->flow.scopes.variables; variable;
         variable = variable->next) {
        bool is_global = is_block && variable->scope->kind == SCOPE_MODULE;

        found |= string_is(variable->name, "__subclasses__") ? TAMPERING_CLASSES : 0;
        for (const struct binding *binding = is_global ? variable->bindings : NULL; binding;
             binding = binding->next)
            found |= binding_is_deferred(binding) ? TAMPERING_GLOBAL_STATEMENT : 0;
    }
    return found;
}

/* An uploaded dis.py is imported in the library's place. */
static unsigned find_in_file_name(const char *file)
{
    unsigned found = 0;

    for (const char *part = file; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL) {
        struct bytes module = {part, strcspn(part, "./")};

        found |= glob_matches_any(trusted_libraries, module) ? TAMPERING_LIBRARIES : 0;
        found |= glob_matches_any(plain_star_packages, module) ? TAMPERING_WRITES_GLOBALS : 0;
    }
    return found;
}

void tampering_find(struct resolver *resolver)
{
    struct unit *unit = resolver->flow.scopes.unit;

    if (resolver->knows_tampering)
        return;
    resolver->knows_tampering = true;
    resolver->tampering = find_in_words(resolver) | find_in_nodes(resolver) | find_in_variables(resolver) |
                          find_in_file_name(unit->file);
    for (const struct cell *cell = resolver->flow.cells; cell && unit_step(unit); cell = cell->next)
        FOR_MEMBERS (member, cell)
            resolver->tampering |=
                find_in_use(resolver, cell, member->name) | find_in_class_use(cell, member->name->text);
    if (resolver->tampering & TAMPERING_READS_VARIABLES)
        resolver->tampering |= find_in_own_module(resolver);
}
