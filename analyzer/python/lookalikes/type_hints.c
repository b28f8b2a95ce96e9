#include "analyzer/python/lookalikes/type_hints.h"

#include <ctype.h>

#include "analyzer/python/lookalikes/own_objects.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/proofs/sure_bindings.h"

/* Their modules are among tampering.c's trusted libraries. */
static const char *const library_types[] = {"builtins.int",
                                            "builtins.float",
                                            "builtins.complex",
                                            "builtins.bool",
                                            "builtins.str",
                                            "builtins.byte*",
                                            "builtins.list",
                                            "builtins.tuple",
                                            "builtins.dict",
                                            "builtins.*set",
                                            "builtins.type",
                                            "builtins.object",
                                            "builtins.range",
                                            "builtins.*Error",
                                            "builtins.*Exception",
                                            "typing.*",
                                            "collections.*",
                                            "collections.abc.*",
                                            "datetime.*",
                                            "decimal.Decimal",
                                            "fractions.Fraction",
                                            "pathlib.*Path",
                                            "uuid.UUID",
                                            "numpy.ndarray",
                                            "numpy.float*",
                                            "numpy.int*",
                                            "numpy.typing.NDArray",
                                            "pandas.DataFrame",
                                            "pandas.Series",
                                            "torch.Tensor",
                                            "dataclasses.InitVar",
                                            NULL};
/* A string may only have these, and the block's classes. */
static const char *const quoted_types[] = {"int",       "float", "complex", "bool", "str",
                                           "bytes",     "list",  "tuple",   "dict", "set",
                                           "frozenset", "type",  "object",  "None", NULL};

static bool test_type(struct proof *proof, struct origin origin);
static bool test_annotated(struct proof *proof, struct origin origin);
static const struct question is_type = {test_type};
static const struct question is_annotated = {test_annotated};

/* `from typing import List`, and not renamed. */
static bool is_imported_type(const struct node *statement, const struct node *name)
{
    return statement->kind == NODE_IMPORT_FROM && name->parent->kind == NODE_DOTTED &&
           statement->child->first == statement->child->last &&
           string_is(statement->child->first->word, "typing") && isupper((unsigned char)*name->first->word) &&
           !strchr(name->first->word, '_');
}

/* An annotation that is kept as text is looked up among the globals and the attributes of its class. */
static bool is_global_type(struct proof *proof, const struct node *near, const char *word)
{
    struct scopes *scopes = &proof->resolver->flow.scopes;
    const struct variable *variable = scopes_global(scopes, word);

    if (scopes_find(scopes, near->scope, word) != variable || proof_is_stored(proof, word) ||
        variable->remembered)
        return false;
    if (!variable->bindings)
        return string_in(word, quoted_types);
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        struct node *maker = binding_maker(binding);

        if (!proof_step(proof) || !(maker->kind == NODE_CLASS ? own_objects_is_class(proof, maker)
                                                              : is_imported_type(maker, binding->name)))
            return false;
    }
    return !qualified_name_is_builtin(word);
}

static bool is_quoted_type(struct proof *proof, struct node *string)
{
    struct constants texts = constants_of(&proof->resolver->folding, string);

    if (string->child || !constants_are_known(texts))
        return false;
    for (const char *at = texts.first->text.data, *end = at + texts.first->text.length; at < end;) {
        struct bytes word = {at, 0};

        while (isalnum((unsigned char)at[word.length]) || at[word.length] == '_')
            word.length++;
        if (!proof_step(proof) ||
            (word.length > 0
                 ? !is_global_type(proof, string,
                                   interner_add(&proof->resolver->flow.scopes.unit->strings, word))
                 : !*at || !strchr("[],| ", *at)))
            return false;
        at += word.length > 0 ? word.length : 1;
    }
    return true;
}

/* typing.Any, but not typing.sys, and no text such as typing.__doc__. */
static bool is_library_type(struct proof *proof, const struct node *node)
{
    FOR_MEMBERS (member, node->cell) {
        const char *name = member->name->text;

        if (member->name->certainty == CERTAINTY_SURE && strchr(name, '_'))
            return false;
    }
    return proof_is_library(proof, node, library_types);
}

static bool is_named_type(struct proof *proof, const struct node *node)
{
    const struct node *root = node;

    while (root->kind == NODE_ATTRIBUTE && proof_step(proof))
        root = root->child;
    if (root->kind != NODE_NAME || proof_variable(proof, root)->scope->kind != SCOPE_MODULE ||
        proof_is_stored(proof, root->first->word))
        return false;
    return is_library_type(proof, node) || (node == root && origins_all(proof, node, &is_type));
}

static bool is_plain_type(struct proof *proof, struct node *node);

/* Literal["a"] and Annotated[int, "a note"] hold strings that are never evaluated. */
static bool holds_values(struct proof *proof, const struct node *node)
{
    return (node->kind == NODE_SUBSCRIPT || node->kind == NODE_OTHER) && node->child &&
           proof_is_library(proof, node->child, WORDS("typing.Literal", "typing.Annotated"));
}

static bool are_plain_values(struct proof *proof, const struct node *node)
{
    struct node *first = node->kind == NODE_SUBSCRIPT ? node->child->next : node_last_child(node)->child;
    bool has_type = proof_is_library(proof, node->child, WORDS("typing.Annotated"));

    for (struct node *item = first; item; item = item->next) {
        const struct node *value = item->kind == NODE_ANNOTATION ? item->child : item;
        bool is_note = value->kind == NODE_STRING && !value->child && !(has_type && item == first);

        if (!proof_step(proof) || (!is_note && !is_plain_type(proof, item)))
            return false;
    }
    return true;
}

static bool is_plain_type(struct proof *proof, struct node *node)
{
    bool outcome = true;

    switch (node->kind) {
    case NODE_NAME:
    case NODE_ATTRIBUTE:
        return is_named_type(proof, node);
    case NODE_STRING:
        return is_quoted_type(proof, node);
    case NODE_NUMBER:
    case NODE_SINGLETON:
        return true;
    case NODE_BINARY:
        outcome = token_is(node->child->last + 1, "|");
        break;
    case NODE_SUBSCRIPT:
        outcome = node->child->kind == NODE_NAME || node->child->kind == NODE_ATTRIBUTE;
        break;
    case NODE_OTHER: /* the grammar's generic types, unions and `...` */
    case NODE_ANNOTATION:
    case NODE_TYPE_PARAMETERS:
    case NODE_PARENTHESES:
    case NODE_LIST:
        break;
    default:
        return false;
    }
    if (!proof_enter(proof))
        return false;
    /* An enum's subscript is a member, which may be a string. */
    if ((node->kind == NODE_SUBSCRIPT || node->kind == NODE_OTHER) && node->child &&
        node->child->kind == NODE_NAME && token_is(node->child->last + 1, "[") &&
        !is_library_type(proof, node->child))
        proof->spoilers |= TAMPERING_ENUMS;
    if (holds_values(proof, node))
        return proof_leave(proof, are_plain_values(proof, node));
    FOR_CHILDREN (child, node)
        outcome = outcome && is_plain_type(proof, child);
    return proof_leave(proof, outcome);
}

/* An alias must be a subscript or a union: a string or a list in a variable could be made into other text. */
static bool test_type(struct proof *proof, struct origin origin)
{
    struct node *node = origin.node;

    if (origin.kind == ORIGIN_DEFINITION)
        return node->kind == NODE_CLASS && own_objects_is_class(proof, node);
    if (origin.kind != ORIGIN_VALUE)
        return false;
    if (node->kind == NODE_CALL)
        return proof_is_library(proof, node->child, WORDS("typing.TypeVar", "typing.NewType"));
    return node->kind != NODE_STRING && node->kind != NODE_LIST && node->kind != NODE_PARENTHESES &&
           is_plain_type(proof, node);
}

static bool test_annotated(struct proof *proof, struct origin origin)
{
    struct node *node = origin.node;

    if (origin.kind == ORIGIN_DEFINITION)
        return node->kind == NODE_CLASS ? own_objects_is_class(proof, node) : !definition_is_decorated(node);
    if (origin.kind == ORIGIN_DECORATED)
        return node->scope->kind !=
               SCOPE_CLASS; /* a metaclass can supply the names in a method's annotations */
    return origin.kind == ORIGIN_VALUE && node->kind == NODE_NAME && origins_all(proof, node, &is_annotated);
}

/* Whether the word is only ever the name of plain methods, in any class of the block. */
static bool is_only_a_method(struct proof *proof, const char *word)
{
    bool is_defined = false;

    proof->spoilers |= TAMPERING_REFLECTION;
    for (const struct variable *variable = proof->resolver->flow.scopes.variables; variable;
         variable = variable->next) {
        bool is_method = variable->name == word && variable->scope->kind == SCOPE_CLASS;

        if (!proof_step(proof))
            return false;
        for (const struct binding *binding = is_method ? variable->bindings : NULL; binding;
             binding = binding->next) {
            if (binding_maker(binding)->kind != NODE_FUNCTION ||
                definition_is_decorated(binding_maker(binding)))
                return false;
            is_defined = true;
        }
    }
    return (is_defined || string_is(word, "__init__")) && !proof_is_stored(proof, word);
}

static bool is_own_definition(struct proof *proof, struct node *node)
{
    if (node->kind == NODE_ATTRIBUTE)
        return own_objects_is_class(proof, node->child) && is_only_a_method(proof, node_attribute(node));
    return node->kind == NODE_NAME && origins_all(proof, node, &is_annotated);
}

/* Annotations of local variables are not kept. */
static bool is_kept_annotation(const struct node *node)
{
    return node->kind == NODE_ANNOTATION &&
           (node->parent->kind == NODE_PARAMETER || node->parent->kind == NODE_FUNCTION ||
            (node->parent->kind == NODE_ASSIGNMENT && node->scope->kind == SCOPE_CLASS));
}

bool type_hints_are_plain(struct proof *proof, struct node *callee)
{
    struct unit *unit = proof->resolver->flow.scopes.unit;
    const struct node *call = argument_call_of(callee);
    struct node *subject = call ? call->child->next->child : NULL;

    proof->spoilers |= TAMPERING_ANNOTATIONS | TAMPERING_CLASSES | TAMPERING_BUILTINS | TAMPERING_LIBRARIES;
    if (!subject || !proof_call_with(subject) || !proof_sees_writes(proof, callee) ||
        !is_own_definition(proof, subject))
        return false;
    /* The other arguments are namespaces for the annotations. */
    for (const struct node *more = subject->next; more; more = more->next)
        if (more->kind != NODE_KEYWORD || !string_is(more->first->word, "include_extras"))
            return false;
    proof->knows_class = true; /* the annotations of any other class do not reach the subject */
    for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
        if (!proof_step(proof) || (is_kept_annotation(node) && !is_plain_type(proof, node)))
            return false;
    return true;
}
