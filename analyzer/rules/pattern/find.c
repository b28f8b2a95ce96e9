#include "analyzer/rules/pattern/find.h"

#include "analyzer/rules/pattern/arguments.h"
#include "analyzer/rules/pattern/expression.h"
#include "analyzer/rules/pattern/imports.h"
#include "analyzer/rules/pattern/sequence.h"
#include "analyzer/rules/pattern/statement.h"

#define KIND(kind) (UINT64_C(1) << (kind))

struct finder {
    struct attempt *attempt;
    const struct node *root; /* of the pattern */
    const struct capture *within;
    struct matches found;
};

static void add_matches(struct finder *finder, struct span span, struct node *node, const struct way *ways)
{
    struct span limit = finder->within ? finder->within->span : span;
    bool is_call = finder->root->kind == NODE_CALL && node && node->kind == NODE_CALL;
    const struct node *callee =
        is_call && pattern_is_dotted(finder->root->child) ? finder->root->child : NULL;

    span.end = span.end < limit.end ? span.end : limit.end;
    for (; ways; ways = ways->next)
        *SEARCH_APPEND(finder->attempt->search, &finder->found) =
            (struct match){.span = span, .node = node, .captures = ways->captures, .callee = callee};
}

static struct nodes keep_within(const struct finder *finder, struct nodes nodes)
{
    if (!finder->within)
        return nodes;
    size_t start = nodes_count_before(nodes, finder->within->first);
    size_t end = nodes_count_before(nodes, search_end_of(finder->attempt->search, finder->within->last));
    return (struct nodes){nodes.items + start, end > start ? end - start : 0};
}

/* The kinds of node that an expression may match. */
static uint64_t kinds_for(const struct attempt *attempt, const struct node *root)
{
    uint64_t variables = attempt->options->symbolic_propagation ? KIND(NODE_NAME) : 0;

    if (is_metavariable(root) || is_variadic(root) || is_deep(root) || is_typed(root))
        return (KIND(NODE_AS) - KIND(NODE_NAME)) | KIND(NODE_ASSIGNMENT) | KIND(NODE_AUGMENTED);
    if (pattern_literal(attempt->pattern, root)->kind != LITERAL_NONE)
        return KIND(NODE_NAME) | KIND(NODE_STRING) | KIND(NODE_STRINGS) | KIND(NODE_NUMBER) |
               KIND(NODE_SINGLETON) | KIND(NODE_BINARY) | KIND(NODE_UNARY);
    switch (root->kind) {
    case NODE_NAME:
    case NODE_ATTRIBUTE:
        return KIND(NODE_NAME) | KIND(NODE_ATTRIBUTE) | KIND(NODE_CALL) | KIND(NODE_SUBSCRIPT);
    case NODE_LIST:
    case NODE_SET:
        return KIND(root->kind) | KIND(NODE_DICTIONARY) | KIND(NODE_COMPREHENSION) | variables;
    case NODE_ASSIGNMENT:
        return KIND(NODE_ASSIGNMENT) | KIND(NODE_WALRUS);
    default:
        return KIND(root->kind) | variables;
    }
}

static void find_expressions(struct finder *finder)
{
    struct attempt *attempt = finder->attempt;
    uint64_t kinds = kinds_for(attempt, finder->root);
    struct node *whole = finder->within ? finder->within->first : NULL;

    for (; kinds; kinds &= kinds - 1) {
        struct nodes nodes =
            keep_within(finder, search_nodes(attempt->search, (enum node_kind)__builtin_ctzll(kinds)));

        FOR_EACH (node, nodes) {
            /* A metavariable may hold a name that is no expression, such as a function's. */
            const struct way *ways = node_is_expression(*node) || (whole && *node == whole)
                                         ? match_expression(attempt, finder->root, *node, &way_start)
                                         : NULL;

            if (ways)
                add_matches(finder, node_span(*node), *node, ways);
        }
    }
}

/* @name calls it too, as far as Semgrep's rules go. */
static void find_bare_decorators(struct finder *finder)
{
    struct nodes decorators = keep_within(finder, search_nodes(finder->attempt->search, NODE_DECORATOR));
    const struct node wanted = {.child = (struct node *)finder->root};

    FOR_EACH (decorator, decorators)
        if ((*decorator)->child->kind != NODE_CALL)
            add_matches(finder, node_span((*decorator)->child), (*decorator)->child,
                        match_decorator(finder->attempt, &wanted, *decorator, &way_start));
}

static void find_statements_of_kind(struct finder *finder, enum node_kind kind)
{
    struct nodes nodes = keep_within(finder, search_nodes(finder->attempt->search, kind));
    node_matcher *match = kind == NODE_DECORATOR ? match_decorator : match_statement;

    FOR_EACH (node, nodes) {
        struct node *statement = statement_definition((*node)->parent) == *node ? (*node)->parent : *node;

        add_matches(finder, statement_span(finder->root, statement), statement,
                    match(finder->attempt, finder->root, statement, &way_start));
    }
}

static void find_from(struct finder *finder, const struct node *pattern, struct node *start)
{
    struct progresses ends =
        sequence_match(finder->attempt, match_statement, pattern, start, false, &way_start);

    FOR_EACH (end, ends)
        add_matches(finder, (struct span){statement_span(pattern, start).start, node_span(end->last).end},
                    NULL, end->ways);
}

static void find_sequences(struct finder *finder)
{
    struct attempt *attempt = finder->attempt;
    struct nodes statements = keep_within(finder, search_statements(attempt->search));
    const struct node *first = finder->root->child;

    /* A leading ellipsis takes all that it can. */
    FOR_EACH (statement, statements)
        if (!is_variadic(first) || statement == statements.items || *statement == (*statement)->parent->child)
            find_from(finder, first, *statement);
    /* Moving the import into an earlier block is no way round a rule. */
    if (node_is_import(first) && is_ellipsis(first->next) && attempt->strictness == MAY_MATCH &&
        !finder->within && statements.count > 0 && attempt->search->order.in_session &&
        import_is_remembered(attempt, first))
        find_from(finder, first->next, statements.items[0]);
}

/* A metavariable that holds text, or a module's name, is compared with the pattern as it is written. */
static void compare_text(struct finder *finder)
{
    const struct unit *text = &finder->attempt->pattern->unit;
    const struct node *root = finder->root;
    struct span span = node_span(root);
    struct capture whole = *finder->within;
    struct bytes wanted = {text->source.text.data + span.start, span.end - span.start};
    /* A module's name holds that of its package. */
    bool is_package = whole.first && !is_metavariable(root) && wanted.length < whole.text.length &&
                      whole.text.data[wanted.length] == '.';

    if (is_package) {
        whole.text.length = wanted.length;
        whole.span.end = whole.span.start + (uint32_t)whole.text.length;
    }
    whole.name = root->first->word;
    if (is_metavariable(root))
        add_matches(finder, whole.span, NULL, ways_capture(finder->attempt, whole, &way_start));
    else if (bytes_equal(whole.text, wanted))
        add_matches(finder, whole.span, NULL, &way_start);
}

struct matches pattern_find(struct attempt *attempt, const struct capture *within)
{
    struct finder finder = {.attempt = attempt, .root = attempt->pattern->root, .within = within};

    if (within &&
        (!within->first || within->first->kind == NODE_DOTTED || within->first->kind == NODE_RELATIVE)) {
        compare_text(&finder);
    } else if (finder.root->kind == NODE_MODULE) {
        find_sequences(&finder);
    } else if (finder.root->kind < NODE_BLOCK) {
        find_expressions(&finder);
        if (finder.root->kind == NODE_CALL)
            find_bare_decorators(&finder);
    } else if (node_is_import(finder.root)) {
        find_statements_of_kind(&finder, NODE_IMPORT);
        find_statements_of_kind(&finder, NODE_IMPORT_FROM);
    } else {
        find_statements_of_kind(&finder, statement_definition(finder.root)->kind);
    }
    return finder.found;
}

bool pattern_fits_same_call(struct attempt *attempt, const struct match *match)
{
    const struct node *root = attempt->pattern->root;
    const struct node *callee = match->callee;

    if (!callee || root->kind != NODE_CALL || root->child->last - root->first != callee->last - callee->first)
        return false;
    for (ptrdiff_t i = 0; i <= callee->last - callee->first; i++)
        if (!string_is(root->first[i].word, callee->first[i].word))
            return false;
    return match_arguments(attempt, match_item, root->child->next, match->node->child->next,
                           &(struct way){.captures = match->captures});
}
