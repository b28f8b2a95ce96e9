/* Metavariables: setting them, comparing them, and writing them into a message. */
#include <ctype.h>
#include <sys/param.h>

#include "analyzer/rules/pattern/attempt.h"
#include "common/text.h"

enum {
    /* Past this many, joining does not look for ways that it has already. */
    MAX_COMPARED_WAYS = 16,
    MAX_QUOTED_BYTES = 200,
    MAX_ADDED_BYTES = 2000,
    BYTES_PER_STEP = 64
};

#define VALUE_START "value("

const struct way way_start;

const struct capture *capture_find(const struct capture *captures, const char *name)
{
    while (captures && strcmp(captures->name, name) != 0)
        captures = captures->next;
    return captures;
}

static bool is_same_text(struct search *search, struct bytes a, struct bytes b)
{
    return a.length == b.length && unit_spend(search->unit, 1 + a.length / BYTES_PER_STEP) &&
           bytes_equal(a, b);
}

static bool ends_statement(const struct token *token)
{
    return token->kind == TOKEN_NEWLINE || token_is(token, ";");
}

/* Quotes, spacing and comments make no difference. */
static bool is_same_token(struct search *search, const struct token *a, const struct token *b)
{
    unsigned meaning = TOKEN_BYTES | TOKEN_FORMATTED;

    if (ends_statement(a) || ends_statement(b))
        return ends_statement(a) && ends_statement(b);
    if (a->kind != b->kind || (a->flags & meaning) != (b->flags & meaning))
        return false;
    if (*a->word || a->kind == TOKEN_STRING_START || a->kind == TOKEN_STRING_END)
        return a->word == b->word || (a->kind != TOKEN_NAME && string_is(a->word, b->word));
    return is_same_text(search, token_text(search->unit, a), token_text(search->unit, b));
}

static const struct token *last_token(const struct capture *capture)
{
    const struct token *last = capture->last->last;

    while (last->end > capture->span.end || last->kind == TOKEN_NEWLINE || last->kind == TOKEN_END)
        last--;
    return last;
}

static bool has_same_tokens(struct search *search, const struct capture *a, const struct capture *b)
{
    const struct token *end = last_token(a);
    const struct token *other = b->first->first;

    if (end - a->first->first != last_token(b) - other)
        return false;
    for (const struct token *token = a->first->first; token <= end; token++, other++)
        if (!unit_spend(search->unit, 1) || !is_same_token(search, token, other))
            return false;
    return true;
}

static bool is_variable(const struct capture *capture)
{
    const struct node *node = capture->first;

    return node == capture->last && node->kind == NODE_NAME &&
           (!(node->flags & NODE_IS_UNREAD) || (node->flags & NODE_IS_TARGET) ||
            node->parent->kind == NODE_PARAMETERS || node->parent->kind == NODE_PARAMETER);
}

/* Two functions' variables differ even under one name. A name that nothing binds may be any of them. */
static bool is_same_variable(struct search *search, const struct node *a, const struct node *b)
{
    const struct variable *first = scopes_look_up(search->order.scopes, a).variable;
    const struct variable *second = scopes_look_up(search->order.scopes, b).variable;

    return first == second || !first->bindings || !second->bindings || first->scope->kind == SCOPE_CLASS ||
           second->scope->kind == SCOPE_CLASS;
}

/* Whether the variable is certain to hold what the other is: a literal, or a string's content. */
static bool holds_value(struct search *search, const struct capture *variable, const struct capture *other)
{
    enum node_kind kind = other->first ? other->first->kind : NODE_STRING;

    if (!variable->first || !is_variable(variable) || other->first != other->last ||
        (kind != NODE_STRING && kind != NODE_NUMBER && kind != NODE_SINGLETON))
        return false;
    struct constants held = search_constants(search, variable->first);
    if (!constants_are_known(held) || held.count > 1)
        return false;
    if (!other->first)
        return is_same_text(search, held.first->text, other->text);
    struct constants value = search_constants(search, other->first);
    return constants_are_known(value) && value.first->kind == held.first->kind &&
           is_same_text(search, held.first->text, value.first->text);
}

static bool is_same_code(struct search *search, const struct capture *a, const struct capture *b)
{
    bool is_spelled_alike =
        a->first && b->first ? has_same_tokens(search, a, b) : is_same_text(search, a->text, b->text);

    if (!is_spelled_alike)
        return holds_value(search, a, b) || holds_value(search, b, a);
    return !a->first || !b->first || !is_variable(a) || !is_variable(b) ||
           is_same_variable(search, a->first, b->first);
}

bool captures_agree(struct search *search, const struct capture *these, const struct capture *those)
{
    for (; these && unit_spend(search->unit, 2); these = these->next) {
        /* Each regular expression has a $1 of its own. */
        const struct capture *other =
            isdigit((unsigned char)these->name[1]) ? NULL : capture_find(those, these->name);

        if (other && other != these && !is_same_code(search, these, other))
            return false;
    }
    return true;
}

static const struct capture *prepend(struct search *search, struct capture capture,
                                     const struct capture *rest)
{
    struct capture *added = search_allocate(search, sizeof(*added));

    *added = capture;
    added->next = rest;
    return added;
}

const struct capture *captures_merge(struct search *search, const struct capture *these,
                                     const struct capture *those)
{
    if (!these)
        return those;
    for (; those; those = those->next)
        if (!capture_find(these, those->name))
            these = prepend(search, *those, these);
    return these;
}

static const struct way *add_way(struct attempt *attempt, const struct capture *captures,
                                 const struct way *rest)
{
    struct way *way = search_allocate(attempt->search, sizeof(*way));

    *way = (struct way){captures, rest};
    return way;
}

static bool has_way(const struct way *ways, const struct capture *captures)
{
    for (size_t i = 0; ways && i < MAX_COMPARED_WAYS; ways = ways->next, i++)
        if (ways->captures == captures)
            return true;
    return false;
}

const struct way *ways_join(struct attempt *attempt, const struct way *these, const struct way *those)
{
    if (!these || these == those)
        return those;
    for (; those && unit_spend(attempt->search->unit, 2); those = those->next)
        if (!has_way(these, those->captures))
            these = add_way(attempt, those->captures, these);
    return these;
}

const struct way *ways_capture(struct attempt *attempt, struct capture capture, const struct way *given)
{
    const struct way *found = NULL;

    if (string_is(capture.name, METAVARIABLE_ANY) || string_is(capture.name, "$" ELLIPSIS "_"))
        return given;
    for (const struct way *way = given; way && attempt_step(attempt); way = way->next) {
        const struct capture *earlier = capture_find(way->captures, capture.name);

        if (!earlier)
            found = add_way(attempt, prepend(attempt->search, capture, way->captures), found);
        else if (!(attempt->strictness == MUST_MATCH && (earlier->is_uncertain || capture.is_uncertain)) &&
                 is_same_code(attempt->search, earlier, &capture))
            found = way == given && !way->next ? given : add_way(attempt, way->captures, found);
    }
    return found;
}

const struct way *ways_capture_nodes(struct attempt *attempt, const struct node *metavariable,
                                     struct node *first, struct node *last, const struct way *given)
{
    struct span span = first ? (struct span){first->first->start, node_span(last).end} : (struct span){0};

    return ways_capture(attempt,
                        (struct capture){.name = metavariable->first->word,
                                         .first = first,
                                         .last = last,
                                         .span = span,
                                         .text = search_text(attempt->search, span)},
                        given);
}

const struct way *match_word(struct attempt *attempt, const struct node *pattern, struct node *code,
                             const struct way *given)
{
    if (pattern->first->word[0] == '$')
        return ways_capture_nodes(attempt, pattern, code, code, given);
    return is_ellipsis(pattern) || string_is(pattern->first->word, code->first->word) ? given : NULL;
}

/* The longest name wins, so that $X is not read in $XY. */
static const struct capture *capture_named_at(const struct capture *captures, const char *at)
{
    const struct capture *longest = NULL;

    for (; captures; captures = captures->next)
        if (strncmp(at, captures->name, strlen(captures->name)) == 0 &&
            (!longest || strlen(captures->name) > strlen(longest->name)))
            longest = captures;
    return longest;
}

static struct bytes value_of(struct search *search, const struct capture *capture)
{
    struct constants values = capture->first && capture->first == capture->last
                                  ? search_constants(search, capture->first)
                                  : (struct constants){0};

    return constants_are_known(values) && values.count == 1 ? values.first->text : capture->text;
}

static void append_quoted(struct buffer *out, struct bytes text)
{
    size_t length =
        text_valid_length((struct bytes){text.data, strnlen(text.data, MIN(text.length, MAX_QUOTED_BYTES))});

    buffer_append(out, text.data, length);
    buffer_append_string(out, length < text.length ? ELLIPSIS : "");
}

const char *captures_fill(struct search *search, const struct capture *captures, const char *text)
{
    AUTO_BUFFER struct buffer filled = {.cap = strlen(text) + MAX_ADDED_BYTES};

    for (const char *at = text; *at;) {
        bool wants_value = strncmp(at, VALUE_START "$", strlen(VALUE_START "$")) == 0;
        const char *name = at + (wants_value ? strlen(VALUE_START) : 0);
        const struct capture *capture = *name == '$' ? capture_named_at(captures, name) : NULL;

        if (!capture || (wants_value && name[strlen(capture->name)] != ')')) {
            buffer_append(&filled, at++, 1);
            continue;
        }
        append_quoted(&filled, wants_value ? value_of(search, capture) : capture->text);
        at = name + strlen(capture->name) + wants_value;
    }
    return arena_copy(search->unit->arena, buffer_bytes(&filled)).data;
}
