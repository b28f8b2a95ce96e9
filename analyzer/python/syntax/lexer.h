/* One linear pass that cuts the text where CPython's tokenizer does. tree-sitter never sees the text itself.
 */
#pragma once

#include "analyzer/globs.h"
#include "analyzer/unit.h"

/* What follows the $ or the $... of a pattern's metavariable. */
#define METAVARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

enum token_kind {
    TOKEN_NAME,
    TOKEN_KEYWORD, /* match, case and type only where they act as keywords */
    TOKEN_OPERATOR,
    TOKEN_INTEGER,
    TOKEN_FLOAT,
    TOKEN_STRING_START, /* the prefix and the opening quotes */
    TOKEN_STRING_TEXT,
    TOKEN_STRING_END,
    TOKEN_FIELD_START, /* the { of an f-string field */
    TOKEN_FIELD_ECHO,  /* its = */
    TOKEN_FIELD_CONVERSION,
    TOKEN_FIELD_FORMAT, /* its : */
    TOKEN_FIELD_END,
    TOKEN_NEWLINE, /* the end of a logical line */
    TOKEN_END,
};

enum token_flag {
    TOKEN_STARTS_LINE = 1 << 0,
    TOKEN_UNPACKS = 1 << 1, /* a * that is not a multiplication */
    /* On the start and the text of a string: */
    TOKEN_RAW = 1 << 2,
    TOKEN_BYTES = 1 << 3,
    TOKEN_FORMATTED = 1 << 4,
    /* In a pattern, where $X, $...X and ... are names: */
    TOKEN_DEEP = 1 << 5,  /* a ( or a ) that was written <... or ...> */
    TOKEN_PAIRS = 1 << 6, /* an ellipsis among the pairs of a dictionary */
    TOKEN_TYPED = 1 << 7, /* a := that was written as the : of ($X: type) */
};

struct token {
    const char *word; /* a name, interned after NFKC; a keyword; an operator; else "" */
    uint32_t start;   /* offsets in the source's text */
    uint32_t end;
    uint8_t kind;
    uint8_t flags;
    uint8_t indent;   /* how many indented blocks it is in */
    uint8_t brackets; /* how many brackets it is in; a bracket is not in itself */
};

/* Fills unit->tokens, which end with TOKEN_END. On failure they hold what came before the fault. */
int lexer_run(struct unit *unit);

/* For keywords and operators. */
static inline bool token_is(const struct token *token, const char *word)
{
    return token->kind != TOKEN_NAME && string_is(token->word, word);
}

static inline struct bytes token_text(const struct unit *unit, const struct token *token)
{
    return (struct bytes){unit->source.text.data + token->start, token->end - token->start};
}
