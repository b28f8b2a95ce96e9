#include "analyzer/rules/pattern/expression.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/rules/pattern/arguments.h"
#include "analyzer/rules/pattern/certain_names.h"
#include "analyzer/rules/pattern/lists.h"
#include "analyzer/rules/pattern/literals.h"
#include "analyzer/rules/pattern/names.h"
#include "analyzer/rules/pattern/operators.h"
#include "analyzer/rules/pattern/types.h"

enum {
    MAX_VARIABLES_FOLLOWED = 6
};

bool node_is_expression(const struct node *node)
{
    if (node->kind == NODE_NAME)
        return !(node->flags & NODE_IS_UNREAD) || (node->flags & NODE_IS_TARGET);
    if (node->kind == NODE_ASSIGNMENT || node->kind == NODE_AUGMENTED)
        return node->parent->kind != NODE_ASSIGNMENT;
    return node->kind > NODE_NAME && node->kind < NODE_AS && node->kind != NODE_PARENTHESES &&
           !operation_is_start_of_chain(node);
}

static bool is_separator(const struct token *token)
{
    return token->kind == TOKEN_NEWLINE || token->kind == TOKEN_END || token_is(token, ",") ||
           token_is(token, ";") || token_is(token, "(") || token_is(token, ")") || token_is(token, "async");
}

/* Each stretch is from its first token up to the one after it. */
static bool is_same_stretch(const struct token *a, const struct token *a_end, const struct token *b,
                            const struct token *b_end)
{
    for (;; a++, b++) {
        while (a < a_end && is_separator(a))
            a++;
        while (b < b_end && is_separator(b))
            b++;
        if (a >= a_end || b >= b_end)
            return a >= a_end && b >= b_end;
        if (!string_is(a->word, b->word))
            return false;
    }
}

const struct way *match_same_shape(struct attempt *attempt, node_matcher *match, const struct node *pattern,
                                   struct node *code, const struct way *given)
{
    const struct token *pattern_at = pattern->first;
    const struct token *code_at = code->first;
    struct node *item = code->child;

    FOR_CHILDREN (part, pattern) {
        if (!given || !item || !is_same_stretch(pattern_at, part->first, code_at, item->first))
            return NULL;
        given = match(attempt, part, item, given);
        pattern_at = part->last + 1;
        code_at = item->last + 1;
        item = item->next;
    }
    return !item && is_same_stretch(pattern_at, pattern->last + 1, code_at, code->last + 1) ? given : NULL;
}

static bool may_be_equal(struct search *search, struct constants these, struct constants those)
{
    for (const struct constant *a = these.first; a && unit_spend(search->unit, those.count); a = a->next)
        for (const struct constant *b = those.first; b; b = b->next)
            if (bytes_equal(a->text, b->text))
                return true;
    return !constants_are_known(these) || !constants_are_known(those);
}

/* Whether a later item of the dictionary may have the same key. */
static bool may_be_overridden(struct attempt *attempt, const struct node *pair)
{
    struct search *search = attempt->search;
    struct constants keys = search_constants(search, pair->child);

    for (const struct node *later = pair->next; later && attempt_step(attempt); later = later->next)
        if (later->kind != NODE_PAIR || may_be_equal(search, keys, search_constants(search, later->child)))
            return true;
    return false;
}

const struct way *match_item(struct attempt *attempt, const struct node *pattern, struct node *code,
                             const struct way *given)
{
    const struct node *inner = pattern_unwrap(pattern);
    bool takes_any = !node_is_starred(pattern) && (is_metavariable(inner) || is_deep(inner));
    bool is_excuse = attempt->strictness == MUST_MATCH;

    if (takes_any ? code->kind == NODE_KEYWORD || code->kind == NODE_PAIR
                  : node_is_starred(pattern) != node_is_starred(code))
        return NULL;
    /* What is unpacked may be any number of items. */
    if (is_excuse && takes_any && (node_is_starred(code) || code->kind == NODE_DOUBLE_STAR))
        return NULL;
    given = match_expression(attempt, pattern, code, given);
    if (given && is_excuse && pattern->kind == NODE_PAIR &&
        pattern_literal(attempt->pattern, pattern->child)->kind == LITERAL_VALUE &&
        may_be_overridden(attempt, code))
        return NULL;
    return given;
}

static struct node *default_of(const struct node *parameter)
{
    struct node *last = parameter->kind == NODE_PARAMETER ? node_last_child(parameter) : NULL;

    return last && node_follows(last, "=") ? last : NULL;
}

/* A pattern may leave out the code's optional part, but the code must have the pattern's. */
static const struct way *match_optional(struct attempt *attempt, const struct node *pattern,
                                        struct node *code, const struct way *given)
{
    return !pattern ? given : code ? match_expression(attempt, pattern, code, given) : NULL;
}

const struct way *match_parameter(struct attempt *attempt, const struct node *pattern, struct node *code,
                                  const struct way *given)
{
    const struct node *pattern_name = pattern->kind == NODE_PARAMETER ? pattern->child : pattern;
    struct node *name = code->kind == NODE_PARAMETER ? code->child : code;

    if (pattern_name->kind != name->kind || node_is_starred(pattern) != node_is_starred(code))
        return NULL;
    if (name->kind == NODE_DOUBLE_STAR)
        given = match_word(attempt, pattern_name->child, name->child, given);
    else
        given = match_word(attempt, pattern_name, name, given);
    given = match_optional(attempt, node_child_of_kind(pattern, NODE_ANNOTATION),
                           node_child_of_kind(code, NODE_ANNOTATION), given);
    return match_optional(attempt, default_of(pattern), default_of(code), given);
}

static const struct way *match_deep(struct attempt *attempt, const struct node *pattern, struct node *code,
                                    const struct way *given)
{
    const struct node *end = search_end_of(attempt->search, code);
    const struct way *found = NULL;

    for (struct node *node = code; node < end && found != given && attempt_step(attempt); node++)
        if (node == code || node_is_expression(node))
            found = ways_join(attempt, found, match_expression(attempt, pattern, node, given));
    return found;
}

/* A name of an attribute or a keyword, against a string that gives one. */
static const struct way *match_named_by(struct attempt *attempt, const struct node *word, struct node *string,
                                        const struct way *given)
{
    const struct way *found = NULL;

    for (const struct constant *text = search_constants(attempt->search, string).first; text;
         text = text->next) {
        struct capture capture = {.name = word->first->word, .span = node_span(string), .text = text->text};

        if (is_metavariable(word) && constant_is_whole_text(text))
            found = ways_join(attempt, found, ways_capture(attempt, capture, given));
        else if (bytes_equal(text->text, bytes_of(word->first->word)))
            return given;
    }
    return found;
}

/* `start. ... ` stands for `start` and any attributes and method calls after it. */
static const struct way *match_chain(struct attempt *attempt, const struct node *start, struct node *code,
                                     const struct way *given)
{
    const struct way *found = NULL;

    for (; attempt_step(attempt); code = node_unwrap(code->child)) {
        found = ways_join(attempt, found, match_expression(attempt, start, code, given));
        if (code->kind == NODE_CALL && code->child->kind == NODE_ATTRIBUTE)
            code = code->child;
        if (code->kind != NODE_ATTRIBUTE)
            break;
    }
    return found;
}

static const struct way *match_attribute(struct attempt *attempt, const struct node *pattern,
                                         struct node *code, const struct way *given)
{
    const struct node *word = pattern->child->next;
    const struct way *found = NULL;
    struct unit *unit = attempt->search->unit;

    if (is_ellipsis(word))
        return match_chain(attempt, pattern->child, code, given);
    if (code->kind == NODE_ATTRIBUTE) {
        found = match_expression(attempt, pattern->child, code->child,
                                 match_word(attempt, word, code->child->next, given));
        if (found && attempt->strictness == MUST_MATCH && attribute_is_replaced(attempt->search, code))
            return NULL;
    } else if (code->kind == NODE_CALL && attempt->strictness == MAY_MATCH &&
               node_may_be(code->child, "builtins.getattr") && argument_find(unit, code, 1, NULL).node) {
        found =
            match_expression(attempt, pattern->child, argument_find(unit, code, 0, NULL).node,
                             match_named_by(attempt, word, argument_find(unit, code, 1, NULL).node, given));
    }
    return found || !code->cell || !pattern_is_dotted(pattern)
               ? found
               : match_resolved_name(attempt, pattern, code, given);
}

static const struct way *match_name(struct attempt *attempt, const struct node *pattern, struct node *code,
                                    const struct way *given)
{
    if (code->kind != NODE_NAME || !string_is(pattern->first->word, code->first->word))
        return code->cell ? match_resolved_name(attempt, pattern, code, given) : NULL;
    return attempt->strictness == MUST_MATCH && name_is_disguised(attempt->search, code) ? NULL : given;
}

static const struct way *match_keyword(struct attempt *attempt, const struct node *pattern, struct node *code,
                                       const struct way *given)
{
    if (code->kind != NODE_KEYWORD && code->kind != NODE_PAIR)
        return NULL;
    given = code->kind == NODE_KEYWORD ? match_word(attempt, pattern->child, code->child, given)
                                       : match_named_by(attempt, pattern->child, code->child, given);
    return match_expression(attempt, pattern->child->next, code->child->next, given);
}

/* The annotation is optional, and `x = value` also stands for `x := value` and for `y = x = value`. */
static const struct way *match_assignment(struct attempt *attempt, const struct node *pattern,
                                          struct node *code, const struct way *given)
{
    const struct node *wanted = node_last_child(pattern);
    const struct way *found = NULL;

    if (code->kind != NODE_ASSIGNMENT && code->kind != NODE_WALRUS)
        return NULL;
    struct node *value = node_last_child(code);
    while (value->kind == NODE_ASSIGNMENT && wanted->kind != NODE_ASSIGNMENT && attempt_step(attempt))
        value = node_last_child(value);
    if (wanted->kind != NODE_ANNOTATION)
        given = value->kind == NODE_ANNOTATION ? NULL : match_expression(attempt, wanted, value, given);
    given = match_optional(attempt, node_child_of_kind(pattern, NODE_ANNOTATION),
                           node_child_of_kind(code, NODE_ANNOTATION), given);
    for (; given && code != value; code = node_last_child(code))
        found = ways_join(attempt, found, match_expression(attempt, pattern->child, code->child, given));
    return found;
}

static const struct way *match_unordered(struct attempt *attempt, const struct node *pattern,
                                         struct node *code, const struct way *given)
{
    struct list_match list = {.match = match_item,
                              .in_order = list_patterns(attempt, pattern->child, NULL),
                              .items = list_items(attempt, code->child, NULL)};

    list_free_order(attempt, &list);
    return list_match(attempt, &list, given);
}

/* [...] and {...} stand for any display or comprehension in those brackets. */
static bool is_any_display(const struct node *pattern, const struct node *code)
{
    return (pattern->kind == NODE_LIST || pattern->kind == NODE_SET) && pattern->child &&
           !pattern->child->next && is_ellipsis(pattern->child) && code->kind >= NODE_LIST &&
           code->kind <= NODE_COMPREHENSION && string_is(pattern->first->word, code->first->word);
}

static const struct way *match_comparison(struct attempt *attempt, const struct node *pattern,
                                          struct node *code, const struct way *given)
{
    const struct way *found = match_same_shape(attempt, match_expression, pattern, code, given);
    const struct token *symbol = pattern->child->last + 1;

    if (!attempt->options->symmetric_eq || pattern->child->next->next || code->child->next->next ||
        (!token_is(symbol, "==") && !token_is(symbol, "!=")) ||
        !token_is(code->child->last + 1, symbol->word))
        return found;
    given = match_expression(attempt, pattern->child, code->child->next, given);
    return ways_join(attempt, found, match_expression(attempt, pattern->child->next, code->child, given));
}

static const struct way *match_lambda(struct attempt *attempt, const struct node *pattern, struct node *code,
                                      const struct way *given)
{
    struct node none = {0};
    const struct node *wanted = node_child_of_kind(pattern, NODE_PARAMETERS);
    struct node *parameters = node_child_of_kind(code, NODE_PARAMETERS);

    given = list_match_children(attempt, match_parameter, wanted ? wanted : &none,
                                parameters ? parameters : &none, given);
    return match_expression(attempt, node_last_child(pattern), node_last_child(code), given);
}

static const struct way *match_subscript(struct attempt *attempt, const struct node *pattern,
                                         struct node *code, const struct way *given)
{
    const struct node *index = pattern->child->next;

    if ((index->kind == NODE_SLICE) != (code->child->next->kind == NODE_SLICE) && !index->next &&
        !code->child->next->next)
        return NULL;
    given = match_expression(attempt, pattern->child, code->child, given);
    /* Several indexes are one tuple. */
    if (given && !index->next && is_metavariable(index) && code->child->next->next)
        return ways_capture_nodes(attempt, index, code->child->next, node_last_child(code), given);
    return list_match_children(attempt, match_item, &(struct node){.child = (struct node *)index},
                               &(struct node){.child = code->child->next}, given);
}

static const struct way *match_same_kind(struct attempt *attempt, const struct node *pattern,
                                         struct node *code, const struct way *given)
{
    switch (pattern->kind) {
    case NODE_CALL:
        return match_arguments(attempt, match_item, pattern->child->next, code->child->next,
                               match_expression(attempt, pattern->child, code->child, given));
    case NODE_SUBSCRIPT:
        return match_subscript(attempt, pattern, code, given);
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_TYPE_PARAMETERS:
        return list_match_children(attempt, match_item, pattern, code, given);
    case NODE_SET:
    case NODE_DICTIONARY:
        return match_unordered(attempt, pattern, code, given);
    case NODE_BINARY:
    case NODE_BOOLEAN:
        return match_operation(attempt, match_expression, pattern, code, given);
    case NODE_COMPARISON:
        return match_comparison(attempt, pattern, code, given);
    case NODE_LAMBDA:
        return match_lambda(attempt, pattern, code, given);
    case NODE_FIELD:
        return match_expression(attempt, pattern->child, code->child, given);
    case NODE_COMPREHENSION:
        return string_is(pattern->first->word, code->first->word)
                   ? match_same_shape(attempt, match_expression, pattern, code, given)
                   : NULL;
    default:
        return match_same_shape(attempt, match_expression, pattern, code, given);
    }
}

static const struct way *match_as_written(struct attempt *attempt, const struct node *pattern,
                                          struct node *code, const struct way *given)
{
    if (pattern_literal(attempt->pattern, pattern)->kind != LITERAL_NONE)
        return match_literal(attempt, match_expression, pattern, code, given);
    switch (pattern->kind) {
    case NODE_NAME:
        return match_name(attempt, pattern, code, given);
    case NODE_ATTRIBUTE:
        return match_attribute(attempt, pattern, code, given);
    case NODE_KEYWORD:
        return match_keyword(attempt, pattern, code, given);
    case NODE_ASSIGNMENT:
        return match_assignment(attempt, pattern, code, given);
    default:
        if (is_any_display(pattern, code))
            return given;
        return pattern->kind == code->kind ? match_same_kind(attempt, pattern, code, given) : NULL;
    }
}

/* A method that is called through a variable or a choice is always followed, as a function is by the
 * resolver. */
static bool follows_origins(const struct attempt *attempt, const struct node *pattern,
                            const struct node *code)
{
    if (attempt->strictness == MAY_MATCH && pattern->kind == NODE_ATTRIBUTE &&
        pattern->parent->kind == NODE_CALL)
        return code->kind == NODE_NAME || code->kind == NODE_CONDITIONAL || code->kind == NODE_BOOLEAN ||
               code->kind == NODE_WALRUS;
    return attempt->options->symbolic_propagation && pattern->kind != NODE_NAME && code->kind == NODE_NAME;
}

static const struct way *match_origins(struct attempt *attempt, const struct node *pattern, struct node *code,
                                       const struct way *given)
{
    struct nodes origins = search_origins(attempt->search, code, attempt->strictness);
    const struct way *found = NULL;

    FOR_EACH (origin, origins)
        found = ways_join(attempt, found, match_as_written(attempt, pattern, *origin, given));
    return found;
}

/* With symbolic propagation, `b` is `a` too after `b = a`. */
static const struct way *match_metavariable(struct attempt *attempt, const struct node *pattern,
                                            struct node *code, const struct way *given)
{
    const struct way *found = ways_capture_nodes(attempt, pattern, code, code, given);

    for (unsigned depth = 0; attempt->options->symbolic_propagation && depth < MAX_VARIABLES_FOLLOWED &&
                             code->kind == NODE_NAME && !(code->flags & NODE_IS_UNREAD);
         depth++) {
        const struct reaching *reaching = reaching_find(&attempt->search->order, code);

        if (!reaching->is_complete || reaching->bindings.count != 1 ||
            reaching->bindings.items[0]->kind != BINDING_VALUE)
            break;
        code = reaching->bindings.items[0]->value;
        if (code->kind == NODE_NAME)
            found = ways_join(attempt, found, ways_capture_nodes(attempt, pattern, code, code, given));
    }
    return found;
}

/* Recursion is bounded by the pattern's size. */
const struct way *match_expression(struct attempt *attempt, const struct node *pattern, struct node *code,
                                   const struct way *given)
{
    if (!given || !attempt_step(attempt))
        return NULL;
    if (pattern->first->kind == TOKEN_STRING_TEXT || code->first->kind == TOKEN_STRING_TEXT)
        return match_text_piece(attempt, pattern, code, given);
    pattern = pattern_unwrap(pattern);
    code = (struct node *)pattern_unwrap(code);
    if (is_ellipsis(pattern))
        return given;
    if (is_metavariable(pattern) || is_list_metavariable(pattern))
        return match_metavariable(attempt, pattern, code, given);
    if (is_typed(pattern))
        return match_metavariable(attempt, pattern->child, code,
                                  match_type(attempt, match_expression, pattern->child->next, code, given));
    if (is_deep(pattern))
        return match_deep(attempt, pattern->child, code, given);

    const struct way *found = match_as_written(attempt, pattern, code, given);
    if (!found && follows_origins(attempt, pattern, code))
        return match_origins(attempt, pattern, code, given);
    return found;
}
