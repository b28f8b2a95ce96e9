#include "analyzer/python/syntax/validate.h"

#include <ctype.h>

#include "common/text.h"

enum {
    MAX_QUOTED = 30
};

int validate_refuse_token(struct unit *unit, const struct token *token)
{
    struct bytes text = token_text(unit, token);

    if (token->kind == TOKEN_NEWLINE || token->kind == TOKEN_END)
        return unit_syntax_error(unit, token->start, "invalid syntax: the statement is not complete");
    if (token->kind == TOKEN_STRING_START)
        return unit_syntax_error(unit, token->start, "invalid syntax at this string");
    text.length =
        text_valid_length((struct bytes){text.data, text.length < MAX_QUOTED ? text.length : MAX_QUOTED});
    return unit_syntax_error(unit, token->start, "invalid syntax at \"%.*s\"", (int)text.length, text.data);
}

static int refuse(struct unit *unit, const struct node *node, const char *cause)
{
    return unit_syntax_error(unit, node->first->start, "%s", cause);
}

static bool is_bare_tuple(const struct node *node)
{
    return node->kind == NODE_TUPLE && node->child && node->child->first->brackets == node->first->brackets &&
           node->child->first == node->first;
}

static bool is_single_target(struct node *node)
{
    enum node_kind kind = node_unwrap(node)->kind;

    return kind == NODE_NAME || kind == NODE_ATTRIBUTE || kind == NODE_SUBSCRIPT;
}

static int check_target(struct unit *unit, struct node *node)
{
    size_t stars = 0;

    if (node->kind != NODE_TUPLE && node->kind != NODE_LIST && node->kind != NODE_PARENTHESES)
        return is_single_target(node) ? 0 : refuse(unit, node, "cannot assign to or delete this expression");
    FOR_CHILDREN (child, node) {
        child->flags |= NODE_IS_TARGET;
        if (node_is_starred(child) && ++stars > 1)
            return refuse(unit, child, "multiple starred expressions in assignment");
    }
    return 0;
}

static bool has_comma(const struct node *parent)
{
    return token_is(parent->child->last + 1, ",");
}

static bool may_be_starred(const struct node *node)
{
    const struct node *parent = node->parent;

    if (parent->kind >= NODE_ATTRIBUTE && parent->kind <= NODE_CONDITIONAL && parent->first == node->first &&
        parent->kind != NODE_TUPLE)
        return true; /* the star is the parent's */
    switch (parent->kind) {
    case NODE_TUPLE:
    case NODE_LIST:
    case NODE_SET:
        return node->kind < NODE_COMPARISON || node->kind == NODE_PATTERN;
    case NODE_EXPRESSION_STATEMENT:
    case NODE_MATCH:
        return node->kind == NODE_ASSIGNMENT || (has_comma(parent) && node->kind < NODE_COMPARISON);
    case NODE_ASSIGNMENT:
    case NODE_AUGMENTED:
    case NODE_FOR:
    case NODE_FOR_CLAUSE:
    case NODE_RETURN:
    case NODE_YIELD:
    case NODE_FIELD:
        return node->kind == NODE_ASSIGNMENT || is_bare_tuple(node);
    case NODE_PARAMETER:
        return node == parent->child ? !node_follows(node_last_child(parent), "=")
                                     : node->kind == NODE_ANNOTATION && node_is_starred(parent);
    case NODE_SUBSCRIPT:
    case NODE_ARGUMENTS:
        return node->kind < NODE_WALRUS;
    case NODE_LAMBDA:
        return node->kind == NODE_PARAMETERS;
    case NODE_PARAMETERS:
    case NODE_ANNOTATION:
    case NODE_BOUND:
    case NODE_TYPE_PARAMETERS:
    case NODE_EXCEPT:
    case NODE_AS:
    case NODE_CASE:
    case NODE_PATTERN:
    case NODE_STAR_PATTERN:
        return true;
    default:
        return parent->first == node->first && parent->kind == NODE_OTHER;
    }
}

static bool may_be_walrus(const struct node *whole)
{
    const struct node *parent = whole->parent;

    switch (parent->kind) {
    case NODE_TUPLE:
        return !is_bare_tuple(parent);
    case NODE_IF_CLAUSE:
        return parent->parent->kind == NODE_CASE;
    case NODE_WITH_ITEM:
        return whole->first->brackets > 0;
    case NODE_PARENTHESES:
    case NODE_LIST:
    case NODE_SET:
    case NODE_COMPREHENSION:
    case NODE_SUBSCRIPT:
    case NODE_ARGUMENTS:
    case NODE_IF:
    case NODE_WHILE:
    case NODE_MATCH:
    case NODE_DECORATOR:
        return true;
    default:
        return parent->kind == NODE_ANNOTATION && parent->parent->kind == NODE_TYPE_PARAMETERS;
    }
}

static int check_as(struct unit *unit, struct node *node)
{
    const struct node *owner = node_whole_as(node)->parent;
    struct node *target = node->child->next;

    if (node->flags & NODE_IN_PATTERN)
        return 0;
    /* `with (a as b, c as d):` may come out as one item that is a tuple. */
    if ((owner->kind == NODE_TUPLE || owner->kind == NODE_PARENTHESES) &&
        owner->parent->kind == NODE_WITH_ITEM && node_follows(owner, "with") &&
        token_is(owner->last + 1, ":"))
        owner = owner->parent;
    if (owner->kind == NODE_EXCEPT && owner->child->next->kind != NODE_BLOCK)
        return refuse(unit, owner->child, "put several exception types in parentheses when using 'as'");
    if (owner->kind != NODE_WITH_ITEM && (owner->kind != NODE_EXCEPT || target->kind != NODE_NAME))
        return validate_refuse_token(unit, node->child->last + 1);
    target->flags |= NODE_IS_TARGET;
    return 0;
}

static int check_assignment(struct unit *unit, struct node *node)
{
    bool is_plain = node->kind == NODE_ASSIGNMENT && node->child->next->kind != NODE_ANNOTATION;
    bool is_chained = node->parent->kind != NODE_EXPRESSION_STATEMENT;
    enum node_kind value = node_last_child(node)->kind;

    node->child->flags |= NODE_IS_TARGET;
    if (!is_plain && (is_chained || value == NODE_ASSIGNMENT))
        return refuse(unit, node, "only plain assignments can be chained");
    return is_plain || is_single_target(node->child)
               ? 0
               : refuse(unit, node, "this assignment needs a single name, attribute or item as its target");
}

/* Whether `owner` has had this name already. */
static bool is_repeated(struct unit *unit, const struct node *owner, const struct node *name)
{
    void **seen = pair_map_slot(&unit->pairs, owner->first, name->first->word);
    bool repeated = *seen && *seen != name->first;

    *seen = *seen ? *seen : (void *)name->first;
    return repeated;
}

static int check_parameters(struct unit *unit, struct node *list)
{
    bool after_default = false;
    bool after_star = false;
    bool after_slash = false;

    FOR_CHILDREN (parameter, list) {
        const struct node *name = parameter->kind == NODE_PARAMETER ? parameter->child : parameter;
        bool has_default = parameter->kind == NODE_PARAMETER && node_follows(node_last_child(parameter), "=");
        bool is_star = node_is_starred(parameter) || token_is(parameter->first, "*");
        bool is_slash = token_is(parameter->first, "/");
        bool is_rest = name->kind == NODE_DOUBLE_STAR;

        name = is_rest ? name->child : name;
        if ((name->kind != NODE_NAME && name->kind != NODE_SEPARATOR) || (is_rest && parameter->next) ||
            ((is_star || is_slash) && after_star) || (is_slash && (after_slash || parameter == list->child)))
            return validate_refuse_token(unit, parameter->first);
        if (name->kind == NODE_SEPARATOR && is_star &&
            (!parameter->next || token_is(parameter->next->first, "**")))
            return refuse(unit, parameter, "named parameters must follow a bare *");
        if (name->kind == NODE_NAME && is_repeated(unit, list, name))
            return refuse(unit, name, "duplicate parameter in function definition");
        if (after_default && !(has_default || after_star || is_star || is_slash || is_rest))
            return refuse(unit, parameter, "a parameter without a default follows one with a default");
        after_default = after_default || has_default;
        after_star = after_star || is_star;
        after_slash = after_slash || is_slash;
    }
    return 0;
}

static int check_arguments(struct unit *unit, struct node *list)
{
    bool after_keyword = false;
    bool after_mapping = false;

    FOR_CHILDREN (argument, list) {
        if (argument->kind == NODE_KEYWORD && is_repeated(unit, list, argument->child))
            return refuse(unit, argument, "keyword argument repeated");
        if (argument->kind == NODE_KEYWORD)
            after_keyword = true;
        else if (argument->kind == NODE_DOUBLE_STAR)
            after_mapping = true;
        else if (after_mapping || (after_keyword && !node_is_starred(argument)))
            return refuse(unit, argument, "a positional argument follows a keyword argument");
    }
    return 0;
}

/* Python 3.14 reads `except Error, e:` as two types, but its writer means what Python 2 did. */
static bool is_python2_handler(const struct node *clause)
{
    const struct node *second = clause->child->next;

    return second->kind == NODE_NAME && second->next->kind == NODE_BLOCK &&
           islower((unsigned char)*second->first->word);
}

static int check_try(struct unit *unit, struct node *node)
{
    const struct node *clause = node->child->next;

    if (!clause || clause->kind == NODE_ELSE)
        return refuse(unit, node, "expected an 'except' or 'finally' block after 'try'");
    for (; clause && clause->kind == NODE_EXCEPT; clause = clause->next) {
        bool is_bare = clause->child->kind == NODE_BLOCK;
        bool has_more = clause->next && clause->next->kind == NODE_EXCEPT;

        if (is_bare && (has_more || token_is(clause->first + 1, "*")))
            return refuse(unit, clause, "an 'except' without a type must be last, and cannot have a *");
        if (has_more && token_is(clause->first + 1, "*") != token_is(clause->next->first + 1, "*"))
            return refuse(unit, clause->next, "one 'try' cannot have both 'except' and 'except*'");
        if (!is_bare && is_python2_handler(clause))
            return refuse(unit, clause->child,
                          "put several exception types in parentheses, and name the exception with 'as'");
    }
    return 0;
}

static int check_import(struct unit *unit, struct node *node)
{
    if (token_is(node_last_child(node)->last + 1, ",") && node_last_child(node)->last->brackets == 0)
        return validate_refuse_token(unit, node_last_child(node)->last + 1);
    for (const struct node *item = node->child->next; item && node->kind == NODE_IMPORT_FROM;
         item = item->next) {
        if (item->kind == NODE_WILDCARD && (node->flags & NODE_IN_FUNCTION))
            return refuse(unit, item, "import * is only allowed at module level");
        if (token_is(item->first + 1, "."))
            return validate_refuse_token(unit, item->first + 1);
    }
    return 0;
}

static int check_strings(struct unit *unit, struct node *node)
{
    FOR_CHILDREN (string, node)
        if ((string->first->flags ^ node->first->flags) & TOKEN_BYTES)
            return refuse(unit, string, "cannot mix bytes and text literals");
    return 0;
}

/* A lambda or a conditional needs parentheses wherever only `or` and tighter operators may stand. */
static bool is_too_loose(const struct node *node)
{
    const struct node *parent = node->parent;

    if (parent->kind == NODE_CONDITIONAL)
        return node->next && (node != parent->child || node->kind == NODE_LAMBDA);
    return parent->kind == NODE_NOT || parent->kind == NODE_BOOLEAN || parent->kind == NODE_FOR_CLAUSE ||
           (parent->kind == NODE_IF_CLAUSE && parent->parent->kind == NODE_COMPREHENSION);
}

static int check_expression(struct unit *unit, struct node *node)
{
    enum node_kind parent = node->parent->kind;

    switch (node->kind) {
    case NODE_NAME:
        return node->first->kind == TOKEN_NAME ? 0 : validate_refuse_token(unit, node->first);
    case NODE_STRINGS:
        return check_strings(unit, node);
    case NODE_WALRUS:
        return may_be_walrus(node_whole_walrus(node)) ? 0 : refuse(unit, node, "put this := in parentheses");
    case NODE_AS:
        return check_as(unit, node);
    case NODE_LAMBDA:
    case NODE_CONDITIONAL:
        return is_too_loose(node) ? refuse(unit, node, "put this expression in parentheses") : 0;
    case NODE_AWAIT:
        return node->child->kind == NODE_UNARY || node->child->kind == NODE_AWAIT
                   ? validate_refuse_token(unit, node->child->first)
                   : 0;
    case NODE_YIELD:
        if (parent == NODE_TUPLE || parent == NODE_LIST || parent == NODE_SET)
            return refuse(unit, node, "put this yield in parentheses");
        return node->flags & NODE_IN_FUNCTION ? 0 : refuse(unit, node, "'yield' outside function");
    case NODE_ARGUMENTS:
        return check_arguments(unit, node);
    case NODE_PARAMETERS:
        return check_parameters(unit, node);
    case NODE_FOR_CLAUSE:
        node->child->flags |= NODE_IS_TARGET;
        return token_is(node->child->next->last + 1, ",")
                   ? refuse(unit, node->parent, "put this generator, or the tuple it reads, in parentheses")
                   : 0;
    case NODE_BOUND:
        return node->first->brackets > 0 && node->parent->parent->kind != NODE_PARAMETER
                   ? 0
                   : validate_refuse_token(unit, node->child->last + 1);
    case NODE_ASSIGNMENT:
    case NODE_AUGMENTED:
        return check_assignment(unit, node);
    case NODE_BLOCK:
        return node->child ? 0 : refuse(unit, node->parent, "expected an indented block");
    case NODE_MISREAD:
        return refuse(unit, node, "this cannot be read safely; put the expression in parentheses");
    default:
        return 0;
    }
}

static int check_statement(struct unit *unit, struct node *node)
{
    switch (node->kind) {
    case NODE_IMPORT:
    case NODE_IMPORT_FROM:
        return check_import(unit, node);
    case NODE_DELETE:
    case NODE_FOR:
        node->child->flags |= NODE_IS_TARGET;
        return 0;
    case NODE_RETURN:
        return node->flags & NODE_IN_FUNCTION ? 0 : refuse(unit, node, "'return' outside function");
    case NODE_JUMP:
        return node->flags & NODE_IN_LOOP ? 0 : refuse(unit, node, "'break' or 'continue' outside a loop");
    case NODE_RAISE:
        if (node->child && is_bare_tuple(node->child))
            return refuse(unit, node, "write this as raise Error(message)");
        return token_is(node->first + 1, "from") ? validate_refuse_token(unit, node->first + 1) : 0;
    case NODE_ASSERT:
        return node->child->next && node->child->next->next
                   ? validate_refuse_token(unit, node->child->next->last + 1)
                   : 0;
    case NODE_TRY:
        return check_try(unit, node);
    default:
        return 0;
    }
}

static unsigned inherited_flags(const struct node *node)
{
    const struct node *parent = node->parent;
    unsigned flags = parent->flags & (NODE_IN_FUNCTION | NODE_IN_LOOP | NODE_IN_PATTERN);

    if ((parent->kind == NODE_FUNCTION || parent->kind == NODE_LAMBDA) && !node->next)
        return NODE_IN_FUNCTION;
    if (parent->kind == NODE_CLASS && !node->next)
        return 0;
    if ((parent->kind == NODE_FOR || parent->kind == NODE_WHILE) && node->kind == NODE_BLOCK)
        return flags | NODE_IN_LOOP;
    return node->kind == NODE_PATTERN ? flags | NODE_IN_PATTERN : flags;
}

/*
 * tree-sitter takes a line end for a space wherever a statement cannot end. So each logical line must start a
 * statement or a clause of the tree, at the depth that the lexer found.
 */
static int check_lines(struct unit *unit)
{
    const struct node *node = unit->nodes;
    const struct node *end = node + unit->node_count;

    for (const struct token *token = unit->tokens; token->kind != TOKEN_END; token++) {
        if (token_is(token + 1, ",") && (token_is(token, "(") || token_is(token, "{")))
            return validate_refuse_token(unit, token + 1);
        if ((token->flags & TOKEN_UNPACKS) && (token[1].flags & TOKEN_UNPACKS))
            return validate_refuse_token(unit, token + 1);
        if (!(token->flags & TOKEN_STARTS_LINE))
            continue;
        while (node < end && (node->kind < NODE_STATEMENT || node->first < token))
            node++;
        /* The careful rendering may have left out a leading star. */
        if (node == end || node->first > token + !!(token->flags & TOKEN_UNPACKS) ||
            node->indent != token->indent)
            return validate_refuse_token(unit, token > unit->tokens ? token - 1 : token);
    }
    return 0;
}

/* A pattern is a piece of code out of its context, and its ellipses stand anywhere in a list. */
static bool is_free_in_patterns(const struct node *node)
{
    switch (node->kind) {
    case NODE_ARGUMENTS:
    case NODE_PARAMETERS:
    case NODE_YIELD:
    case NODE_RETURN:
    case NODE_JUMP:
    case NODE_TRY:
        return true;
    default:
        return false;
    }
}

int validate_tree(struct unit *unit)
{
    /* The grammar has no parenthesised target or pattern, only a tuple that lacks its comma. */
    for (struct node *node = unit->nodes; node < unit->nodes + unit->node_count; node++)
        if (node->kind == NODE_TUPLE && node->child && !has_comma(node))
            node->kind = NODE_PARENTHESES;
    for (struct node *node = unit->nodes + 1; node < unit->nodes + unit->node_count; node++) {
        node->flags |= inherited_flags(node);
        if (node->kind < NODE_BLOCK && node_is_starred(node) && !may_be_starred(node))
            return refuse(unit, node, "cannot use a starred expression here");
        if ((node->flags & NODE_IS_TARGET) && check_target(unit, node) < 0)
            return -1;
        if (unit->is_pattern && is_free_in_patterns(node))
            continue;
        if ((node->kind < NODE_STATEMENT ? check_expression(unit, node) : check_statement(unit, node)) < 0)
            return -1;
    }
    return check_lines(unit);
}
