#include "analyzer/python/lookalikes/descriptions.h"

#include <stdio.h>

#include "analyzer/python/lookalikes/own_objects.h"
#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/uses.h"

/* What a value is, as far as that decides what may be done with it. */
enum shape {
    SHAPE_NONE,  /* the step is not allowed */
    SHAPE_PLAIN, /* text, numbers and lists of them: nothing more to follow */
    SHAPE_CODE,
    SHAPE_CELLS,
    SHAPE_CELL,
    SHAPE_OBJECTS,
    SHAPE_OBJECT, /* anything at all */
    SHAPE_CLASS,
    SHAPE_NAMES, /* a view of keys, which leads back to its dictionary */
    SHAPE_MODULES,
    /* These may be kept in a global: whatever leads on from a frame is an attribute that rules watch. */
    SHAPE_FRAME,
    SHAPE_RECORDS, /* of inspect.stack() */
    SHAPE_RECORD,
    /* These may not be printed. */
    SHAPE_WALK, /* of traceback.walk_tb() */
    SHAPE_GLOBALS,
    SHAPE_BUILTINS,
    SHAPE_HEAP,
    SHAPE_MODULE_ITEMS,
    SHAPE_MODULE_ITEM,
    SHAPE_MODULE_VALUES,
    SHAPE_MODULE,
    SHAPE_COUNT
};

enum {
    MAX_STEP_LENGTH = 40
};

/* A name that ends in () has to be called. */
static const struct start {
    const char *const *names;
    enum shape shape;
} starts[] = {
    {WORDS("__code__", "f_code", "gi_code", "cr_code", "ag_code"), SHAPE_CODE},
    {WORDS("f_back", "tb_frame", "gi_frame", "cr_frame", "ag_frame", "inspect.currentframe()",
           "sys._getframe()", "logging.currentframe()"),
     SHAPE_FRAME},
    {WORDS("inspect.stack()", "inspect.trace()", "inspect.getouterframes()", "inspect.getinnerframes()"),
     SHAPE_RECORDS},
    {WORDS("traceback.walk_tb()", "traceback.walk_stack()"), SHAPE_WALK},
    {WORDS("f_globals"), SHAPE_GLOBALS},
    {WORDS("__closure__"), SHAPE_CELLS},
    {WORDS("__self__", "__loader__", "builtins.__spec__", "inspect.getmodule()", "inspect.getclosurevars()",
           "inspect.getgeneratorlocals()"),
     SHAPE_OBJECT},
    {WORDS("sys.meta_path", "sys.path_hooks"), SHAPE_OBJECTS},
    {WORDS("gc.get_objects()", "gc.get_referrers()", "gc.get_referents()"), SHAPE_HEAP},
    {WORDS("sys.modules"), SHAPE_MODULES},
    {WORDS("builtins.__builtins__"), SHAPE_BUILTINS},
    {WORDS("types.CodeType"), SHAPE_CLASS},
};

/*
 * An attribute; a method, with (); a constant key, in []; "[]" for any key; "[:]" for a slice; "for" for an
 * element. A method has to be called, since one that is bound leads back to its object.
 */
static const struct step {
    enum shape from;
    enum shape to;
    const char *const *ways;
} steps[] = {
    {SHAPE_CODE, SHAPE_PLAIN,
     WORDS("co_name", "co_qualname", "co_filename", "co_firstlineno", "co_argcount", "co_posonlyargcount",
           "co_kwonlyargcount", "co_nlocals", "co_stacksize", "co_flags", "co_varnames", "co_names",
           "co_freevars", "co_cellvars", "co_code", "co_lines()", "co_positions()")},
    {SHAPE_CODE, SHAPE_OBJECTS, WORDS("co_consts")},
    {SHAPE_FRAME, SHAPE_PLAIN, WORDS("f_lineno", "f_lasti")},
    {SHAPE_FRAME, SHAPE_FRAME, WORDS("f_back")},
    {SHAPE_FRAME, SHAPE_CODE, WORDS("f_code")},
    {SHAPE_FRAME, SHAPE_GLOBALS, WORDS("f_globals")},
    {SHAPE_GLOBALS, SHAPE_PLAIN, WORDS("[__name__]", "[__file__]")},
    {SHAPE_RECORDS, SHAPE_RECORDS, WORDS("[:]")},
    {SHAPE_RECORDS, SHAPE_RECORD, WORDS("[]", "for")},
    {SHAPE_WALK, SHAPE_RECORD, WORDS("for")},
    {SHAPE_RECORD, SHAPE_FRAME, WORDS("frame", "[0]")},
    {SHAPE_RECORD, SHAPE_PLAIN,
     WORDS("filename", "lineno", "function", "code_context", "positions", "[1]", "[2]", "[3]", "[4]", "[5]")},
    {SHAPE_CELLS, SHAPE_CELL, WORDS("[]", "for")},
    {SHAPE_CELL, SHAPE_OBJECT, WORDS("cell_contents")},
    {SHAPE_OBJECTS, SHAPE_OBJECTS, WORDS("[:]")},
    {SHAPE_OBJECTS, SHAPE_OBJECT, WORDS("[]", "for")},
    {SHAPE_HEAP, SHAPE_OBJECT, WORDS("for")},
    {SHAPE_OBJECT, SHAPE_PLAIN, WORDS("__name__", "__qualname__", "__file__")},
    {SHAPE_OBJECT, SHAPE_OBJECT, WORDS("name", "nonlocals")},
    {SHAPE_OBJECT, SHAPE_CLASS, WORDS("__class__")},
    {SHAPE_CLASS, SHAPE_PLAIN, WORDS("__name__", "__qualname__", "__module__")},
    {SHAPE_MODULES, SHAPE_PLAIN, WORDS("for")},
    {SHAPE_MODULES, SHAPE_NAMES, WORDS("keys()")},
    {SHAPE_MODULES, SHAPE_MODULES, WORDS("copy()")},
    {SHAPE_MODULES, SHAPE_MODULE_ITEMS, WORDS("items()")},
    {SHAPE_MODULES, SHAPE_MODULE_VALUES, WORDS("values()")},
    {SHAPE_MODULES, SHAPE_MODULE, WORDS("[]")},
    {SHAPE_NAMES, SHAPE_PLAIN, WORDS("for")},
    {SHAPE_MODULE_ITEMS, SHAPE_MODULE_ITEMS, WORDS("[:]")},
    {SHAPE_MODULE_ITEMS, SHAPE_MODULE_ITEM, WORDS("for")},
    {SHAPE_MODULE_ITEM, SHAPE_PLAIN, WORDS("[0]")},
    {SHAPE_MODULE_ITEM, SHAPE_MODULE, WORDS("[1]")},
    {SHAPE_MODULE_VALUES, SHAPE_MODULE, WORDS("for")},
    {SHAPE_MODULE, SHAPE_PLAIN, WORDS("__name__", "__file__", "__version__", "__doc__", "__package__")},
};

/* Their modules are among tampering.c's trusted libraries. */
static const char *const printers[] = {"builtins.print", "builtins.repr", "builtins.str", "pprint.pprint",
                                       NULL};
static const char *const describers[] = {"builtins.len",
                                         "builtins.dir",
                                         "builtins.id",
                                         "builtins.bool",
                                         "builtins.hasattr",
                                         "builtins.callable",
                                         "dis.dis",
                                         "dis.code_info",
                                         "dis.show_code",
                                         "inspect.getframeinfo",
                                         "inspect.getlineno",
                                         "inspect.getsource",
                                         "inspect.getsourcelines",
                                         "inspect.getfile",
                                         "inspect.getsourcefile",
                                         "inspect.is*",
                                         "traceback.print_stack",
                                         "traceback.format_stack",
                                         "traceback.extract_stack",
                                         NULL};
static const char *const copiers[] = {"builtins.list",
                                      "builtins.tuple",
                                      "builtins.sorted",
                                      "builtins.set",
                                      "builtins.frozenset",
                                      "builtins.reversed",
                                      NULL};
/* Each is a start too, so its result is followed from there. */
static const char *const frame_readers[] = {"inspect.getouterframes", "inspect.getmodule",
                                            "traceback.walk_stack", NULL};

static bool follow(struct proof *proof, struct node *node, enum shape shape);

static bool is_printable(enum shape shape)
{
    return shape < SHAPE_WALK;
}

static enum shape take_step(struct proof *proof, enum shape from, const char *way)
{
    /* An attribute that is missing raises an error that holds the object. */
    proof->spoilers |= from == SHAPE_MODULE || from == SHAPE_OBJECT ? TAMPERING_ERRORS : 0;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].from == from && string_in(way, steps[i].ways))
            return steps[i].to;
    /* A real code object or frame has no other way on. So this is something else, such as a table's column.
     */
    if ((from == SHAPE_CODE || from == SHAPE_FRAME) &&
        !glob_matches_any(WORDS("_*", "co_*", "f_*", "replace*", "clear*"), bytes_of(way))) {
        proof->spoilers |= TAMPERING_ERRORS;
        return SHAPE_PLAIN;
    }
    return SHAPE_NONE;
}

/* The text of a number or of a string with no escapes; else nothing. */
static struct bytes literal_of(struct proof *proof, const struct node *node)
{
    const struct unit *unit = proof->resolver->flow.scopes.unit;
    bool is_text = node && node->kind == NODE_STRING && node->last == node->first + 2;

    if (!is_text && !(node && node->kind == NODE_NUMBER))
        return bytes_of("");

    struct bytes text = token_text(unit, node->first + is_text);
    return text.length < MAX_STEP_LENGTH ? text : bytes_of("");
}

static enum shape take_key(struct proof *proof, enum shape from, const struct node *key)
{
    struct bytes text = literal_of(proof, key);
    char way[MAX_STEP_LENGTH + sizeof("[]")];

    if (key && key->kind == NODE_SLICE)
        return take_step(proof, from, "[:]");
    snprintf(way, sizeof(way), "[%.*s]", (int)text.length, text.data);
    enum shape to = string_is(way, "[:]") ? SHAPE_NONE : take_step(proof, from, way);
    return to ? to : take_step(proof, from, "[]");
}

static bool follow_variable(struct proof *proof, const struct node *name, enum shape shape, bool must_be_read)
{
    static const char questions[SHAPE_COUNT];
    const struct variable *variable = proof_variable(proof, name);
    bool is_frame = shape >= SHAPE_FRAME && shape <= SHAPE_RECORD && variable->scope->kind != SCOPE_CLASS;

    if (!proof_visit(proof, &questions[shape], variable))
        return true;
    if ((!is_frame && !proof_sees_all_reads(proof, variable)) ||
        (must_be_read && !proof_reads(proof, variable)))
        return false;
    FOR_MENTIONS(read, proof_reads(proof, variable))
    if (!follow(proof, read->node, shape))
        return false;
    return true;
}

/* Recursion is bounded by the limit on brackets. */
static bool follow_target(struct proof *proof, const struct node *target, enum shape shape)
{
    char way[MAX_STEP_LENGTH];
    size_t index = 0;

    if (shape == SHAPE_NONE || shape == SHAPE_PLAIN)
        return shape == SHAPE_PLAIN;
    if (target->kind == NODE_NAME)
        return follow_variable(proof, target, shape, !node_is_sequence(target->parent));
    if (!node_is_sequence(target))
        return false;
    FOR_CHILDREN (element, target) {
        snprintf(way, sizeof(way), "[%zu]", index++);
        if (node_is_starred(element) || !follow_target(proof, element, take_step(proof, shape, way)))
            return false;
    }
    return true;
}

/* `a, b = node, other` */
static bool follow_paired(struct proof *proof, const struct node *node, enum shape shape)
{
    const struct node *assignment = node->parent->parent;

    if (assignment->kind != NODE_ASSIGNMENT || assignment->parent->kind == NODE_ASSIGNMENT ||
        !node_is_sequence(assignment->child))
        return false;

    const struct node *target = assignment->child->child;
    for (const struct node *value = node->parent->child; target && proof_step(proof); value = value->next) {
        if (node_is_starred(value) || node_is_starred(target))
            return false;
        if (value == node)
            return target->kind == NODE_NAME && follow_variable(proof, target, shape, true);
        target = target->next;
    }
    return false;
}

static bool follow_attribute(struct proof *proof, struct node *attribute, enum shape shape)
{
    const char *word = node_attribute(attribute);
    struct node *call = argument_call_of(attribute);
    char way[MAX_STEP_LENGTH + sizeof("()")];

    if ((attribute->flags & NODE_IS_TARGET) || strlen(word) >= MAX_STEP_LENGTH)
        return false;
    if (!call)
        return !string_is(word, "for") && follow(proof, attribute, take_step(proof, shape, word));
    if (string_is(word, "get") && (shape == SHAPE_MODULES || shape == SHAPE_GLOBALS)) {
        const struct node *key = call->child->next->child;

        return key && proof_call_with(key) && follow(proof, call, take_key(proof, shape, key));
    }
    /* To forget a module only makes the next import load it again. */
    if (shape == SHAPE_MODULES && string_is(word, "pop"))
        return call->parent->kind == NODE_EXPRESSION_STATEMENT;
    snprintf(way, sizeof(way), "%s()", word);
    return follow(proof, call, take_step(proof, shape, way));
}

/* Any other class could have an __instancecheck__, which is given the object. */
static bool is_type_test(struct proof *proof, struct node *node, enum shape shape)
{
    if (node != node->parent->child)
        return shape == SHAPE_CLASS && node == node->parent->child->next;
    if (!node->next || proof_is_library(proof, node->next, WORDS("builtins.*", "types.*Type")))
        return node->next;
    proof->spoilers |= TAMPERING_CLASSES;
    return own_objects_is_class(proof, node->next);
}

static bool follow_copy(struct proof *proof, struct node *call, enum shape shape)
{
    enum shape element = take_step(proof, shape, "for");

    if (element == SHAPE_PLAIN)
        return true;
    /* To sort or hash objects hands each to another's __lt__ or __eq__, and to sorted()'s key function. */
    if (element == SHAPE_OBJECT &&
        !proof_is_library(proof, call->child, WORDS("builtins.list", "builtins.tuple", "builtins.reversed")))
        return false;
    return element && !call->child->next->child->next && follow(proof, call, shape);
}

/* `for index, element in enumerate(...)` */
static bool follow_enumeration(struct proof *proof, const struct node *call, enum shape shape)
{
    const struct node *pair = call->parent->child;

    return (call->parent->kind == NODE_FOR || call->parent->kind == NODE_FOR_CLAUSE) &&
           node_is_sequence(pair) && pair->child && pair->child->next && !pair->child->next->next &&
           !node_is_starred(pair->child) && !node_is_starred(pair->child->next) &&
           follow_target(proof, pair->child->next, take_step(proof, shape, "for"));
}

static bool follow_argument(struct proof *proof, struct node *node, struct node *call, enum shape shape)
{
    struct node *callee = call->child;

    proof->spoilers |= TAMPERING_BUILTINS; /* a library hands its arguments to builtins too */
    if (proof_is_library(proof, callee, printers))
        return is_printable(shape);
    if (proof_is_library(proof, callee, WORDS("builtins.isinstance")))
        return is_type_test(proof, node, shape);
    if (node != node->parent->child)
        return false;
    if (callee->kind == NODE_ATTRIBUTE && callee->child->kind == NODE_STRING &&
        string_is(node_attribute(callee), "join"))
        return take_step(proof, shape, "for") == SHAPE_PLAIN;
    if (proof_is_library(proof, callee, WORDS("builtins.getattr"))) {
        AUTO_FREE char *word = xmemdup(literal_of(proof, node->next));

        return is_dunder(bytes_of(word)) && follow(proof, call, take_step(proof, shape, word));
    }
    if (proof_is_library(proof, callee, WORDS("builtins.type")))
        return !node->next && follow(proof, call, SHAPE_CLASS);
    if (proof_is_library(proof, callee, WORDS("builtins.dict")))
        return shape == SHAPE_MODULES && follow(proof, call, shape);
    if (proof_is_library(proof, callee, WORDS("builtins.enumerate")))
        return follow_enumeration(proof, call, shape);
    if (proof_is_library(proof, callee, copiers))
        return follow_copy(proof, call, shape);
    /* One that is written in Python may miss an attribute, and raise an error that holds the object. */
    if (shape != SHAPE_FRAME && !proof_is_library(proof, callee, WORDS("builtins.*")))
        proof->spoilers |= TAMPERING_ERRORS;
    return proof_is_library(proof, callee, describers) ||
           (shape == SHAPE_FRAME && proof_is_library(proof, callee, frame_readers));
}

static bool is_literal(const struct node *node)
{
    return node->kind == NODE_NUMBER || node->kind == NODE_SINGLETON || node->kind == NODE_STRING;
}

static bool has_literal_partner(const struct node *operand)
{
    return is_literal(operand->next ? operand->next : operand->parent->child);
}

/* Any other operator hands the value to a method of the other operand. */
static bool is_harmless_comparison(const struct node *node, enum shape shape)
{
    bool is_first = node == node->parent->child;

    if (node->parent->child->next->next)
        return false;
    if (token_is(node->parent->child->last + 1, "is") || has_literal_partner(node))
        return true;
    return !is_first && node_follows(node, "in") && (shape == SHAPE_MODULES || shape == SHAPE_NAMES);
}

static bool follow_subscript(struct proof *proof, struct node *subscript, enum shape shape)
{
    const struct node *key = subscript->child->next;

    if (subscript->flags & NODE_IS_TARGET)
        return shape == SHAPE_MODULES && subscript->parent->kind == NODE_DELETE;
    return !key->next && follow(proof, subscript, take_key(proof, shape, key));
}

static bool follow_parent(struct proof *proof, struct node *node, enum shape shape)
{
    struct node *parent = node->parent;
    bool is_first = node == parent->child;

    switch (parent->kind) {
    case NODE_ATTRIBUTE:
        return follow_attribute(proof, parent, shape);
    case NODE_SUBSCRIPT:
        return is_first && follow_subscript(proof, parent, shape);
    case NODE_ARGUMENTS:
        return proof_call_with(node) && follow_argument(proof, node, parent->parent, shape);
    case NODE_ASSIGNMENT:
        return !node->next && parent->parent->kind != NODE_ASSIGNMENT &&
               follow_target(proof, parent->child, shape);
    case NODE_TUPLE:
        return !parent->next && follow_paired(proof, node, shape);
    case NODE_FOR:
    case NODE_FOR_CLAUSE:
        return !is_first && follow_target(proof, parent->child, take_step(proof, shape, "for"));
    case NODE_CONDITIONAL:
        return (!is_first && node->next) || follow(proof, parent, shape);
    case NODE_PARENTHESES:
    case NODE_BOOLEAN:
        return follow(proof, parent, shape);
    case NODE_COMPREHENSION:
        return is_printable(shape) && !token_is(parent->first, "{") && follow(proof, parent, SHAPE_OBJECTS);
    case NODE_COMPARISON:
        return is_harmless_comparison(node, shape);
    case NODE_BINARY:
        return (shape == SHAPE_CODE || shape == SHAPE_FRAME) && has_literal_partner(node);
    case NODE_FIELD:
        return is_printable(shape) && uses_is_formatted(proof->resolver->flow.scopes.unit, node);
    case NODE_ASSERT:
        return is_first;
    default:
        return parent->kind == NODE_IF || parent->kind == NODE_WHILE || parent->kind == NODE_IF_CLAUSE ||
               parent->kind == NODE_NOT;
    }
}

static bool follow(struct proof *proof, struct node *node, enum shape shape)
{
    if (shape == SHAPE_NONE || shape == SHAPE_PLAIN)
        return shape == SHAPE_PLAIN;
    return !node_is_starred(node) && !(node->flags & NODE_IS_TARGET) && proof_enter(proof) &&
           proof_leave(proof, follow_parent(proof, node, shape));
}

static enum shape find_start(const char *name, bool *is_called)
{
    size_t length = strlen(name);

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        for (const char *const *start = starts[i].names; *start; start++) {
            if (strncmp(*start, name, length) != 0 || ((*start)[length] && (*start)[length] != '('))
                continue;
            *is_called = (*start)[length];
            return starts[i].shape;
        }
    }
    return SHAPE_NONE;
}

bool descriptions_know(const char *name)
{
    return find_start(name, &(bool){false});
}

bool descriptions_are_all_that_is_read(struct proof *proof, const char *name, struct node *node)
{
    bool is_called = false;
    enum shape shape = find_start(name, &is_called);

    /* That of a builtin or of a library's function is a module. */
    if (string_is(name, "__self__") && node->child->cell && node->child->cell->members)
        return false;
    if (is_called)
        node = argument_call_of(node);
    return node && follow(proof, node, shape);
}
