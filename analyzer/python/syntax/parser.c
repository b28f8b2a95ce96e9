#include "analyzer/python/syntax/parser.h"

#include <stdlib.h>

#include "analyzer/python/syntax/rendering.h"
#include "analyzer/python/syntax/validate.h"

enum {
    /* CPython's compiler gives up at about half of this. */
    MAX_DEPTH = 6000,
    /* Finding the exact token of an error takes a parse with logging, which is ten times slower. */
    MAX_TRACED_TOKENS = 30000,
    /* So a long parse logs only between one call of should_stop and the next, once in this many. */
    CALLS_PER_SAMPLE = 64,
    /* After a lone error the parse goes on, since its tree tells best where that was. */
    MAX_FAILED_SAMPLES = 2,
    /* The tree of a text up to this size is kept until the next parse. */
    MAX_KEPT_TOKENS = 4096
};

/* The grammar's types. Any other is NODE_OTHER: its names are still read, and its operands count as used. */
static const char *const *const types[] = {
    [NODE_DROPPED] = WORDS("list_splat", "list_splat_pattern", "parenthesized_list_splat", "string_start",
                           "string_content", "string_end", "type_conversion", "import_prefix",
                           "as_pattern_target", "with_clause"),
    [NODE_MISREAD] = WORDS("print_statement", "exec_statement", "member_type"),
    [NODE_NAME] = WORDS("identifier"),
    [NODE_ATTRIBUTE] = WORDS("attribute"),
    [NODE_SUBSCRIPT] = WORDS("subscript"),
    [NODE_CALL] = WORDS("call"),
    [NODE_STRING] = WORDS("string"),
    [NODE_STRINGS] = WORDS("concatenated_string"),
    [NODE_NUMBER] = WORDS("integer", "float"),
    [NODE_SINGLETON] = WORDS("true", "false", "none"),
    [NODE_PARENTHESES] = WORDS("parenthesized_expression"),
    [NODE_TUPLE] = WORDS("tuple", "tuple_pattern", "expression_list", "pattern_list"),
    [NODE_LIST] = WORDS("list", "list_pattern"),
    [NODE_SET] = WORDS("set"),
    [NODE_DICTIONARY] = WORDS("dictionary"),
    [NODE_COMPREHENSION] =
        WORDS("list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression"),
    [NODE_BINARY] = WORDS("binary_operator"),
    [NODE_UNARY] = WORDS("unary_operator"),
    [NODE_AWAIT] = WORDS("await"),
    [NODE_COMPARISON] = WORDS("comparison_operator"),
    [NODE_NOT] = WORDS("not_operator"),
    [NODE_BOOLEAN] = WORDS("boolean_operator"),
    [NODE_CONDITIONAL] = WORDS("conditional_expression"),
    [NODE_LAMBDA] = WORDS("lambda"),
    [NODE_WALRUS] = WORDS("named_expression"),
    [NODE_YIELD] = WORDS("yield"),
    [NODE_AS] = WORDS("as_pattern"),
    [NODE_FIELD] = WORDS("interpolation", "format_expression"),
    [NODE_FORMAT] = WORDS("format_specifier"),
    [NODE_SLICE] = WORDS("slice"),
    [NODE_PAIR] = WORDS("pair"),
    [NODE_DOUBLE_STAR] = WORDS("dictionary_splat", "dictionary_splat_pattern"),
    [NODE_ARGUMENTS] = WORDS("argument_list"),
    [NODE_KEYWORD] = WORDS("keyword_argument"),
    [NODE_FOR_CLAUSE] = WORDS("for_in_clause"),
    [NODE_IF_CLAUSE] = WORDS("if_clause"),
    [NODE_PARAMETERS] = WORDS("parameters", "lambda_parameters"),
    [NODE_PARAMETER] = WORDS("typed_parameter", "default_parameter", "typed_default_parameter"),
    [NODE_SEPARATOR] = WORDS("keyword_separator", "positional_separator"),
    [NODE_ANNOTATION] = WORDS("type"),
    [NODE_BOUND] = WORDS("constrained_type"),
    [NODE_TYPE_PARAMETERS] = WORDS("type_parameter"),
    [NODE_DOTTED] = WORDS("dotted_name"),
    [NODE_RENAMED] = WORDS("aliased_import"),
    [NODE_RELATIVE] = WORDS("relative_import"),
    [NODE_WILDCARD] = WORDS("wildcard_import"),
    [NODE_WITH_ITEM] = WORDS("with_item"),
    [NODE_PATTERN] = WORDS("case_pattern"),
    [NODE_CLASS_PATTERN] = WORDS("class_pattern"),
    [NODE_KEYWORD_PATTERN] = WORDS("keyword_pattern"),
    [NODE_STAR_PATTERN] = WORDS("splat_pattern"),
    [NODE_ASSIGNMENT] = WORDS("assignment"),
    [NODE_AUGMENTED] = WORDS("augmented_assignment"),
    [NODE_BLOCK] = WORDS("block"),
    [NODE_MODULE] = WORDS("module"),
    [NODE_STATEMENT] = WORDS("pass_statement", "with_statement", "finally_clause", "decorated_definition"),
    [NODE_EXPRESSION_STATEMENT] = WORDS("expression_statement"),
    [NODE_IMPORT] = WORDS("import_statement"),
    [NODE_IMPORT_FROM] = WORDS("import_from_statement"),
    [NODE_DECLARATION] = WORDS("global_statement", "nonlocal_statement"),
    [NODE_DELETE] = WORDS("delete_statement"),
    [NODE_RETURN] = WORDS("return_statement"),
    [NODE_RAISE] = WORDS("raise_statement"),
    [NODE_ASSERT] = WORDS("assert_statement"),
    [NODE_JUMP] = WORDS("break_statement", "continue_statement"),
    [NODE_TYPE_ALIAS] = WORDS("type_alias_statement"),
    [NODE_IF] = WORDS("if_statement", "elif_clause"),
    [NODE_WHILE] = WORDS("while_statement"),
    [NODE_FOR] = WORDS("for_statement"),
    [NODE_TRY] = WORDS("try_statement"),
    [NODE_EXCEPT] = WORDS("except_clause"),
    [NODE_ELSE] = WORDS("else_clause"),
    [NODE_MATCH] = WORDS("match_statement"),
    [NODE_CASE] = WORDS("case_clause"),
    [NODE_DECORATOR] = WORDS("decorator"),
    [NODE_FUNCTION] = WORDS("function_definition"),
    [NODE_CLASS] = WORDS("class_definition"),
};

/* Where the nodes at one depth of the walk are attached. */
struct tree_level {
    struct node *parent;
    struct node **tail;
    uint32_t named_left; /* of the named children, how many the walk has not reached */
};

struct parser {
    TSParser *tree_sitter;
    uint8_t *kinds;    /* an enum node_kind for each of the grammar's symbols */
    TSTree *last_tree; /* see parse_in_style */
    struct tree_level levels[MAX_DEPTH + 1];
};

/* One run of tree-sitter. */
struct parse_run {
    struct unit *unit;
    TSParser *tree_sitter;
    struct bytes text;
    size_t offset;   /* how far it got */
    TSPoint reached; /* the same, exactly, when tracing */
    bool is_traced;
    bool stuck;
    size_t calls;
    bool sample_failed;
    size_t failed_samples;
};

static int load_grammar(struct parser *parser, const TSLanguage *language, struct error *err)
{
    if (!ts_parser_set_language(parser->tree_sitter, language))
        return error_set(err, "the tree-sitter library and its Python grammar do not fit each other");
    parser->kinds = xcalloc(ts_language_symbol_count(language), sizeof(*parser->kinds));
    for (size_t kind = 0; kind < COUNT_OF(types); kind++) {
        for (const char *const *type = types[kind]; type && *type; type++) {
            TSSymbol symbol = ts_language_symbol_for_name(language, *type, (uint32_t)strlen(*type), true);

            if (symbol == 0)
                return error_set(err, "this tree-sitter Python grammar has no node type %s", *type);
            parser->kinds[symbol] = (uint8_t)kind;
        }
    }
    return 0;
}

struct parser *parser_new(struct error *err)
{
    struct parser *parser = xcalloc(1, sizeof(*parser));

    parser->tree_sitter = ts_parser_new();
    if (load_grammar(parser, tree_sitter_python(), err) == 0)
        return parser;
    parser_delete(parser);
    return NULL;
}

void parser_delete(struct parser *parser)
{
    if (!parser)
        return;
    ts_tree_delete(parser->last_tree);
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
    const struct parse_run *run = payload;

    (void)point;
    *length = offset < run->text.length ? (uint32_t)run->text.length - offset : 0;
    return *length ? run->text.data + offset : "";
}

static void sample(void *payload, TSLogType type, const char *line)
{
    struct parse_run *run = payload;

    run->sample_failed =
        run->sample_failed || (type == TSLogTypeParse && starts_with(bytes_of(line), "resume version"));
}

/* `has_error` stays false while tree-sitter recovers from one error after another. Only the log shows those.
 */
static bool keeps_failing(struct parse_run *run)
{
    run->failed_samples += run->sample_failed;
    run->sample_failed = false;
    ts_parser_set_logger(run->tree_sitter,
                         ++run->calls % CALLS_PER_SAMPLE == 0 ? (TSLogger){run, sample} : (TSLogger){0});
    return run->failed_samples >= MAX_FAILED_SAMPLES;
}

/* Error recovery is where tree-sitter turns quadratic, and its result is of no use here. */
static bool should_stop(TSParseState *state)
{
    struct parse_run *run = state->payload;

    run->offset = state->current_byte_offset;
    return state->has_error || (run->is_traced ? run->stuck : keeps_failing(run)) || !unit_step(run->unit);
}

static TSTree *parse(struct parser *parser, struct parse_run *run)
{
    TSInput input = {.payload = run, .read = read_text, .encoding = TSInputEncodingUTF8};
    TSParseOptions options = {.payload = run, .progress_callback = should_stop};
    TSTree *tree = ts_parser_parse_with_options(parser->tree_sitter, NULL, input, options);

    ts_parser_set_logger(parser->tree_sitter, (TSLogger){0});
    if (!tree)
        ts_parser_reset(parser->tree_sitter);
    return tree;
}

/* A tree's ERROR node can start many lines before the cause. Only the log tells where every reading failed.
 */
static void trace(void *payload, TSLogType type, const char *line)
{
    struct parse_run *run = payload;
    const char *row = type == TSLogTypeParse && !run->stuck ? strstr(line, ", row:") : NULL;
    const char *column = row ? strstr(row, ", col:") : NULL;

    run->stuck = run->stuck || starts_with(bytes_of(line), "resume version");
    if (!column)
        return;
    TSPoint point = {(uint32_t)strtoul(row + strlen(", row:"), NULL, DECIMAL),
                     (uint32_t)strtoul(column + strlen(", col:"), NULL, DECIMAL)};
    if (point.row > run->reached.row || (point.row == run->reached.row && point.column > run->reached.column))
        run->reached = point;
}

static size_t traced_offset(struct parser *parser, struct parse_run *run)
{
    const char *text = run->text.data;
    const char *at = text;

    ts_parser_set_logger(parser->tree_sitter, (TSLogger){run, trace});
    run->is_traced = true;
    ts_tree_delete(parse(parser, run));
    for (uint32_t row = 0; row < run->reached.row && strchr(at, '\n'); row++)
        at = strchr(at, '\n') + 1;
    at += strnlen(at, run->reached.column);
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

static int report_error(struct parser *parser, struct parse_run *run)
{
    struct unit *unit = run->unit;
    size_t offset = unit->tree ? first_error_offset(ts_tree_root_node(unit->tree)) : run->offset;

    /* A trace ends at the first error. */
    if ((unit->tree ? unit->token_count : unit->token_at[offset]) <= MAX_TRACED_TOKENS)
        offset = traced_offset(parser, run);
    return validate_refuse_token(unit, &unit->tokens[unit->token_at[offset]]);
}

static struct node *add_node(struct unit *unit, struct tree_level *level, TSNode found, enum node_kind kind)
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

/* A step of the cursor is costly, and many would find only punctuation, or a string's quotes and text. */
static bool has_nodes_inside(TSNode found, const struct node *node)
{
    if (node && node->kind == NODE_STRING && !(node->first->flags & TOKEN_FORMATTED))
        return false;
    return ts_node_named_child_count(found) > 0;
}

/* One cursor walk, without recursion. */
static int copy_tree(struct parser *parser, struct unit *unit, TSTreeCursor *cursor)
{
    struct tree_level *level = parser->levels;

    *level = (struct tree_level){.named_left = 1};
    for (;;) {
        TSNode found = ts_tree_cursor_current_node(cursor);
        bool is_named = ts_node_is_named(found);
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every parser has its kinds */
        enum node_kind kind = is_named ? parser->kinds[ts_node_symbol(found)] : NODE_DROPPED;
        struct node *node = kind == NODE_DROPPED ? NULL : add_node(unit, level, found, kind);

        level->named_left -= is_named;
        if (has_nodes_inside(found, node) && ts_tree_cursor_goto_first_child(cursor)) {
            if (level == parser->levels + MAX_DEPTH)
                return unit_past_limit(unit, parser_first_token(unit, found)->start,
                                       "this expression is nested too deeply; split it into statements");
            level[1] = node ? (struct tree_level){node, &node->child, 0} : *level;
            level[1].named_left = ts_node_named_child_count(found);
            level++;
            continue;
        }
        while (level->named_left == 0 || !ts_tree_cursor_goto_next_sibling(cursor)) {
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
    struct parse_run run = {.unit = unit, .tree_sitter = parser->tree_sitter, .text = buffer_bytes(&text)};
    /* Freed only now, its many small blocks serve this parse before a large malloc has them all merged. */
    ts_tree_delete(parser->last_tree);
    unit->tree = parse(parser, &run);
    parser->last_tree = unit->tree && unit->token_count <= MAX_KEPT_TOKENS ? ts_tree_copy(unit->tree) : NULL;
    if (!unit->tree || ts_node_has_error(ts_tree_root_node(unit->tree)))
        return style == RENDERING_CAREFUL && !unit->fault ? report_error(parser, &run) : -1;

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
