#include "analyzer/rules/pattern/literals.h"

#include "analyzer/rules/pattern/certain_names.h"
#include "analyzer/rules/pattern/lists.h"

enum {
    MAX_DEPTH = 64
};

static bool is_string(const struct node *node)
{
    return node->kind == NODE_STRING || node->kind == NODE_STRINGS;
}

static bool is_only_text(struct constants values)
{
    for (const struct constant *value = values.first; value; value = value->next)
        if (value->kind != CONSTANT_TEXT)
            return false;
    return constants_are_known(values);
}

static bool is_constant_text(struct attempt *attempt, struct node *node, unsigned depth);

/* Any other object decides for itself what `text * object` is. */
static bool is_plain_count(struct attempt *attempt, struct node *node)
{
    node = node_unwrap(node);
    if (attempt->strictness == MAY_MATCH)
        return true;
    if (node->kind == NODE_CALL) {
        const char *function = certain_name_of(attempt->search, node->child);

        return function && string_is(function, "builtins.len");
    }
    return constants_are_known(search_constants(attempt->search, node));
}

static bool holds_constant_text(struct attempt *attempt, struct node *name, unsigned depth)
{
    const struct reaching *reaching = reaching_find(&attempt->search->order, name);

    FOR_EACH (binding, reaching->bindings)
        if ((*binding)->kind != BINDING_VALUE || !is_constant_text(attempt, (*binding)->value, depth + 1))
            return false;
    return reaching->is_complete;
}

/* Whether all of its characters are from the code's own literals, even if its value is too long to work out.
 */
static bool is_constant_text(struct attempt *attempt, struct node *node, unsigned depth)
{
    node = node_unwrap(node);
    for (; node->kind == NODE_BINARY || node->kind == NODE_AUGMENTED; node = node_unwrap(node->child)) {
        const char *symbol = node->child->last[1].word;

        if (!attempt_step(attempt) || (*symbol != '+' && !string_is(symbol, "*")) ||
            !(*symbol == '+' ? is_constant_text(attempt, node->child->next, depth + 1)
                             : is_plain_count(attempt, node->child->next)))
            return false;
    }
    if (depth >= MAX_DEPTH || !attempt_step(attempt))
        return false;
    switch (node->kind) {
    case NODE_STRING:
    case NODE_STRINGS:
        return (node->kind == NODE_STRING && !node->child) ||
               is_only_text(search_constants(attempt->search, node));
    case NODE_CONDITIONAL:
        return is_constant_text(attempt, node->child, depth + 1) &&
               is_constant_text(attempt, node_last_child(node), depth + 1);
    case NODE_ASSIGNMENT:
    case NODE_WALRUS:
        return is_constant_text(attempt, node_last_child(node), depth + 1);
    case NODE_NAME:
        break;
    default:
        return false;
    }

    /* A read that depends on itself, round a loop, finds that it is not constant. */
    static const char verdicts[2];
    void **slot = pair_map_slot(&attempt->search->unit->pairs, &verdicts[attempt->strictness], node);
    if (!*slot) {
        *slot = (void *)&verdicts[false];
        *slot =
            (void *)&verdicts[!(node->flags & NODE_IS_UNREAD) && holds_constant_text(attempt, node, depth)];
    }
    return *slot == &verdicts[true];
}

static const struct way *match_value(struct attempt *attempt, const struct node *pattern, struct node *code,
                                     const struct constant *value, const struct way *given)
{
    const struct literal *literal = pattern_literal(attempt->pattern, pattern);
    struct span span = node_span(code);

    if (is_string(pattern) != (value->kind == CONSTANT_TEXT))
        return NULL;
    if (literal->kind == LITERAL_VALUE)
        return bytes_equal(literal->text, value->text) ? given : NULL;
    if (!constant_is_whole_text(value) && (!is_string(code) || literal->kind != LITERAL_REGEX))
        return NULL;
    if (literal->kind == LITERAL_REGEX)
        return regex_find(literal->regex, attempt->search->unit, value->text) ? given : NULL;
    if (code->kind == NODE_STRING)
        span = (struct span){code->first->end, code->last->start};
    return ways_capture(
        attempt, (struct capture){.name = literal->text.data, .span = span, .text = value->text}, given);
}

static const struct way *match_values(struct attempt *attempt, const struct node *pattern, struct node *code,
                                      const struct way *given)
{
    struct constants values = search_constants(attempt->search, code);
    bool needs_all = attempt->strictness == MUST_MATCH;
    const struct way *found = NULL;

    if (needs_all && !constants_are_known(values))
        return NULL;
    for (const struct constant *value = values.first; value && attempt_step(attempt); value = value->next) {
        const struct way *fitted = match_value(attempt, pattern, code, value, given);

        if (needs_all && !fitted)
            return NULL;
        found = ways_join(attempt, found, fitted);
    }
    /* "$X" asks for a constant, and not for something that may be one. */
    return pattern_literal(attempt->pattern, pattern)->kind != LITERAL_METAVARIABLE ||
                   (constants_are_known(values) && (!needs_all || values.count == 1))
               ? found
               : NULL;
}

/* The fields, and a node made for each piece of text between them. */
static struct nodes list_pieces(struct attempt *attempt, const struct node *strings, bool *is_formatted)
{
    const struct node *string = strings->kind == NODE_STRINGS ? strings->child : strings;
    struct nodes pieces = {0};

    for (; string; string = strings->kind == NODE_STRINGS ? string->next : NULL) {
        struct node *field = string->child;

        *is_formatted = *is_formatted || (string->first->flags & TOKEN_FORMATTED);
        for (const struct token *token = string->first + 1; token < string->last; token++) {
            struct node *piece = field;

            if (field && token >= field->first) {
                field = field->next;
            } else {
                piece = search_allocate(attempt->search, sizeof(*piece));
                *piece = (struct node){.first = token, .last = token, .parent = (struct node *)string};
            }
            *SEARCH_APPEND(attempt->search, &pieces) = piece;
            token = piece->last;
        }
    }
    return pieces;
}

const struct way *match_text_piece(struct attempt *attempt, const struct node *pattern, struct node *code,
                                   const struct way *given)
{
    struct bytes text = token_text(attempt->search->unit, code->first);

    if (pattern->first->kind != code->first->kind)
        return NULL;
    if (is_metavariable(pattern))
        return ways_capture(
            attempt, (struct capture){.name = pattern->first->word, .span = node_span(code), .text = text},
            given);
    return bytes_equal(token_text(&attempt->pattern->unit, pattern->first), text) ? given : NULL;
}

static const struct way *match_formatted(struct attempt *attempt, node_matcher *match,
                                         const struct node *pattern, const struct node *code,
                                         const struct way *given)
{
    bool is_formatted = false;

    if (!is_string(code) || (code->kind == NODE_STRING && !(code->first->flags & TOKEN_FORMATTED)))
        return NULL;
    struct list_match list = {.match = match, .items = list_pieces(attempt, code, &is_formatted)};
    if (!is_formatted)
        return NULL;
    struct nodes pieces = list_pieces(attempt, pattern, &is_formatted);
    list.in_order = (struct patterns){(const struct node **)pieces.items, pieces.count};
    return list_match(attempt, &list, given);
}

const struct way *match_literal(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                struct node *code, const struct way *given)
{
    bool is_written_out = is_string(code) || code->kind == NODE_NUMBER || code->kind == NODE_SINGLETON ||
                          (code->kind == NODE_UNARY && code->child->kind == NODE_NUMBER);

    if (!is_written_out && !attempt->options->constant_propagation)
        return NULL;
    switch (pattern_literal(attempt->pattern, pattern)->kind) {
    case LITERAL_FORMATTED:
        return match_formatted(attempt, match, pattern, code, given);
    case LITERAL_SIDE_BY_SIDE:
        return code->kind == NODE_STRINGS ? given : NULL;
    case LITERAL_ANY_TEXT:
        return is_constant_text(attempt, code, 0) ? given : NULL;
    default:
        return match_values(attempt, pattern, code, given);
    }
}
