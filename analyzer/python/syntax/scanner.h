/* What the layers of the lexer share: lexer.c calls strings.c, and both call scanner.c. */
#pragma once

#include "analyzer/python/syntax/lexer.h"

/* CPython's own limits. */
enum {
    MAX_INDENTS = 100,
    MAX_BRACKETS = 200
};

struct indent {
    size_t column;     /* with tab stops every 8 columns */
    size_t characters; /* with a tab as one column; Python requires both measures to agree */
    bool holds_cases;  /* the body of a match statement */
};

struct scanner {
    struct unit *unit;
    const char *text; /* ends with its only NUL */
    size_t at;
    size_t capacity;   /* of unit->tokens */
    size_t line_first; /* the index of the logical line's first token */
    bool expects_block;
    bool expects_cases;
    struct source_cursor cursor;
    struct indent indents[MAX_INDENTS];
    size_t indent_count;           /* beyond the first, which is column 0 */
    size_t brackets[MAX_BRACKETS]; /* the offset of each open one */
    size_t bracket_count;
};

static inline struct token *scanner_last_token(const struct scanner *scanner)
{
    return &scanner->unit->tokens[scanner->unit->token_count - 1];
}

/* Adds a token that runs from `start` to the present offset. */
int scanner_emit(struct scanner *scanner, enum token_kind kind, size_t start, const char *word,
                 unsigned flags);
int scanner_open_bracket(struct scanner *scanner, size_t offset);
/* Skips spaces, comments and joined lines; inside brackets, line ends too. */
int scanner_skip_space(struct scanner *scanner);
/* Reads a name, a keyword, a number or an operator. */
int scanner_read_simple_token(struct scanner *scanner);
/* Reads one of those, or one whole string. In strings.c, since a string's fields need it in turn. */
int scanner_read_token(struct scanner *scanner);
