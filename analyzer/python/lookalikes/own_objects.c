#include "analyzer/python/lookalikes/own_objects.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/sequences.h"
#include "analyzer/python/names/proofs/tampering.h"

/* Their modules are among tampering.c's trusted libraries. */
static const char *const plain_bases[] = {
    "builtins.object", "builtins.*Error",   "builtins.*Exception", "builtins.*Warning", "builtins.dict",
    "builtins.list",   "builtins.tuple",    "builtins.set",        "builtins.str",      "builtins.int",
    "builtins.float",  "abc.ABC",           "enum.*Enum",          "enum.*Flag",        "typing.Generic",
    "typing.Protocol", "typing.NamedTuple", "typing.TypedDict",    "unittest.TestCase", "pydantic.BaseModel",
    "torch.nn.Module", "ast.Node*",         "collections.User*",   "threading.Thread",  NULL};
static const char *const plain_decorators[] = {
    "dataclasses.dataclass", "functools.total_ordering", "enum.unique",
    "typing.final",          "typing.runtime_checkable", NULL};
static const char *const table_makers[] = {"pandas.DataFrame",
                                           "pandas.DataFrame.from_dict",
                                           "pandas.DataFrame.from_records",
                                           "pandas.read_csv",
                                           "pandas.read_excel",
                                           "pandas.read_parquet",
                                           "pandas.read_table",
                                           "pandas.read_sql",
                                           "pandas.merge",
                                           NULL};

static bool test_class(struct proof *proof, struct origin origin);
static bool test_data(struct proof *proof, struct origin origin);
static bool test_table(struct proof *proof, struct origin origin);
static bool test_record_class(struct proof *proof, struct origin origin);
static const struct question is_class = {test_class};
static const struct question is_data = {test_data};
static const struct question is_table = {test_table};
static const struct question is_record_class = {test_record_class};

static bool ask(struct proof *proof, struct node *node, const struct question *question)
{
    node = node_unwrap(node);
    if (node->kind == NODE_NAME)
        return origins_all(proof, node, question);
    return proof_enter(proof) &&
           proof_leave(proof, question->test(proof, (struct origin){ORIGIN_VALUE, node, NULL}));
}

static bool has_only_decorators(struct proof *proof, const struct node *definition, const char *const *globs)
{
    for (const struct node *item = definition->parent->child; item->kind == NODE_DECORATOR; item = item->next)
        if (!proof_step(proof) ||
            !proof_is_library(proof, item->child->kind == NODE_CALL ? item->child->child : item->child,
                              globs))
            return false;
    return true;
}

static bool is_plain_base(struct proof *proof, struct node *base)
{
    if (base->kind == NODE_KEYWORD)
        return !string_is(base->first->word, "metaclass") ||
               proof_is_library(proof, base->child->next, WORDS("abc.ABCMeta"));
    if (node_is_starred(base))
        return false;
    return proof_is_library(proof, base->kind == NODE_SUBSCRIPT ? base->child : base, plain_bases) ||
           ask(proof, base, &is_class);
}

static bool is_plain_class(struct proof *proof, const struct node *definition)
{
    proof->spoilers |= TAMPERING_BUILTINS; /* __build_class__ */
    if (definition->kind != NODE_CLASS || !has_only_decorators(proof, definition, plain_decorators))
        return false;
    FOR_CHILDREN (part, definition)
        for (struct node *base = part->kind == NODE_ARGUMENTS ? part->child : NULL; base; base = base->next)
            if (!proof_step(proof) || !is_plain_base(proof, base))
                return false;
    return true;
}

static const struct node *body_of(const struct node *method)
{
    return definition_is_decorated(method) ? method->parent->parent : method->parent;
}

/* Whether only this block can get at the method, and only as an attribute of its class or of an instance. */
static bool stays_in_its_class(struct proof *proof, const struct node *method)
{
    const struct variable *variable = proof_variable(proof, method->child);

    proof->spoilers |= TAMPERING_CLASSES | TAMPERING_READS_VARIABLES;
    return !proof->resolver->in_session && !proof->resolver->flow.scopes.unit->file &&
           variable->scope == method->scope && !proof_reads(proof, variable) &&
           is_plain_class(proof, body_of(method)->parent);
}

/* stays_in_its_class checks the class. */
static bool method_has_only(struct proof *proof, const struct node *method, const char *decorator)
{
    bool knew_class = proof->knows_class;

    proof->knows_class = true;
    bool outcome = has_only_decorators(proof, method, WORDS(decorator));
    proof->knows_class = knew_class;
    return outcome;
}

static bool is_class_method(struct proof *proof, const struct node *method)
{
    if (!definition_is_decorated(method))
        return string_is(method->child->first->word, "__init_subclass__");
    return method_has_only(proof, method, "builtins.classmethod");
}

static bool has_no_arguments(const struct node *call)
{
    return call && call->child->next->kind == NODE_ARGUMENTS && !call->child->next->child;
}

static bool is_method_call(const struct node *node, const char *const *methods)
{
    return node->kind == NODE_CALL && node->child->kind == NODE_ATTRIBUTE &&
           string_in(node_attribute(node->child), methods);
}

/* With an argument it could be type's own method, inherited by a metaclass. */
bool own_objects_lists_subclasses(struct proof *proof, struct node *node)
{
    return is_method_call(node, WORDS("__subclasses__")) && has_no_arguments(node) &&
           ask(proof, node->child->child, &is_class);
}

static struct node *without_copies(struct proof *proof, struct node *node)
{
    for (struct node *inner; proof_step(proof) && (inner = sequences_copied(proof, node));)
        node = inner;
    return node;
}

static bool test_subclass_list(struct proof *proof, struct origin origin)
{
    return origin.kind == ORIGIN_VALUE && sequences_stay_unchanged(proof, origin.target) &&
           own_objects_lists_subclasses(proof, without_copies(proof, origin.node));
}

/* Only enumerate's pairs may be unpacked: to unpack a class gives whatever its metaclass yields. */
static bool is_listed_subclass(struct proof *proof, struct origin origin)
{
    static const struct question is_subclass_list = {test_subclass_list};
    const struct node *loop = origin.target->parent;
    struct node *list = without_copies(proof, origin.node);

    if (node_is_sequence(loop) && origin.node->kind == NODE_CALL &&
        proof_is_library(proof, origin.node->child, WORDS("builtins.enumerate")))
        loop = loop->parent;
    if ((loop->kind != NODE_FOR && loop->kind != NODE_FOR_CLAUSE) || node_is_starred(origin.target))
        return false;
    return list->kind == NODE_NAME ? origins_all(proof, list, &is_subclass_list)
                                   : own_objects_lists_subclasses(proof, list);
}

static bool test_class(struct proof *proof, struct origin origin)
{
    struct node *node = origin.node;

    switch (origin.kind) {
    case ORIGIN_DEFINITION:
        return is_plain_class(proof, node);
    case ORIGIN_RECEIVER:
        return is_class_method(proof, node) && stays_in_its_class(proof, node);
    case ORIGIN_ELEMENT:
        /* A class can have a __subclasses__ of its own, which lists anything. */
        proof->spoilers |= TAMPERING_CLASSES;
        return is_listed_subclass(proof, origin);
    case ORIGIN_VALUE:
        return node_unwrap(node)->kind == NODE_NAME && ask(proof, node, &is_class);
    default:
        return false;
    }
}

bool own_objects_is_class(struct proof *proof, struct node *node)
{
    return node->kind == NODE_CLASS ? is_plain_class(proof, node) : ask(proof, node, &is_class);
}

static bool makes_table(struct proof *proof, const struct node *call)
{
    if (!proof_is_library(proof, call->child, table_makers))
        return false;
    proof->spoilers |= TAMPERING_TABLES;
    return true;
}

static bool is_table_method(struct proof *proof, const struct node *node, const char *const *methods)
{
    return is_method_call(node, methods) && !proof_is_stored(proof, node_attribute(node->child)) &&
           ask(proof, node->child->child, &is_table);
}

/* An attribute is a column if a data frame has none of its own by that name. */
static bool is_column(struct proof *proof, const struct node *node)
{
    bool is_named = node->kind == NODE_ATTRIBUTE &&
                    glob_matches_any(WORDS("f_*", "*_code"), bytes_of(node_attribute(node)));

    return (is_named || node->kind == NODE_SUBSCRIPT) && node->child->kind == NODE_NAME &&
           ask(proof, node->child, &is_table);
}

/* Any other index may pick a column, in which the next picks a cell, and that can hold anything. */
static bool picks_rows_or_columns(struct proof *proof, const struct node *index)
{
    const struct node *right = index->kind == NODE_COMPARISON ? index->child->next : NULL;

    return index->kind == NODE_LIST ||
           (right && (right->kind == NODE_STRING || right->kind == NODE_NUMBER) && !right->next &&
            right->first[-1].kind == TOKEN_OPERATOR && is_column(proof, index->child));
}

static bool test_table(struct proof *proof, struct origin origin)
{
    struct node *node = origin.kind == ORIGIN_VALUE ? node_unwrap(origin.node) : NULL;

    if (!node || node->kind == NODE_NAME)
        return node && ask(proof, node, &is_table);
    if (node->kind == NODE_SUBSCRIPT)
        return picks_rows_or_columns(proof, node->child->next) && ask(proof, node->child, &is_table);
    return node->kind == NODE_CALL &&
           (makes_table(proof, node) || is_table_method(proof, node, tampering_table_methods));
}

/* In a method that is given a class, super() stands for a class too. */
static bool is_super_of_instance(struct proof *proof, const struct node *node)
{
    if (node->kind != NODE_CALL || !has_no_arguments(node) ||
        !proof_is_library(proof, node->child, WORDS("builtins.super")))
        return false;

    const struct node *method = node;
    while (method->parent && method->kind != NODE_FUNCTION && proof_step(proof))
        method = method->parent;
    struct node *first = method->kind == NODE_FUNCTION ? method->child->next->child : NULL;
    return first && first->kind == NODE_NAME && first->scope == node->scope && ask(proof, first, &is_data);
}

/* The method of a class takes any object as its first argument. That of an instance takes only the instance.
 */
static bool is_called_on_instances(struct proof *proof, const struct node *method)
{
    FOR_MENTIONS(use, proof_attributes(proof, method->child->first->word))
    {
        struct node *attribute = use->node->parent;
        struct node *object = attribute->child;

        if (!proof_step(proof) || attribute->kind != NODE_ATTRIBUTE)
            return false;
        if (has_no_arguments(argument_call_of(attribute)))
            continue;
        if (!(object->kind == NODE_CALL && string_is(object->first->word, "super")
                  ? is_super_of_instance(proof, object)
                  : ask(proof, object, &is_data)))
            return false;
    }
    return true;
}

/* To call an enum with a name and members makes a subclass with any other base. */
static void rule_out_enum(struct proof *proof, const struct node *definition)
{
    proof->spoilers |= definition->child->next->kind == NODE_BLOCK ? 0 : TAMPERING_ENUMS;
}

static bool test_record_class(struct proof *proof, struct origin origin)
{
    if (origin.kind == ORIGIN_VALUE && origin.node->kind == NODE_CALL)
        return proof_is_library(proof, origin.node->child, WORDS("collections.namedtuple"));
    if (origin.kind != ORIGIN_DEFINITION)
        return false;
    rule_out_enum(proof, origin.node);
    return is_plain_class(proof, origin.node);
}

static bool is_row(struct proof *proof, struct origin origin)
{
    const struct node *parent = origin.target->parent;

    if (!node_is_sequence(parent))
        return is_table_method(proof, origin.node, WORDS("itertuples"));
    return (parent->parent->kind == NODE_FOR || parent->parent->kind == NODE_FOR_CLAUSE) &&
           origin.target == parent->child->next && !origin.target->next &&
           is_table_method(proof, origin.node, WORDS("iterrows"));
}

static bool is_made_as_data(struct proof *proof, struct node *call)
{
    if (proof_is_library(proof, call->child,
                         WORDS("types.SimpleNamespace", "argparse.Namespace", "pandas.Series")) ||
        makes_table(proof, call))
        return true;
    if (call->child->kind == NODE_NAME)
        return ask(proof, call->child, &is_record_class);
    return is_table_method(proof, call,
                           is_method_call(call, tampering_table_methods) ? tampering_table_methods
                                                                         : WORDS("groupby"));
}

static bool test_data(struct proof *proof, struct origin origin)
{
    struct node *node = node_unwrap(origin.node);

    if (origin.kind == ORIGIN_RECEIVER) {
        proof->spoilers |= TAMPERING_MIXINS;
        rule_out_enum(proof, body_of(node)->parent);
        return !is_class_method(proof, node) && method_has_only(proof, node, "builtins.property") &&
               stays_in_its_class(proof, node) && is_called_on_instances(proof, node);
    }
    if (origin.kind == ORIGIN_ELEMENT)
        return is_row(proof, origin);
    if (origin.kind != ORIGIN_VALUE)
        return false;
    if (node->kind == NODE_NAME)
        return ask(proof, node, &is_data);
    if (node->kind == NODE_SUBSCRIPT)
        return ask(proof, node->child, &is_table);
    return node->kind == NODE_CALL && is_made_as_data(proof, node);
}

bool own_objects_holds_only_data(struct proof *proof, struct node *node)
{
    /* __new__ can return anything, and __getattr__ can pass the read on. */
    proof->spoilers |= TAMPERING_CLASSES | TAMPERING_REFLECTION;

    struct proof as_class = {.resolver = proof->resolver, .spoilers = proof->spoilers};
    if (ask(&as_class, node, &is_class)) {
        *proof = as_class;
        proof->spoilers |= TAMPERING_MIXINS; /* it may be a subclass */
        return true;
    }
    return ask(proof, node, &is_data);
}
