#include "analyzer/rules/pattern/pattern.h"

#include <ctype.h>
#include <stdlib.h>

#include "analyzer/python/front_end.h"
#include "analyzer/python/names/constants.h"

enum {
    /* The matcher recurses into a pattern, so this bounds its stack too. */
    MAX_TOKENS = 1000
};

#define REGEX_START "=~/"

/* What makes whole statements of the pieces that a pattern may be. */
static const struct {
    const char *start; /* of the pattern */
    const char *addition;
} completions[] = {
    {"", ""},
    {"@", "\ndef $_(...): ..."},
    {"", " ..."},
    {"", ": ..."},
};

/* The grammar has no bare name among a dictionary's pairs, so an ellipsis there is rendered as **x. */
static void mark_ellipses_in_braces(struct token *opener)
{
    struct token *token = opener + 1;
    bool has_pairs = false;

    for (bool in_lambda = false; token->brackets > opener->brackets; token++) {
        if (token->brackets > opener->brackets + 1)
            continue;
        has_pairs = has_pairs || (token_is(token, ":") && !in_lambda) ||
                    (token_is(token, "**") && (token - 1 == opener || token_is(token - 1, ",")));
        in_lambda = token_is(token, "lambda") || (in_lambda && !token_is(token, ":"));
    }
    for (struct token *item = opener + 1; has_pairs && item < token; item++)
        if (item->brackets == opener->brackets + 1 &&
            is_variadic(&(struct node){.first = item, .last = item}) &&
            (item - 1 == opener || token_is(item - 1, ",")) && (item + 1 == token || token_is(item + 1, ",")))
            item->flags |= TOKEN_PAIRS;
}

/* The grammar has no ($X: type) either, so that is read as ($X := type). */
static void mark_types_in_parentheses(struct token *opener)
{
    bool in_lambda = false;

    for (struct token *token = opener + 1; token->brackets > opener->brackets; token++) {
        if (token->brackets > opener->brackets + 1)
            continue;
        if (token_is(token, ":") && !in_lambda && token[-1].word[0] == '$') {
            token->word = ":=";
            token->flags |= TOKEN_TYPED;
        }
        in_lambda = token_is(token, "lambda") || (in_lambda && !token_is(token, ":"));
    }
}

static bool is_metavariable_text(struct bytes text)
{
    size_t start = starts_with(text, "$" ELLIPSIS) ? strlen("$" ELLIPSIS) : 1;

    return starts_with(text, "$") && text.length > start && !isdigit((unsigned char)text.data[start]) &&
           strspn(text.data + start, METAVARIABLE_CHARACTERS) >= text.length - start;
}

static void mark_tokens(struct unit *unit)
{
    for (struct token *token = unit->tokens; token->kind != TOKEN_END; token++) {
        if (token_is(token, "{"))
            mark_ellipses_in_braces(token);
        if (token_is(token, "(") && (token < unit->tokens + 2 || !token_is(token - 2, "def")))
            mark_types_in_parentheses(token);
        if (token->kind != TOKEN_STRING_TEXT || !(token->flags & TOKEN_FORMATTED))
            continue;
        struct bytes text = token_text(unit, token);
        if (bytes_equal(text, bytes_of(ELLIPSIS)) || is_metavariable_text(text))
            token->word = arena_copy(unit->arena, text).data;
    }
}

static int parse(struct pattern *pattern, struct parser *parser, struct bytes text, const char *addition)
{
    static const unsigned char key[INTERNER_KEY_SIZE]; /* no secret: a pattern is short */
    struct unit *unit = &pattern->unit;
    AUTO_BUFFER struct buffer whole = {0};

    python_release(unit);
    pattern->budget = (struct budget){0};
    *unit = (struct unit){.is_pattern = true,
                          .arena = &pattern->arena,
                          .strings = {.arena = &pattern->arena, .key = key},
                          .pairs.arena = &pattern->arena,
                          .budget = &pattern->budget};
    buffer_append(&whole, text.data, text.length);
    buffer_append_string(&whole, addition);
    python_read(unit, buffer_bytes(&whole));
    if (unit->token_count > MAX_TOKENS)
        unit_set_fault(unit, FAULT_LIMIT, 0, "it has more than %d tokens", MAX_TOKENS);
    if (unit->fault)
        return -1;
    mark_tokens(unit);
    return parser_run(parser, unit);
}

/* The error is that of the text as it was written. */
static int parse_completed(struct pattern *pattern, struct parser *parser, struct bytes text,
                           struct error *err)
{
    struct unit *unit = &pattern->unit;

    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    for (size_t i = 0; i < COUNT_OF(completions); i++) {
        if (!starts_with(text, completions[i].start))
            continue;
        if (parse(pattern, parser, text, completions[i].addition) == 0) {
            pattern->root = unit->nodes->child;
            if (*completions[i].start == '@' && pattern->root->child->next->kind == NODE_FUNCTION)
                pattern->root = pattern->root->child;
            return pattern->root ? 0 : error_set(err, "this pattern is empty");
        }
        if (i == 0)
            error_format(err, 0, "this pattern cannot be read, on its line %zu: %s",
                         unit_locate(unit, unit->fault_offset).line, unit->fault_cause.message);
    }
    return -1;
}

struct regex *pattern_compile_string_regex(struct bytes text, struct error *err)
{
    const char *start = text.data + strlen(REGEX_START);
    const char *end = strrchr(start, '/');

    if (!end || strspn(end + 1, "imsx") != strlen(end + 1)) {
        error_format(err, 0,
                     "write a regular expression in a string as \"=~/regex/\", with any of the flags imsx");
        return NULL;
    }
    AUTO_FREE char *source = xasprintf("(?%s)%.*s", end + 1, (int)(end - start), start);
    return regex_new(bytes_of(source), 0, err);
}

static int read_string(struct pattern *pattern, const struct node *node, struct literal *literal,
                       struct error *err)
{
    AUTO_BUFFER struct buffer value = {0};
    AUTO_BUFFER struct buffer written = {0};

    for (const struct token *token = node->first; token <= node->last; token++) {
        struct bytes text = token_text(&pattern->unit, token);

        if (token->kind == TOKEN_FIELD_START || string_is(token->word, ELLIPSIS)) {
            literal->kind = LITERAL_FORMATTED;
            return 0;
        }
        if (token->kind == TOKEN_STRING_TEXT) {
            literal_append_text(&value, &pattern->unit, token);
            buffer_append(&written, text.data, text.length);
        }
    }
    literal->text = arena_copy(&pattern->arena, buffer_bytes(&value));
    if (node->kind == NODE_STRINGS && bytes_equal(literal->text, bytes_of(ELLIPSIS ELLIPSIS))) {
        literal->kind = LITERAL_SIDE_BY_SIDE;
        return 0;
    }
    if (starts_with(buffer_bytes(&written), REGEX_START)) {
        literal->kind = LITERAL_REGEX;
        literal->regex = pattern_compile_string_regex(buffer_bytes(&written), err);
        return literal->regex ? 0 : -1;
    }
    literal->kind = bytes_equal(buffer_bytes(&written), bytes_of(ELLIPSIS)) ? LITERAL_ANY_TEXT
                    : is_metavariable_text(buffer_bytes(&written))          ? LITERAL_METAVARIABLE
                                                                            : LITERAL_VALUE;
    return 0;
}

static int read_literals(struct pattern *pattern, struct error *err)
{
    struct unit *unit = &pattern->unit;

    pattern->literals = arena_allocate(&pattern->arena, unit->node_count * sizeof(*pattern->literals));
    for (size_t i = 0; i < unit->node_count; i++) {
        const struct node *node = &unit->nodes[i];
        bool is_negative =
            node->kind == NODE_UNARY && token_is(node->first, "-") && node->child->kind == NODE_NUMBER;
        AUTO_BUFFER struct buffer number = {0};

        if (node->kind == NODE_NUMBER || is_negative) {
            buffer_append_string(&number, is_negative ? "-" : "");
            literal_append_number(&number, unit, node->last);
            pattern->literals[i] = (struct literal){
                .kind = LITERAL_VALUE, .text = arena_copy(&pattern->arena, buffer_bytes(&number))};
        } else if (node->kind == NODE_SINGLETON) {
            pattern->literals[i] =
                (struct literal){.kind = LITERAL_VALUE, .text = bytes_of(node->first->word)};
        } else if ((node->kind == NODE_STRING || node->kind == NODE_STRINGS) &&
                   read_string(pattern, node, &pattern->literals[i], err) < 0) {
            return -1;
        }
    }
    return 0;
}

static void choose_root(struct pattern *pattern)
{
    struct node *first = pattern->unit.nodes->child;

    if (pattern->root != first)
        return;
    if (first->next || is_variadic(first))
        pattern->root = pattern->unit.nodes;
    else if (first->kind == NODE_EXPRESSION_STATEMENT && token_is(first->child->last + 1, ","))
        first->kind = NODE_TUPLE;
    else if (first->kind == NODE_EXPRESSION_STATEMENT)
        pattern->root = pattern_unwrap(first->child);
}

struct pattern *pattern_new(struct parser *parser, struct bytes text, struct error *err)
{
    struct pattern *pattern = xcalloc(1, sizeof(*pattern));

    if (parse_completed(pattern, parser, text, err) < 0 || read_literals(pattern, err) < 0) {
        pattern_delete(pattern);
        return NULL;
    }
    choose_root(pattern);
    ts_tree_delete(pattern->unit.tree);
    pattern->unit.tree = NULL;
    return pattern;
}

void pattern_delete(struct pattern *pattern)
{
    if (!pattern)
        return;
    for (size_t i = 0; pattern->literals && i < pattern->unit.node_count; i++)
        regex_delete(pattern->literals[i].regex);
    python_release(&pattern->unit);
    arena_release(&pattern->arena);
    free(pattern);
}

bool pattern_is_dotted(const struct node *pattern)
{
    for (; pattern->kind == NODE_ATTRIBUTE; pattern = pattern->child)
        if (is_variadic(pattern->child->next))
            return false;
    return pattern->kind == NODE_NAME && !is_variadic(pattern);
}
