#include "analyzer/rules/query.h"

#include <stdlib.h>

#include "analyzer/rules/query_regex.h"

enum {
    MAX_SOURCE_BYTES = 16 * 1024,
    /* tree-sitter's query parser recurses, and its analysis grows steeply with depth. */
    MAX_NESTING = 16,
    MAX_OPEN_MATCHES = 4096,
    MAX_QUOTED = 30
};

/*
 * If a query's first string is empty, tree-sitter hands a null pointer to memcpy or strncmp. This pattern,
 * put before such a query and then turned off, has it allocate its buffer for strings.
 */
#define LEADING_PATTERN "\"if\"\n"

enum test {
    TEST_EQUAL,
    TEST_ANY_OF,
    TEST_REGEX,
};

static const struct {
    const char *name;
    enum test test;
    bool wanted;
} operators[] = {
    {"eq?", TEST_EQUAL, true},         {"not-eq?", TEST_EQUAL, false}, {"match?", TEST_REGEX, true},
    {"not-match?", TEST_REGEX, false}, {"any-of?", TEST_ANY_OF, true}, {"not-any-of?", TEST_ANY_OF, false},
};

struct predicate {
    uint32_t pattern;
    enum test test;
    bool wanted;
    const TSQueryPredicateStep *operands; /* a capture, then more, up to a step of type Done */
    struct regex *regex;
    struct predicate *next;
};

struct tree_query {
    TSQuery *compiled;
    uint32_t first_pattern; /* 1 after LEADING_PATTERN */
    uint32_t match_capture;
    struct predicate *predicates;
    struct arena memory;
};

static struct bytes string_of(const struct tree_query *query, const TSQueryPredicateStep *step)
{
    uint32_t length;
    const char *text = ts_query_string_value_for_id(query->compiled, step->value_id, &length);

    return (struct bytes){text, length};
}

static int add_predicate(struct tree_query *query, uint32_t pattern, const TSQueryPredicateStep *steps,
                         size_t count, struct error *err)
{
    const char *name = steps->type == TSQueryPredicateStepTypeString ? string_of(query, steps).data : "";
    size_t known = 0;

    while (known < COUNT_OF(operators) && !string_is(name, operators[known].name))
        known++;
    if (known == COUNT_OF(operators))
        return error_set(err, "unknown predicate #%s; use #eq?, #match?, #any-of? or their not- forms", name);

    enum test test = operators[known].test;
    if (count < 3 || steps[1].type != TSQueryPredicateStepTypeCapture || (test != TEST_ANY_OF && count > 3) ||
        (test == TEST_REGEX && steps[2].type != TSQueryPredicateStepTypeString))
        return error_set(err, "#%s takes a capture and then what to compare it with", name);

    struct predicate *predicate = ARENA_NEW(&query->memory, struct predicate);
    *predicate = (struct predicate){
        .pattern = pattern, .test = test, .wanted = operators[known].wanted, .operands = steps + 1};
    if (test == TEST_REGEX && !(predicate->regex = query_regex_new(string_of(query, steps + 2), err)))
        return -1;
    predicate->next = query->predicates;
    query->predicates = predicate;
    return 0;
}

static int prepare(struct tree_query *query, struct error *err)
{
    uint32_t capture_count = ts_query_capture_count(query->compiled);
    uint32_t count;

    while (query->match_capture < capture_count &&
           !string_is(ts_query_capture_name_for_id(query->compiled, query->match_capture, &count), "match"))
        query->match_capture++;
    if (query->match_capture == capture_count ||
        ts_query_pattern_count(query->compiled) == query->first_pattern)
        return error_set(err, "the query must mark the node to report with @match");
    for (uint32_t pattern = query->first_pattern; pattern < ts_query_pattern_count(query->compiled);
         pattern++) {
        const TSQueryPredicateStep *steps = ts_query_predicates_for_pattern(query->compiled, pattern, &count);

        if (ts_query_capture_quantifier_for_id(query->compiled, pattern, query->match_capture) ==
            TSQuantifierZero)
            return error_set(err,
                             "pattern %u has no @match; a predicate goes inside its pattern's parentheses",
                             pattern + 1 - query->first_pattern);
        for (uint32_t start = 0, at = 0; at < count; at++) {
            if (steps[at].type != TSQueryPredicateStepTypeDone)
                continue;
            if (add_predicate(query, pattern, steps + start, at - start, err) < 0)
                return -1;
            start = at + 1;
        }
    }
    return 0;
}

static bool is_modest(struct bytes source)
{
    size_t depth = 0;
    bool quoted = false;

    for (size_t i = 0; i < source.length && depth <= MAX_NESTING; i++) {
        char byte = source.data[i];

        if (quoted || byte == '"') {
            i += byte == '\\';
            quoted = quoted != (byte == '"');
        } else if (byte == ';') {
            i += strcspn(source.data + i, "\n");
        } else {
            depth += byte == '(' || byte == '[';
            depth -= depth > 0 && (byte == ')' || byte == ']');
        }
    }
    return depth <= MAX_NESTING && source.length <= MAX_SOURCE_BYTES;
}

/* On failure `offset` is in `source`. */
static void compile(struct tree_query *query, struct bytes source, uint32_t *offset, TSQueryError *failure)
{
    AUTO_BUFFER struct buffer text = {0};

    query->first_pattern = memmem(source.data, source.length, "\"\"", 2) != NULL;
    buffer_append_string(&text, query->first_pattern ? LEADING_PATTERN : "");

    uint32_t start = (uint32_t)text.length;
    buffer_append(&text, source.data, source.length);
    query->compiled =
        ts_query_new(tree_sitter_python(), buffer_bytes(&text).data, (uint32_t)text.length, offset, failure);
    *offset = *offset > start ? *offset - start : 0;
    if (query->compiled && query->first_pattern)
        ts_query_disable_pattern(query->compiled, 0);
}

struct tree_query *query_new(struct bytes source, struct error *err)
{
    static const char *const causes[] = {
        [TSQueryErrorNodeType] = "unknown node type",
        [TSQueryErrorField] = "unknown field",
        [TSQueryErrorCapture] = "unknown capture",
        [TSQueryErrorStructure] = "no Python has this shape",
        [TSQueryErrorLanguage] = NULL,
    };
    uint32_t offset = 0;
    TSQueryError failure = TSQueryErrorNone;

    if (!is_modest(source)) {
        error_format(err, 0, "a query may have %d bytes and %d levels", MAX_SOURCE_BYTES, MAX_NESTING);
        return NULL;
    }
    AUTO_BUFFER struct buffer escaped = {0};
    query_regex_keep_backslashes(&escaped, source);
    source = buffer_bytes(&escaped);

    struct tree_query *query = xcalloc(1, sizeof(*query));
    compile(query, source, &offset, &failure);
    if (query->compiled && prepare(query, err) == 0)
        return query;
    if (!query->compiled && offset >= source.length)
        error_format(err, 0, "the query is not complete");
    else if (!query->compiled)
        error_format(err, 0, "in the query, %s at \"%.*s\"", causes[failure] ? causes[failure] : "bad syntax",
                     MAX_QUOTED, source.data + offset);
    query_delete(query);
    return NULL;
}

void query_delete(struct tree_query *query)
{
    if (!query)
        return;
    for (struct predicate *predicate = query->predicates; predicate; predicate = predicate->next)
        regex_delete(predicate->regex);
    arena_release(&query->memory);
    ts_query_delete(query->compiled);
    free(query);
}

/* The tree is of a rendering, so text comes from the tokens. A name is as Python compares it. */
static struct bytes text_of(const struct unit *unit, TSNode node)
{
    const struct token *first = parser_first_token(unit, node);
    const struct token *last = parser_last_token(unit, node);

    if (last <= first)
        return first->kind == TOKEN_NAME ? bytes_of(first->word) : token_text(unit, first);
    return (struct bytes){unit->source.text.data + first->start, last->end - first->start};
}

static const TSNode *find_capture(const TSQueryMatch *match, uint32_t id)
{
    for (uint16_t i = 0; i < match->capture_count; i++)
        if (match->captures[i].index == id)
            return &match->captures[i].node;
    return NULL;
}

static bool passes(const struct tree_query *query, const struct predicate *predicate, struct unit *unit,
                   const TSQueryMatch *match, TSNode node)
{
    struct bytes text = text_of(unit, node);

    if (predicate->test == TEST_REGEX)
        return regex_find(predicate->regex, unit, text);
    for (const TSQueryPredicateStep *step = predicate->operands + 1;
         step->type != TSQueryPredicateStepTypeDone; step++) {
        bool is_capture = step->type == TSQueryPredicateStepTypeCapture;
        const TSNode *other = is_capture ? find_capture(match, step->value_id) : NULL;

        if (is_capture ? other && bytes_equal(text, text_of(unit, *other))
                       : bytes_equal(text, string_of(query, step)))
            return true;
    }
    return false;
}

static bool holds(const struct tree_query *query, struct unit *unit, const TSQueryMatch *match)
{
    for (const struct predicate *predicate = query->predicates; predicate; predicate = predicate->next)
        for (uint16_t i = 0; i < match->capture_count && predicate->pattern == match->pattern_index; i++)
            if (match->captures[i].index == predicate->operands->value_id &&
                passes(query, predicate, unit, match, match->captures[i].node) != predicate->wanted)
                return false;
    return true;
}

static bool should_stop(TSQueryCursorState *state)
{
    return !unit_check_clock(state->payload);
}

void query_run(const struct tree_query *query, struct unit *unit,
               void (*found)(void *context, const struct token *first, const struct token *last),
               void *context)
{
    TSQueryCursor *cursor = ts_query_cursor_new();
    TSQueryCursorOptions options = {.payload = unit, .progress_callback = should_stop};
    TSQueryMatch match;

    ts_query_cursor_set_match_limit(cursor, MAX_OPEN_MATCHES);
    ts_query_cursor_exec_with_options(cursor, query->compiled, ts_tree_root_node(unit->tree), &options);
    while (unit_step(unit) && ts_query_cursor_next_match(cursor, &match)) {
        const TSNode *node = find_capture(&match, query->match_capture);

        if (node && holds(query, unit, &match))
            found(context, parser_first_token(unit, *node), parser_last_token(unit, *node));
    }
    if (ts_query_cursor_did_exceed_match_limit(cursor))
        unit_set_fault(unit, FAULT_LIMIT, 0, "a rule's query has too many partial matches in this code");
    ts_query_cursor_delete(cursor);
}
