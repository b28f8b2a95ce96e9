#include "analyzer/rules/taint/expressions.h"

#include "analyzer/rules/taint/actuals.h"
#include "analyzer/rules/taint/call_sites.h"
#include "analyzer/rules/taint/library.h"
#include "analyzer/rules/taint/marks.h"
#include "analyzer/rules/taint/places.h"

enum {
    MAX_TUPLE_PARTS = 16,
    LINK_STEPS = 4
};

static const char *const operator_methods[] = {"__add__",       "__radd__", "__sub__",      "__mul__",
                                               "__truediv__",   "__mod__",  "__rmod__",     "__matmul__",
                                               "__or__",        "__ror__",  "__and__",      "__lshift__",
                                               "__rshift__",    "__eq__",   "__lt__",       "__contains__",
                                               "__rsub__",      "__rmul__", "__rtruediv__", "__floordiv__",
                                               "__rfloordiv__", "__pow__",  "__rpow__",     "__rmatmul__",
                                               "__rand__",      "__xor__",  "__rxor__",     "__rlshift__",
                                               "__rrshift__",   "__ne__",   "__le__",       "__gt__",
                                               "__ge__",        NULL};

/* A node's value, and what went into it. */
struct evaluation {
    const struct value *value;
    const struct value *operands;
};

static bool is_callee(const struct node *node)
{
    return node->parent->kind == NODE_CALL && node->parent->child == node;
}

static const struct value *run_special(struct taint_run *run, struct node *node, const struct value *object,
                                       const char *const *methods, const struct value *operand)
{
    if (!value_has_kind(object, ORIGIN_INSTANCE))
        return NULL;
    return calls_run_special(run, node, (struct actual){.value = object, .place = place_of(run, node)},
                             methods, operand);
}

const struct value *expression_element(struct taint_run *run, struct node *node, const struct value *value)
{
    return value_mix_in(run->pool, value_mixed(run->pool, value),
                        run_special(run, node, value, library_conversions, NULL));
}

/* All that the node and those after it give. */
static const struct value *evaluate_siblings(struct taint_run *run, struct node *node)
{
    const struct value *all = NULL;

    for (; node && !run->unit->fault; node = node->next)
        all = value_mix_in(run->pool, all, expression_evaluate(run, node));
    return all;
}

static const struct value *evaluate_optional(struct taint_run *run, struct node *node)
{
    const struct slots *before = run->frame->state.slots;
    const struct value *value = expression_evaluate(run, node);

    state_make_optional(run, before);
    return value;
}

static const struct value *read_name(struct taint_run *run, const struct node *name)
{
    if (name->flags & NODE_IS_UNREAD)
        return NULL;

    struct variable *variable = program_variable(run->program, name);
    const struct value *value = is_callee(name)
                                    ? call_site_read_name(run, name)
                                    : calls_close_over(run, root_read(run, root_of_variable(run, variable)));
    if (variable->scope->kind != SCOPE_CLASS)
        return value;
    return value_join(run->pool, value,
                      root_read(run, root_in_module(run, run->program->module, variable->name)));
}

static void assign_elements(struct taint_run *run, struct node *targets, const struct value *value,
                            const struct node *step)
{
    bool is_in_order = !value_has_kind(value, ORIGIN_INSTANCE);
    size_t position = 0;

    value = is_in_order ? value : expression_element(run, targets, value);
    FOR_CHILDREN (target, targets) {
        is_in_order = is_in_order && !node_is_starred(target) && position < MAX_TUPLE_PARTS;
        expression_assign(
            run, target,
            value_get(run->pool, value, is_in_order ? program_number_key(run->program, position++) : NULL),
            step);
    }
}

static void assign_part(struct taint_run *run, struct node *target, const struct value *value,
                        const struct node *step)
{
    struct taint_pool *pool = run->pool;
    struct actual object = {.value = expression_evaluate(run, target->child),
                            .place = place_of(run, target->child)};
    const struct value *index =
        target->kind == NODE_SUBSCRIPT ? evaluate_siblings(run, target->child->next) : NULL;

    value = marks_apply_to_target(run, target, value, value_mix_in(pool, index, object.value));
    value = value_through(pool, value, step);
    if (target->kind == NODE_SUBSCRIPT && target->child->next->kind == NODE_SLICE)
        place_reorder(run, object);
    place_assign(run, place_of(run, target), value);
    if (!run->rule->options.safe_indexes && !run->rule->options.only_assignments)
        place_add(run, object.place, value_through(pool, index, step));
    if (!value_has_kind(object.value, ORIGIN_INSTANCE))
        return;
    if (target->kind == NODE_ATTRIBUTE)
        calls_write_attribute(run, step, object, node_attribute(target), value);
    calls_run_special(run, step, object,
                      target->kind == NODE_SUBSCRIPT ? WORDS("__setitem__") : WORDS("__setattr__"),
                      value_mix_in(pool, index, value));
}

void expression_assign(struct taint_run *run, struct node *target, const struct value *value,
                       const struct node *step)
{
    if (!run_enter(run, target))
        return;
    target = node_unwrap(target);
    if (node_is_sequence(target))
        assign_elements(run, target, marks_apply_to_target(run, target, value, NULL), step);
    else if (target->kind == NODE_NAME)
        place_assign(run, place_of(run, target),
                     value_through(run->pool, marks_apply_to_target(run, target, value, NULL), step));
    else
        assign_part(run, target, value, step);
    run_leave(run);
}

const struct value *expression_define(struct taint_run *run, struct node *function)
{
    struct formals formals = program_formals(run->program, function);

    FOR_EACH (formal, formals)
        if (formal->fallback)
            place_assign(run,
                         (struct taint_place){.root = root_of_node(run, formal->fallback, run->frame->scope)},
                         expression_evaluate(run, formal->fallback));
    return value_of(run->pool, definition_of_node(run, function)->origin, NULL);
}

static const struct value *evaluate_tuple(struct taint_run *run, struct node *tuple)
{
    const struct value *value = NULL;
    bool is_in_order = true;
    size_t position = 0;

    FOR_CHILDREN (element, tuple) {
        is_in_order = is_in_order && !node_is_starred(element) && position < MAX_TUPLE_PARTS;
        value = value_set(run->pool, value, is_in_order ? program_number_key(run->program, position++) : NULL,
                          expression_evaluate(run, element));
    }
    return value;
}

static const struct value *evaluate_dictionary(struct taint_run *run, struct node *dictionary)
{
    struct taint_pool *pool = run->pool;
    const struct value *value = NULL;
    const struct value *keys = NULL; /* unpacking gives these, whatever the items are */

    FOR_CHILDREN (entry, dictionary) {
        const struct value *first = expression_evaluate(run, entry->child);

        if (entry->kind != NODE_PAIR) {
            value = value_join(pool, value, first);
            continue;
        }
        const struct value *second = expression_evaluate(run, entry->child->next);
        value = value_set(pool, value, program_item_key(run->program, entry->child), second);
        keys = value_mix_in(pool, keys, first);
    }
    return value_join(pool, value, keys);
}

/* It is a loop, whose body may change what its next turn reads. */
static const struct value *evaluate_comprehension(struct taint_run *run, struct node *node)
{
    const struct value *value = NULL;
    const struct slots *before;

    do {
        before = run->frame->state.slots;
        for (struct node *clause = node->child->next; clause; clause = clause->next) {
            struct node *last = node_last_child(clause);
            const struct value *read = expression_evaluate(run, last);

            if (clause->kind == NODE_FOR_CLAUSE)
                expression_assign(run, clause->child, expression_element(run, last, read), clause);
        }
        value = value_mix_in(run->pool, value, expression_evaluate(run, node->child));
        state_make_optional(run, before);
    } while (run->frame->state.slots != before && !run->unit->fault);
    return value;
}

static const struct value *evaluate_conditional(struct taint_run *run, struct node *node)
{
    struct taint_frame *frame = run->frame;
    struct junction both = {0};

    expression_evaluate(run, node->child->next);

    struct taint_state before = frame->state;
    const struct value *first = expression_evaluate(run, node->child);
    junction_add(run, &both);
    frame->state = before;
    const struct value *second = expression_evaluate(run, node->child->next->next);
    junction_add(run, &both);
    frame->state = both.all;
    return value_join(run->pool, first, second);
}

/* Assigns to the walrus of which this is the whole expression, if there is one: see node_whole_walrus. */
static void finish_walrus(struct taint_run *run, struct node *whole, const struct value *value)
{
    const struct node *parent = whole->parent;
    struct node *node = whole;

    if ((parent->kind == NODE_CONDITIONAL || parent->kind == NODE_BOOLEAN) && parent->child == whole)
        return;
    while (node->kind == NODE_CONDITIONAL || node->kind == NODE_BOOLEAN)
        node = node->child;
    if (node->kind == NODE_WALRUS)
        expression_assign(run, node->child, value, whole);
}

static struct evaluation through_operator(const struct taint_run *run, const struct value *operands,
                                          bool is_safe)
{
    return (struct evaluation){is_safe || run->rule->options.only_assignments ? NULL : operands, operands};
}

static struct evaluation evaluate_leaf(struct taint_run *run, struct node *node)
{
    switch (node->kind) {
    case NODE_NAME:
        return (struct evaluation){.value = read_name(run, node)};
    case NODE_TUPLE:
        return (struct evaluation){.value = evaluate_tuple(run, node)};
    case NODE_DICTIONARY:
        return (struct evaluation){.value = evaluate_dictionary(run, node)};
    case NODE_COMPREHENSION:
        return (struct evaluation){.value = evaluate_comprehension(run, node)};
    case NODE_CONDITIONAL:
        return (struct evaluation){.value = evaluate_conditional(run, node)};
    case NODE_LAMBDA:
        return (struct evaluation){.value = calls_close_over(run, expression_define(run, node))};
    case NODE_WALRUS:
        return (struct evaluation){.value = expression_evaluate(run, node->child->next)};
    case NODE_AS:
        return (struct evaluation){.value = expression_evaluate(run, node->child)};
    case NODE_STRING:
        return through_operator(run, evaluate_siblings(run, node->child), false);
    case NODE_FIELD: {
        const struct value *shown =
            expression_element(run, node->child, expression_evaluate(run, node->child));

        return (struct evaluation){
            .value = value_join(run->pool, shown, evaluate_siblings(run, node->child->next))};
    }
    case NODE_YIELD: {
        const struct value *yielded = evaluate_siblings(run, node->child);

        summary_add(run, &run->frame->function->summary.result, value_through(run->pool, yielded, node));
        return (struct evaluation){.operands = yielded};
    }
    default:
        return (struct evaluation){.value = evaluate_siblings(run, node->child)};
    }
}

static struct actual evaluate_argument(struct taint_run *run, struct node *node)
{
    struct actual actual = {.kind = node_is_starred(node) ? ACTUAL_STAR : ACTUAL_POSITIONAL};

    if (node->kind == NODE_KEYWORD || node->kind == NODE_DOUBLE_STAR) {
        actual.kind = node->kind == NODE_KEYWORD ? ACTUAL_KEYWORD : ACTUAL_DOUBLE_STAR;
        actual.keyword = node->kind == NODE_KEYWORD ? node->child->first->word : NULL;
        node = node_last_child(node);
    }
    actual.value = expression_evaluate(run, node);
    actual.place = place_of(run, node);
    return actual;
}

static struct evaluation evaluate_call(struct taint_run *run, struct node *node, const struct value *callee,
                                       const struct value *receiver)
{
    struct node *list = node->child->next;
    struct node *first = list->kind == NODE_ARGUMENTS ? list->child : list;
    struct taint_call call = {.node = node};

    for (const struct node *argument = first; argument; argument = argument->next)
        call.arguments.count++;
    call.arguments.items = pool_allocate(run->pool, call.arguments.count * sizeof(struct actual));
    for (struct actual *actual = call.arguments.items; first; first = first->next)
        *actual++ = evaluate_argument(run, first);
    if (run->unit->fault)
        return (struct evaluation){0};

    const struct value *operands = value_mix_in(run->pool, actuals_mixed(run, call.arguments), callee);
    const struct value *value = call_site_run(run, &call, callee, receiver);
    return (struct evaluation){value, value_join(run->pool, operands, call.converted)};
}

static const struct value *read_part(struct taint_run *run, const struct node *node,
                                     const struct value *object)
{
    const char *key = object ? program_key(run->program, node) : NULL;

    if (run->rule->options.only_assignments) {
        FOR_PARTS(part, object)
        if (part->key == key)
            return part->value;
        return value_code(run->pool, object);
    }
    if (node->kind == NODE_SUBSCRIPT)
        return value_get(run->pool, object, key);
    /* A method's result is made from its whole receiver. */
    return is_callee(node) ? value_mixed(run->pool, object) : calls_read_attribute(run, node, object, key);
}

static struct evaluation evaluate_subscript(struct taint_run *run, struct node *node,
                                            const struct value *object)
{
    const struct taint_options *options = &run->rule->options;
    const struct value *index = evaluate_siblings(run, node->child->next);
    const struct value *item = value_join(run->pool, read_part(run, node, object),
                                          run_special(run, node->child, object, WORDS("__getitem__"), index));

    /* The only other target that is read is that of `del`. */
    if ((node->flags & NODE_IS_TARGET) && node->parent->kind != NODE_AUGMENTED)
        place_reorder(run, (struct actual){.value = object, .place = place_of(run, node->child)});
    if (value_has_kind(object, ORIGIN_INSTANCE))
        item = value_mix_in(run->pool, item, object);
    return (struct evaluation){
        options->safe_indexes || options->only_assignments ? item : value_join(run->pool, item, index),
        index};
}

static bool is_number(struct taint_run *run, struct node *node)
{
    node = node_unwrap(node);
    if (node->kind != NODE_NAME)
        return (node->kind == NODE_UNARY ? node->child : node)->kind == NODE_NUMBER;

    struct constants constants = search_constants(run->program->search, node);
    for (const struct constant *constant = constants.first; constant; constant = constant->next)
        if (constant->kind != CONSTANT_NUMBER)
            return false;
    return constants_are_known(constants);
}

static bool is_arithmetic(struct taint_run *run, struct node *node)
{
    if (node->kind != NODE_BINARY || !string_in(node->child->last[1].word, WORDS("+", "-", "*", "/")))
        return false;
    return is_number(run, node->child) || is_number(run, node->child->next);
}

static struct evaluation evaluate_operator(struct taint_run *run, struct node *node,
                                           const struct value *first)
{
    const struct taint_options *options = &run->rule->options;
    struct taint_pool *pool = run->pool;
    bool is_comparison = node->kind == NODE_COMPARISON;
    const struct value *operands = value_mixed(pool, first);

    for (struct node *other = node->child->next; other; other = other->next) {
        const struct value *second = evaluate_optional(run, other);

        operands = value_mix_in(pool, operands, second);
        operands =
            value_mix_in(pool, operands, run_special(run, node->child, first, operator_methods, second));
        operands = value_mix_in(pool, operands, run_special(run, other, second, operator_methods, first));
    }
    return through_operator(run, operands,
                            (options->safe_comparisons && is_comparison) ||
                                (options->safe_booleans && (is_comparison || node->kind == NODE_NOT)) ||
                                (options->safe_numbers && is_arithmetic(run, node)));
}

/* Whether the first child is worked out first. Chains of these can be thousands long. */
static bool is_link(const struct node *node)
{
    return (node->kind >= NODE_ATTRIBUTE && node->kind <= NODE_CALL) || node->kind == NODE_PARENTHESES ||
           (node->kind >= NODE_BINARY && node->kind <= NODE_BOOLEAN);
}

/* `first` is the value of the first child, and `inner` that of its own first child. */
static struct evaluation evaluate_link(struct taint_run *run, struct node *node, const struct value *first,
                                       const struct value *inner)
{
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return (struct evaluation){.value = read_part(run, node, first)};
    case NODE_SUBSCRIPT:
        return evaluate_subscript(run, node, first);
    case NODE_CALL:
        return evaluate_call(run, node, first, inner);
    case NODE_PARENTHESES:
    case NODE_AWAIT:
        return (struct evaluation){.value = first};
    case NODE_BOOLEAN:
        return through_operator(run, value_join(run->pool, first, evaluate_optional(run, node->child->next)),
                                false);
    default:
        return evaluate_operator(run, node, first);
    }
}

static const struct value *finish(struct taint_run *run, struct node *node, struct evaluation evaluation)
{
    const struct value *value = marks_apply(run, node, evaluation.value, evaluation.operands);

    if (node->kind == NODE_WALRUS || node->kind == NODE_CONDITIONAL || node->kind == NODE_BOOLEAN)
        finish_walrus(run, node, value);
    return value;
}

const struct value *expression_evaluate(struct taint_run *run, struct node *node)
{
    struct node *link = node;
    const struct value *inner = NULL;

    if (!run_enter(run, node))
        return NULL;
    while (is_link(link))
        link = link->child;

    const struct value *value = finish(run, link, evaluate_leaf(run, link));
    while (link != node && unit_spend(run->unit, LINK_STEPS)) {
        const struct value *first = value;

        link = link->parent;
        value = finish(run, link, evaluate_link(run, link, first, inner));
        inner = first;
    }
    run_leave(run);
    return value;
}
