#include "analyzer/bash/syntax/grammar.h"

#include <stdlib.h>
#include <string.h>
#include <tree_sitter/api.h>

const TSLanguage *tree_sitter_bash(void);

enum node_role {
    ROLE_NONE,
    ROLE_COMMAND,
    ROLE_COMPOUND,
    ROLE_BODY, /* it starts the next body of a compound command */
};

static const struct {
    const char *type;
    bool is_named;
    enum node_role role;
} node_types[] = {
    {"command", true, ROLE_COMMAND},
    {"compound_statement", true, ROLE_COMPOUND},
    {"subshell", true, ROLE_COMPOUND},
    {"if_statement", true, ROLE_COMPOUND},
    {"while_statement", true, ROLE_COMPOUND},
    {"for_statement", true, ROLE_COMPOUND},
    {"case_statement", true, ROLE_COMPOUND},
    {"{", false, ROLE_BODY},
    {"(", false, ROLE_BODY},
    {"if", false, ROLE_BODY},
    {"then", false, ROLE_BODY},
    {"elif", false, ROLE_BODY},
    {"else", false, ROLE_BODY},
    {"while", false, ROLE_BODY},
    {"do", false, ROLE_BODY},
    {"case_item", true, ROLE_BODY},
};

struct shell_grammar {
    TSParser *parser;
    TSSymbol symbols[COUNT_OF(node_types)];
};

/* A compound command whose bodies are being filled, or the script itself. */
struct open_command {
    struct shell_command *command;
    struct shell_command **end; /* where the next command of the list goes */
    uint32_t end_byte;
    struct open_command *outer;
};

struct tree_builder {
    struct shell_reader *reader;
    const struct shell_rendering *rendering;
    size_t linked;
    struct open_command *open;
};

struct shell_grammar *shell_grammar_new(void)
{
    return xcalloc(1, sizeof(struct shell_grammar));
}

void shell_grammar_delete(struct shell_grammar *grammar)
{
    if (grammar)
        ts_parser_delete(grammar->parser);
    free(grammar);
}

static bool load(struct shell_grammar *grammar)
{
    const TSLanguage *language = tree_sitter_bash();

    if (grammar->parser)
        return ts_parser_language(grammar->parser);
    grammar->parser = ts_parser_new();
    for (size_t i = 0; i < COUNT_OF(node_types); i++)
        grammar->symbols[i] = ts_language_symbol_for_name(
            language, node_types[i].type, (uint32_t)strlen(node_types[i].type), node_types[i].is_named);
    return ts_parser_set_language(grammar->parser, language);
}

static const char *read_rendering(void *payload, uint32_t offset, TSPoint point, uint32_t *length)
{
    const struct buffer *text = payload;

    (void)point;
    *length = offset < text->length ? (uint32_t)text->length - offset : 0;
    return *length ? text->data + offset : "";
}

static bool should_stop(TSParseState *state)
{
    return !unit_check_clock(state->payload);
}

static enum node_role role_of(const struct shell_grammar *grammar, TSNode node)
{
    TSSymbol symbol = ts_node_symbol(node);

    for (size_t i = 0; i < COUNT_OF(node_types); i++)
        if (grammar->symbols[i] == symbol)
            return node_types[i].role;
    return ROLE_NONE;
}

/* False if the node is not what was rendered there. */
static bool add_node(struct tree_builder *builder, TSNode node, enum node_role role)
{
    struct arena *arena = builder->reader->arena;
    uint32_t start = ts_node_start_byte(node);

    while (builder->open->outer && start >= builder->open->end_byte)
        builder->open = builder->open->outer;

    struct open_command *open = builder->open;
    if (role == ROLE_BODY) {
        if (open->command)
            open->end = ARENA_APPEND(arena, &open->command->bodies);
        return open->command;
    }
    if (!open->end || builder->linked == builder->rendering->commands.count)
        return false;

    const struct rendered_command *next = &builder->rendering->commands.items[builder->linked++];
    *open->end = next->command;
    open->end = &next->command->next;
    if (role == ROLE_COMPOUND) {
        builder->open = ARENA_NEW(arena, struct open_command);
        *builder->open = (struct open_command){next->command, NULL, ts_node_end_byte(node), open};
    }
    return next->offset == start && (role == ROLE_COMMAND) == (next->command->kind < SHELL_GROUP);
}

static bool add_nodes(struct tree_builder *builder, TSTreeCursor *cursor)
{
    for (;;) {
        TSNode node = ts_tree_cursor_current_node(cursor);
        enum node_role role = role_of(builder->reader->grammar, node);

        if (role != ROLE_NONE && !add_node(builder, node, role))
            return false;
        if (role != ROLE_COMMAND && ts_tree_cursor_goto_first_child(cursor))
            continue;
        while (!ts_tree_cursor_goto_next_sibling(cursor))
            if (!ts_tree_cursor_goto_parent(cursor))
                return builder->linked == builder->rendering->commands.count;
    }
}

int shell_grammar_build(struct shell_reader *reader, const struct shell_rendering *rendering,
                        struct shell_command **first)
{
    struct unit *unit = reader->work->unit;
    size_t count = rendering->commands.count;

    *first = count > 0 ? rendering->commands.items[0].command : NULL;
    if (count == 0 || (count == 1 && (*first)->kind < SHELL_GROUP))
        return 0;
    if (!load(reader->grammar))
        return unit_past_limit(unit, 0, "the tree-sitter library and its bash grammar do not fit each other");

    TSInput input = {(void *)&rendering->text, read_rendering, .encoding = TSInputEncodingUTF8};
    TSTree *tree = ts_parser_parse_with_options(reader->grammar->parser, NULL, input,
                                                (TSParseOptions){unit, should_stop});
    if (!tree) {
        ts_parser_reset(reader->grammar->parser);
        return unit_past_limit(unit, 0, "the shell grammar gave up on this text");
    }
    struct tree_builder builder = {reader, rendering, .open = &(struct open_command){.end = first}};
    TSTreeCursor cursor = ts_tree_cursor_new(ts_tree_root_node(tree));
    bool is_built = !ts_node_has_error(ts_tree_root_node(tree)) && add_nodes(&builder, &cursor);

    ts_tree_cursor_delete(&cursor);
    ts_tree_delete(tree);
    if (is_built)
        return 0;
    const struct shell_command *last =
        rendering->commands.items[builder.linked - (builder.linked > 0)].command;
    return unit_past_limit(unit, placed_text_locate(reader->text, last->range).start,
                           "the shell grammar cannot read the commands that start here");
}
