#include "analyzer/python/syntax/rendering.h"

#include "analyzer/python/syntax/lexer.h"

struct writer {
    bool careful;
    const struct token *line_first;
    bool in_type_parameters;
};

static bool is_definition_name(const struct token *token)
{
    return !(token->flags & TOKEN_STARTS_LINE) &&
           (token_is(token - 1, "def") || token_is(token - 1, "class") || token_is(token - 1, "type"));
}

/* In an annotation the grammar takes `name[` for a generic type, after which few expressions may go on. */
static bool needs_parentheses(const struct token *token)
{
    return token->kind == TOKEN_NAME && token_is(token + 1, "[") && !is_definition_name(token) &&
           ((token->flags & TOKEN_STARTS_LINE) || !token_is(token - 1, "."));
}

/* Outside calls and displays the grammar unpacks only what starts with a name. The tokens still show the
 * star. */
static bool is_awkward_star(const struct token *token)
{
    const struct token *next = token + 1;

    if (!(token->flags & TOKEN_UNPACKS) || (next->flags & TOKEN_UNPACKS) || token_is(next, "**"))
        return false;
    if (next->kind == TOKEN_OPERATOR)
        return strchr("([{+-~.", next->word[0]);
    if (next->kind != TOKEN_NAME)
        return next->kind != TOKEN_NEWLINE;
    /* In an annotation or a type parameter's default, only the name itself. */
    return needs_parentheses(next) ||
           (!(token->flags & TOKEN_STARTS_LINE) && (token_is(token - 1, ":") || token_is(token - 1, "=")));
}

/* NULL when the plain form will do. */
static const char *careful_form(struct writer *writer, const struct token *token)
{
    if (token->brackets == 0)
        writer->in_type_parameters =
            token_is(token, "[") && !(token->flags & TOKEN_STARTS_LINE) && is_definition_name(token - 1);
    if (writer->in_type_parameters && token->brackets == 1 && token_is(token, "="))
        return ":"; /* a default, which the grammar lacks, reads as one more bound */
    if (needs_parentheses(token))
        return "(x)";
    if (is_awkward_star(token))
        return token->flags & TOKEN_STARTS_LINE ? "" : " ";
    if (token_is(token, ",") && token_is(token + 1, ":") && token->brackets == 0 &&
        token_is(writer->line_first, "except"))
        return " ";
    if (token->kind == TOKEN_NEWLINE && !token_is(token - 1, ":") && !token_is(token - 1, ";") &&
        !token_is(writer->line_first, "@"))
        return ";\n";
    return NULL;
}

static const char *plain_form(const struct token *token)
{
    static const char *const forms[] = {
        [TOKEN_NAME] = "x",
        [TOKEN_INTEGER] = "0",
        [TOKEN_FLOAT] = "0.0",
        [TOKEN_STRING_START] = "\"",
        [TOKEN_STRING_TEXT] = "x",
        [TOKEN_STRING_END] = "\"",
        [TOKEN_FIELD_START] = "{ ",
        [TOKEN_FIELD_ECHO] = "=",
        [TOKEN_FIELD_CONVERSION] = "!r",
        [TOKEN_FIELD_FORMAT] = ":",
        [TOKEN_FIELD_END] = "}",
        [TOKEN_NEWLINE] = "\n",
        [TOKEN_END] = "",
    };

    if (token->kind == TOKEN_KEYWORD || token->kind == TOKEN_OPERATOR)
        return token->word;
    if (token->flags & TOKEN_PAIRS)
        return "**x";
    return token->kind == TOKEN_STRING_START && (token->flags & TOKEN_FORMATTED) ? "f\"" : forms[token->kind];
}

static bool is_punctuation(const struct token *token)
{
    return token->kind == TOKEN_OPERATOR && strchr("()[]{},", token->word[0]);
}

static bool is_number(const struct token *token)
{
    return token->kind == TOKEN_INTEGER || token->kind == TOKEN_FLOAT;
}

/* Only where two tokens could merge, since tree-sitter's time goes by the byte too. */
static size_t spaces_before(const struct token *token)
{
    if (token->flags & TOKEN_STARTS_LINE)
        return token->kind == TOKEN_END ? 0 : token->indent;

    const struct token *previous = token - 1;
    if (token->kind == TOKEN_FIELD_ECHO)
        return 1;
    if (token->kind > TOKEN_STRING_START || previous->kind == TOKEN_FIELD_START || is_punctuation(token) ||
        is_punctuation(previous))
        return 0;
    if ((token->kind == TOKEN_OPERATOR) == (previous->kind == TOKEN_OPERATOR))
        return 1;
    return (is_number(previous) && token->word[0] == '.') || (is_number(token) && previous->word[0] == '.');
}

void rendering_write(struct unit *unit, enum rendering_style style, struct buffer *text)
{
    struct writer writer = {.careful = style == RENDERING_CAREFUL, .line_first = unit->tokens};
    AUTO_FREE char *bytes = NULL;
    size_t capacity = 0;
    size_t length = 0;

    for (uint32_t index = 0; index < unit->token_count; index++) {
        const struct token *token = &unit->tokens[index];

        if (token->flags & TOKEN_STARTS_LINE)
            writer.line_first = token;
        const char *form = writer.careful ? careful_form(&writer, token) : NULL;
        size_t spaces = spaces_before(token);

        form = form ? form : plain_form(token);
        if (length + spaces + strlen(form) >= capacity) {
            capacity = 2 * (length + spaces + strlen(form) + unit->token_count);
            bytes = xreallocarray(bytes, capacity, 1);
            unit->token_at = xreallocarray(unit->token_at, capacity, sizeof(*unit->token_at));
        }
        for (; spaces > 0; spaces--, length++) {
            bytes[length] = ' ';
            unit->token_at[length] = index;
        }
        for (; *form; form++, length++) {
            bytes[length] = *form;
            unit->token_at[length] = index;
        }
        /* One past the end too, which leaves the end of the text with TOKEN_END. */
        unit->token_at[length] = index;
    }
    buffer_append(text, bytes, length);
}
