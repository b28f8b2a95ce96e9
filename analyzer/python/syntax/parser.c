#include "analyzer/python/syntax/parser.h"

#include <stdlib.h>

#include "analyzer/python/syntax/kinds.h"
#include "analyzer/python/syntax/rendering.h"
#include "analyzer/python/syntax/validate.h"

enum {
    /* CPython's compiler gives up at about half of this. */
    MAX_DEPTH = 6000,
    /* Finding the exact token of an error takes a parse with logging, which is ten times slower. */
    MAX_TRACED_TOKENS = 30000,
    DECIMAL = 10
};

/* Where the nodes at one depth of the walk are attached. */
struct level {
    struct node *parent;
    struct node **tail;
};

struct parser {
    TSParser *tree_sitter;
    uint8_t *kinds;
    struct level levels[MAX_DEPTH + 1];
};

/* One run of tree-sitter. */
struct attempt {
    struct unit *unit;
    struct bytes text;
    size_t offset;   /* how far it got */
    TSPoint reached; /* the same, exactly, when tracing */
    bool stuck;
};

struct parser *parser_new(struct error *err)
{
    struct parser *parser = xcalloc(1, sizeof(*parser));

    parser->tree_sitter = ts_parser_new();
    if (ts_parser_set_language(parser->tree_sitter, tree_sitter_python()))
        parser->kinds = kinds_new(tree_sitter_python(), err);
    else
        error_format(err, 0, "the tree-sitter library and its Python grammar do not fit each other");
    if (parser->kinds)
        return parser;
    parser_delete(parser);
    return NULL;
}

void parser_delete(struct parser *parser)
{
    if (!parser)
        return;
    ts_parser_delete(parser->tree_sitter);
    free(parser->kinds);
    free(parser);
}

void parser_forget(struct unit *unit)
{
    ts_tree_delete(unit->tree);
    free(unit->token_at);
    free(unit->nodes);
    unit->tree = NULL;
    unit->token_at = NULL;
    unit->nodes = NULL;
    unit->node_count = 0;
}

const struct token *parser_first_token(const struct unit *unit, TSNode node)
{
    return &unit->tokens[unit->token_at[ts_node_start_byte(node)]];
}

const struct token *parser_last_token(const struct unit *unit, TSNode node)
{
    uint32_t end = ts_node_end_byte(node);

    return &unit->tokens[unit->token_at[end > 0 ? end - 1 : 0]];
}

static const char *read_text(void *payload, uint32_t offset, TSPoint point, uint32_t *length)
{
    const struct attempt *attempt = payload;

    (void)point;
    *length = offset < attempt->text.length ? (uint32_t)attempt->text.length - offset : 0;
    return *length ? attempt->text.data + offset : "";
}

/* Error recovery is where tree-sitter turns quadratic, and its result is of no use here. */
static bool should_stop(TSParseState *state)
{
    struct attempt *attempt = state->payload;

    attempt->offset = state->current_byte_offset;
    return state->has_error || attempt->stuck || !unit_step(attempt->unit);
}

static TSTree *parse(struct parser *parser, struct attempt *attempt)
{
    TSInput input = {.payload = attempt, .read = read_text, .encoding = TSInputEncodingUTF8};
    TSParseOptions options = {.payload = attempt, .progress_callback = should_stop};
    TSTree *tree = ts_parser_parse_with_options(parser->tree_sitter, NULL, input, options);

    if (!tree)
        ts_parser_reset(parser->tree_sitter);
    return tree;
}

/* A tree's ERROR node can start many lines before the cause. Only the log tells where every reading failed.
 */
static void trace(void *payload, TSLogType type, const char *line)
{
    struct attempt *attempt = payload;
    const char *row = type == TSLogTypeParse && !attempt->stuck ? strstr(line, ", row:") : NULL;
    const char *column = row ? strstr(row, ", col:") : NULL;

    attempt->stuck = attempt->stuck || word_starts(bytes_of(line), "resume version");
    if (!column)
        return;
    TSPoint point = {(uint32_t)strtoul(row + strlen(", row:"), NULL, DECIMAL),
                     (uint32_t)strtoul(column + strlen(", col:"), NULL, DECIMAL)};
    if (point.row > attempt->reached.row ||
        (point.row == attempt->reached.row && point.column > attempt->reached.column))
        attempt->reached = point;
}

static size_t traced_offset(struct parser *parser, struct attempt *attempt)
{
    const char *text = attempt->text.data;
    const char *at = text;

    ts_parser_set_logger(parser->tree_sitter, (TSLogger){attempt, trace});
    ts_tree_delete(parse(parser, attempt));
    ts_parser_set_logger(parser->tree_sitter, (TSLogger){0});
    for (uint32_t row = 0; row < attempt->reached.row && strchr(at, '\n'); row++)
        at = strchr(at, '\n') + 1;
    at += strnlen(at, attempt->reached.column);
    return (size_t)(at - text) + strspn(at, " \n");
}

static size_t first_error_offset(TSNode root)
{
    TSTreeCursor cursor = ts_tree_cursor_new(root);
    size_t offset = 0;

    for (bool more = true; more;) {
        TSNode node = ts_tree_cursor_current_node(&cursor);
        bool has_error = ts_node_has_error(node);

        offset = has_error ? ts_node_start_byte(node) : offset;
        more =
            has_error ? ts_tree_cursor_goto_first_child(&cursor) : ts_tree_cursor_goto_next_sibling(&cursor);
    }
    ts_tree_cursor_delete(&cursor);
    return offset;
}

static int report_error(struct parser *parser, struct attempt *attempt)
{
    struct unit *unit = attempt->unit;
    size_t offset = unit->tree ? first_error_offset(ts_tree_root_node(unit->tree)) : attempt->offset;

    if (unit->token_count <= MAX_TRACED_TOKENS)
        offset = traced_offset(parser, attempt);
    return validate_refuse_token(unit, &unit->tokens[unit->token_at[offset]]);
}

static struct node *add_node(struct unit *unit, struct level *level, TSNode found, enum node_kind kind)
{
    struct node *node = &unit->nodes[unit->node_count++];

    *node = (struct node){
        .kind = (uint8_t)kind,
        .first = parser_first_token(unit, found),
        .last = parser_last_token(unit, found),
        .parent = level->parent,
    };
    if ((node->first->flags & TOKEN_UNPACKS) && node->first < node->last && kind < NODE_BLOCK)
        node->first++;
    /* The block of a match statement starts at the end of its header. */
    if (kind == NODE_BLOCK && node->first->kind == TOKEN_NEWLINE)
        node->first++;
    if (kind == NODE_BLOCK && node_is_starred(node))
        node->first--;
    if (node->parent) {
        node->indent =
            node->parent->indent + (kind == NODE_BLOCK && (node->first->flags & TOKEN_STARTS_LINE));
        *level->tail = node; /* NOLINT(clang-analyzer-core.NullDereference): set along with the parent */
        level->tail = &node->next;
    }
    return node;
}

/* One cursor walk, without recursion. */
static int copy_tree(struct parser *parser, struct unit *unit, TSTreeCursor *cursor)
{
    struct level *level = parser->levels;

    *level = (struct level){0};
    for (;;) {
        TSNode found = ts_tree_cursor_current_node(cursor);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every parser has its kinds */
        enum node_kind kind = ts_node_is_named(found) ? parser->kinds[ts_node_symbol(found)] : NODE_DROPPED;
        struct node *node = kind == NODE_DROPPED ? NULL : add_node(unit, level, found, kind);

        if (kind != NODE_NAME && ts_tree_cursor_goto_first_child(cursor)) {
            if (level == parser->levels + MAX_DEPTH)
                return unit_past_limit(unit, parser_first_token(unit, found)->start,
                                       "this expression is nested too deeply; split it into statements");
            level[1] = node ? (struct level){node, &node->child} : *level;
            level++;
            continue;
        }
        while (!ts_tree_cursor_goto_next_sibling(cursor)) {
            if (!ts_tree_cursor_goto_parent(cursor))
                return 0;
            level--;
            if (level[1].parent == level->parent)
                level->tail = level[1].tail;
        }
    }
}

static int parse_in_style(struct parser *parser, struct unit *unit, enum rendering_style style)
{
    AUTO_BUFFER struct buffer text = {0};

    rendering_write(unit, style, &text);
    struct attempt attempt = {.unit = unit, .text = buffer_bytes(&text)};
    unit->tree = parse(parser, &attempt);
    if (!unit->tree || ts_node_has_error(ts_tree_root_node(unit->tree)))
        return style == RENDERING_CAREFUL && !unit->fault ? report_error(parser, &attempt) : -1;

    TSNode root = ts_tree_root_node(unit->tree);
    TSTreeCursor cursor = ts_tree_cursor_new(root);
    unit->nodes = xreallocarray(NULL, ts_node_descendant_count(root), sizeof(*unit->nodes));
    int result = copy_tree(parser, unit, &cursor);
    ts_tree_cursor_delete(&cursor);
    return result < 0 ? -1 : validate_tree(unit);
}

/* The plain style comes first because it gives `query` rules the tree that tree-sitter's own tools show. */
int parser_run(struct parser *parser, struct unit *unit)
{
    if (parse_in_style(parser, unit, RENDERING_PLAIN) == 0)
        return 0;
    if (unit->fault == FAULT_LIMIT)
        return -1;
    unit->fault = FAULT_NONE;
    parser_forget(unit);
    return parse_in_style(parser, unit, RENDERING_CAREFUL);
}
