#include "analyzer/rules/pattern/operators.h"

#include "analyzer/rules/pattern/lists.h"

static const char *symbol_of(const struct node *operation)
{
    return operation->child->last[1].word;
}

bool operation_is_start_of_chain(const struct node *node)
{
    return node->kind == NODE_BOOLEAN && node->parent->kind == NODE_BOOLEAN &&
           string_is(symbol_of(node), symbol_of(node->parent));
}

/* The operands of a chain of one operator, however it is bracketed. */
static struct nodes list_operands(struct attempt *attempt, const struct node *chain)
{
    struct nodes operands = {0};

    for (struct node *node = chain->child; attempt_step(attempt);) {
        const struct node *inner = pattern_unwrap(node);

        if (inner->kind == chain->kind && string_is(symbol_of(inner), symbol_of(chain))) {
            node = inner->child;
            continue;
        }
        *SEARCH_APPEND(attempt->search, &operands) = node;
        while (node != chain && !node->next)
            node = node->parent;
        if (node == chain)
            break;
        node = node->next;
    }
    return operands;
}

static bool has_ellipsis(struct patterns operands)
{
    FOR_EACH (operand, operands)
        if (is_ellipsis(*operand))
            return true;
    return false;
}

/* Metavariables go last, so that they do not take in turn each operand that the others need. */
static void free_order(struct attempt *attempt, struct list_match *list)
{
    for (int turn = 0; turn < 2; turn++)
        FOR_EACH (operand, list->in_order)
            if (!is_variadic(*operand) && is_metavariable(*operand) == turn)
                *SEARCH_APPEND(attempt->search, &list->anywhere) = *operand;
    list->in_order.count = 0;
    list->allows_more = true;
}

const struct way *match_operation(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                  struct node *code, const struct way *given)
{
    const char *symbol = symbol_of(pattern);
    bool is_bitwise = strchr("&|^", *symbol);

    if (!string_is(symbol, symbol_of(code)))
        return NULL;
    if (attempt->options->ac_matching && (is_bitwise || pattern->kind == NODE_BOOLEAN || *symbol == '+')) {
        struct nodes operands = list_operands(attempt, pattern);
        struct list_match list = {.match = match,
                                  .in_order = {(const struct node **)operands.items, operands.count},
                                  .has_runs = true};

        if (*symbol != '+' || has_ellipsis(list.in_order)) {
            list.items = list_operands(attempt, code);
            if (is_bitwise || (pattern->kind == NODE_BOOLEAN && attempt->options->commutative_boolop))
                free_order(attempt, &list);
            return list_match(attempt, &list, given);
        }
    }
    return match(attempt, pattern->child->next, code->child->next,
                 match(attempt, pattern->child, code->child, given));
}
