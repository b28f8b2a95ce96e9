#include "analyzer/rules/pattern/statement.h"

#include "analyzer/rules/pattern/arguments.h"
#include "analyzer/rules/pattern/expression.h"
#include "analyzer/rules/pattern/imports.h"
#include "analyzer/rules/pattern/lists.h"
#include "analyzer/rules/pattern/sequence.h"

/* Stands for a list that the code or the pattern leaves out. */
static const struct node no_arguments = {.kind = NODE_ARGUMENTS};

struct node *statement_definition(const struct node *statement)
{
    bool is_decorated = statement->kind == NODE_STATEMENT && token_is(statement->first, "@");

    return is_decorated ? node_last_child(statement) : (struct node *)statement;
}

static bool is_with(const struct node *statement)
{
    return statement->kind == NODE_STATEMENT && statement->child && statement->child->kind == NODE_WITH_ITEM;
}

/* Semgrep takes a `with` to start at its first item. An `elif` is an `if` with the clauses that follow it. */
struct span statement_span(const struct node *pattern, const struct node *statement)
{
    struct span span = node_span(statement);

    if (is_with(pattern) && is_with(statement))
        span.start = statement->child->first->start;
    if (statement->kind == NODE_IF && statement->parent->kind == NODE_IF)
        span.end = node_span(statement->parent).end;
    return span;
}

static const struct way *match_block(struct attempt *attempt, const struct node *pattern, struct node *block,
                                     const struct way *given)
{
    const struct node *first = pattern->child;
    const struct way *found = NULL;

    if (!given || (!first->next && is_ellipsis(first)))
        return given;
    if (!first->next && is_metavariable(first) && block->child->next)
        return ways_capture_nodes(attempt, first, block->child, node_last_child(block), given);
    struct progresses ends = sequence_match(attempt, match_statement, first, block->child, true, given);
    FOR_EACH (end, ends)
        found = ways_join(attempt, found, end->ways);
    return found;
}

static const struct way *match_part(struct attempt *attempt, const struct node *pattern, struct node *code,
                                    const struct way *given)
{
    if (pattern->kind == NODE_BLOCK || code->kind == NODE_BLOCK)
        return pattern->kind == code->kind ? match_block(attempt, pattern, code, given) : NULL;
    return match_expression(attempt, pattern, code, given);
}

static const struct way *match_bodies(struct attempt *attempt, const struct node *pattern,
                                      const struct node *code, const struct way *given)
{
    return match_block(attempt, node_child_of_kind(pattern, NODE_BLOCK), node_child_of_kind(code, NODE_BLOCK),
                       given);
}

static bool follows_ellipsis(const struct node *pattern)
{
    const struct node *before = NULL;

    for (const struct node *other = pattern->parent->child; other != pattern; other = other->next)
        before = other;
    return before && is_variadic(before);
}

/*
 * `f()` also stands for `x = f()` and `return g(f())`. After an ellipsis it may be in any statement's header,
 * so that `if f(): pass` is no way round a rule.
 */
static const struct way *match_within(struct attempt *attempt, const struct node *pattern, struct node *code,
                                      const struct way *given)
{
    const struct node *wanted = pattern_unwrap(pattern->child);
    bool is_simple = code->kind == NODE_EXPRESSION_STATEMENT || code->kind == NODE_RETURN;
    bool is_lenient = attempt->strictness == MAY_MATCH && wanted->kind != NODE_ASSIGNMENT;
    const struct way *found = NULL;

    if (is_metavariable(wanted))
        return match_word(attempt, wanted, is_simple && code->kind != NODE_RETURN ? code->child : code,
                          given);
    if (!is_deep(wanted) && (!attempt->options->implicit_deep_exprstmt || wanted->kind >= NODE_ASSIGNMENT))
        return code->kind == NODE_EXPRESSION_STATEMENT ? match_expression(attempt, wanted, code->child, given)
                                                       : NULL;
    if (!is_simple && !is_deep(wanted) && !(is_lenient && follows_ellipsis(pattern)))
        return NULL;

    const struct node *end = search_end_of(attempt->search, code);
    wanted = is_deep(wanted) ? wanted->child : wanted;
    for (struct node *node = code + 1; node < end && node->kind != NODE_BLOCK && found != given; node++) {
        if (!attempt_step(attempt))
            return NULL;
        if (node_is_expression(node) && !(node->flags & NODE_IS_TARGET) &&
            (is_lenient || node->scope == code->scope))
            found = ways_join(attempt, found, match_expression(attempt, wanted, node, given));
    }
    return found;
}

/* The `elif` or the `else` that comes next. */
static struct node *next_branch(const struct node *branch)
{
    return branch->parent->kind == NODE_IF ? branch->next : branch->child->next->next;
}

static const struct way *match_if(struct attempt *attempt, const struct node *pattern, struct node *code,
                                  const struct way *given)
{
    const struct node *wanted = next_branch(pattern);
    struct node *branch = next_branch(code);

    given =
        match_bodies(attempt, pattern, code, match_expression(attempt, pattern->child, code->child, given));
    if (!given || !wanted || !branch)
        return wanted ? NULL : given;
    if (wanted->kind == branch->kind)
        return wanted->kind == NODE_IF ? match_if(attempt, wanted, branch, given)
                                       : match_bodies(attempt, wanted, branch, given);

    /* An `elif` is an `else` that holds just an `if`. */
    const struct node *only = wanted->kind == NODE_ELSE ? wanted->child->child : branch->child->child;
    if (only->next)
        return NULL;
    if (wanted->kind == NODE_IF)
        return match_statement(attempt, wanted, (struct node *)only, given);
    return is_ellipsis(only) ? given : match_statement(attempt, only, branch, given);
}

static const struct way *match_loop(struct attempt *attempt, const struct node *pattern, struct node *code,
                                    const struct way *given)
{
    struct node *part = code->child;

    FOR_CHILDREN (wanted, pattern) {
        if (!part)
            return NULL;
        given = wanted->kind == NODE_ELSE ? match_bodies(attempt, wanted, part, given)
                                          : match_part(attempt, wanted, part, given);
        part = part->next;
    }
    return given;
}

static const struct way *match_handler(struct attempt *attempt, const struct node *pattern, struct node *code,
                                       const struct way *given)
{
    const struct node *wanted = pattern->child;
    struct node *caught = code->child;

    if (wanted->kind == NODE_BLOCK || is_ellipsis(wanted))
        return wanted->kind != NODE_BLOCK || caught->kind == NODE_BLOCK
                   ? match_bodies(attempt, pattern, code, given)
                   : NULL;
    if (caught->kind == NODE_BLOCK || (wanted->kind == NODE_AS) != (caught->kind == NODE_AS))
        return NULL;
    if (wanted->kind == NODE_AS) {
        given = match_word(attempt, wanted->child->next, caught->child->next, given);
        wanted = wanted->child;
        caught = caught->child;
    }
    /* One type is as good as a tuple of one. */
    if (wanted->kind == NODE_TUPLE && node_unwrap(caught)->kind != NODE_TUPLE)
        given = list_match(attempt,
                           &(struct list_match){.match = match_expression,
                                                .in_order = list_patterns(attempt, wanted->child, NULL),
                                                .items = {&caught, 1}},
                           given);
    else
        given = match_expression(attempt, wanted, caught, given);
    return match_bodies(attempt, pattern, code, given);
}

static struct node *after_handlers(const struct node *statement)
{
    struct node *clause = statement->child->next;

    while (clause && clause->kind == NODE_EXCEPT)
        clause = clause->next;
    return clause;
}

/* The code may have more handlers, in any order, but the same `else` and `finally`. */
static const struct way *match_try(struct attempt *attempt, const struct node *pattern, struct node *code,
                                   const struct way *given)
{
    const struct node *wanted = after_handlers(pattern);
    struct node *clause = after_handlers(code);
    struct list_match handlers = {.match = match_handler,
                                  .anywhere = list_patterns(attempt, pattern->child->next, wanted),
                                  .items = list_items(attempt, code->child->next, clause),
                                  .allows_more = true};

    given = list_match(attempt, &handlers, match_bodies(attempt, pattern, code, given));
    for (; wanted && clause && wanted->kind == clause->kind; wanted = wanted->next, clause = clause->next)
        given = match_bodies(attempt, wanted, clause, given);
    return !wanted && (!clause || !pattern->child->next) ? given : NULL;
}

/* In parentheses, the items may have been read as one tuple. */
static struct nodes list_with_items(struct attempt *attempt, const struct node *statement)
{
    struct nodes items = list_items(attempt, statement->child, node_last_child(statement));

    if (items.count == 1 && items.items[0]->child->kind == NODE_TUPLE)
        return list_items(attempt, items.items[0]->child->child, NULL);
    FOR_EACH (item, items)
        *item = (*item)->child;
    return items;
}

static const struct way *match_with(struct attempt *attempt, const struct node *pattern, struct node *code,
                                    const struct way *given)
{
    struct nodes wanted = list_with_items(attempt, pattern);
    struct list_match list = {.match = match_expression,
                              .in_order = {(const struct node **)wanted.items, wanted.count},
                              .items = list_with_items(attempt, code),
                              .allows_more = true};

    list_free_order(attempt, &list);
    return match_bodies(attempt, pattern, code, list_match(attempt, &list, given));
}

/* @name and @name() are the same, but a lone metavariable takes only the first. */
const struct way *match_decorator(struct attempt *attempt, const struct node *pattern, struct node *code,
                                  const struct way *given)
{
    const struct node *wanted = pattern->child;
    struct node *value = code->child;
    bool is_call = value->kind == NODE_CALL;

    if (is_ellipsis(wanted) || is_deep(wanted))
        return match_expression(attempt, wanted, value, given);
    given = match_expression(attempt, wanted->kind == NODE_CALL ? wanted->child : wanted,
                             is_call ? value->child : value, given);
    return match_arguments(attempt, match_item,
                           wanted->kind == NODE_CALL ? wanted->child->next : &no_arguments,
                           is_call ? value->child->next : (struct node *)&no_arguments, given);
}

/* For the lists in which the code may have more, and in any order. */
static const struct way *match_some(struct attempt *attempt, node_matcher *match, struct patterns wanted,
                                    struct nodes items, const struct way *given)
{
    struct list_match list = {.match = match, .in_order = wanted, .items = items, .allows_more = true};

    list_free_order(attempt, &list);
    return list_match(attempt, &list, given);
}

static const struct way *match_class(struct attempt *attempt, const struct node *pattern, struct node *code,
                                     const struct way *given)
{
    const struct node *wanted = node_child_of_kind(pattern, NODE_ARGUMENTS);
    const struct node *bases = node_child_of_kind(code, NODE_ARGUMENTS);
    const struct node *members = node_last_child(pattern);

    given = match_some(attempt, match_item, list_patterns(attempt, wanted ? wanted->child : NULL, NULL),
                       list_items(attempt, bases ? bases->child : NULL, NULL), given);
    if (!given || (!members->child->next && is_variadic(members->child)))
        return match_bodies(attempt, pattern, code, given);
    return match_some(attempt, match_statement, list_patterns(attempt, members->child, NULL),
                      list_items(attempt, node_last_child(code)->child, NULL), given);
}

static const struct way *match_function(struct attempt *attempt, const struct node *pattern,
                                        struct node *code, const struct way *given)
{
    const struct node *wanted = node_child_of_kind(pattern, NODE_ANNOTATION);
    struct node *result = node_child_of_kind(code, NODE_ANNOTATION);

    if (wanted)
        given = result ? match_expression(attempt, wanted, result, given) : NULL;
    given = list_match_children(attempt, match_parameter, node_child_of_kind(pattern, NODE_PARAMETERS),
                                node_child_of_kind(code, NODE_PARAMETERS), given);
    return match_bodies(attempt, pattern, code, given);
}

static const struct way *match_definition(struct attempt *attempt, const struct node *pattern,
                                          struct node *code, const struct way *given)
{
    const struct node *wanted = statement_definition(pattern);
    struct node *definition = statement_definition(code);

    if (wanted->kind != definition->kind ||
        (token_is(wanted->first, "async") && !token_is(definition->first, "async")))
        return NULL;
    given = match_word(attempt, wanted->child, definition->child, given);
    if (given && wanted != pattern)
        given = definition == code
                    ? NULL
                    : match_some(attempt, match_decorator, list_patterns(attempt, pattern->child, wanted),
                                 list_items(attempt, code->child, definition), given);
    if (!given)
        return NULL;
    return wanted->kind == NODE_CLASS ? match_class(attempt, wanted, definition, given)
                                      : match_function(attempt, wanted, definition, given);
}

static const struct way *match_same_kind(struct attempt *attempt, const struct node *pattern,
                                         struct node *code, const struct way *given)
{
    switch (pattern->kind) {
    case NODE_IF:
        return match_if(attempt, pattern, code, given);
    case NODE_FOR:
    case NODE_WHILE:
        return match_loop(attempt, pattern, code, given);
    case NODE_TRY:
        return match_try(attempt, pattern, code, given);
    case NODE_RAISE:
        if (pattern->child && code->child && !pattern->child->next)
            return match_expression(attempt, pattern->child, code->child, given);
        return match_same_shape(attempt, match_expression, pattern, code, given);
    case NODE_RETURN:
    case NODE_ASSERT:
    case NODE_DELETE:
    case NODE_DECLARATION:
        return string_is(pattern->first->word, code->first->word)
                   ? list_match_children(attempt, match_expression, pattern, code, given)
                   : NULL;
    default:
        if (is_with(pattern))
            return is_with(code) ? match_with(attempt, pattern, code, given) : NULL;
        return match_same_shape(attempt, match_part, pattern, code, given);
    }
}

const struct way *match_statement(struct attempt *attempt, const struct node *pattern, struct node *code,
                                  const struct way *given)
{
    enum node_kind defined = statement_definition(pattern)->kind;

    if (!given || !attempt_step(attempt))
        return NULL;
    if (pattern->kind == NODE_EXPRESSION_STATEMENT && !pattern->child->next)
        return match_within(attempt, pattern, code, given);
    if (defined == NODE_FUNCTION || defined == NODE_CLASS)
        return match_definition(attempt, pattern, code, given);
    if (node_is_import(pattern))
        return node_is_import(code) ? match_import(attempt, pattern, code, given) : NULL;
    if (pattern->kind != code->kind || (token_is(pattern->first, "async") && !token_is(code->first, "async")))
        return NULL;
    return match_same_kind(attempt, pattern, code, given);
}
