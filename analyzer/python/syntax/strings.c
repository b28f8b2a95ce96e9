/*
 * The middle layer of the lexer: string literals, whose fields hold any tokens. F-strings are read as PEP 701
 * has it, which agrees with older Pythons on all that they accept. The few forms on which versions differ are
 * refused.
 */
#include <ctype.h>
#include <stdlib.h>

#include "analyzer/python/syntax/scanner.h"

enum {
    MAX_PREFIX = 2,
    TRIPLE = 3,
    HEX = 16,
    LAST_CHARACTER = 0x10ffff,
    LONG_ESCAPE_DIGITS = 8
};

static const struct {
    const char *letters;
    unsigned flags;
} prefixes[] = {
    {"", 0},
    {"f", TOKEN_FORMATTED},
    {"r", TOKEN_RAW},
    {"b", TOKEN_BYTES},
    {"u", 0},
    {"t", TOKEN_FORMATTED},
    {"rb", TOKEN_RAW | TOKEN_BYTES},
    {"br", TOKEN_RAW | TOKEN_BYTES},
    {"rf", TOKEN_RAW | TOKEN_FORMATTED},
    {"fr", TOKEN_RAW | TOKEN_FORMATTED},
    {"rt", TOKEN_RAW | TOKEN_FORMATTED},
    {"tr", TOKEN_RAW | TOKEN_FORMATTED},
};

struct literal {
    size_t start;
    unsigned flags;
    char quote;
    size_t quote_count;
};

static int read_field(struct scanner *scanner, const struct literal *literal);

static bool at_closing_quote(const struct scanner *scanner, const struct literal *literal)
{
    const char *here = scanner->text + scanner->at;

    return here[0] == literal->quote &&
           (literal->quote_count == 1 || (here[1] == literal->quote && here[2] == literal->quote));
}

static bool is_valid_hex_escape(const char *letter)
{
    size_t wanted = *letter == 'x' ? 2 : *letter == 'u' ? 4 : LONG_ESCAPE_DIGITS;
    char digits[LONG_ESCAPE_DIGITS + 1] = {0};

    for (size_t i = 0; i < wanted; i++) {
        if (!isxdigit((unsigned char)letter[i + 1]))
            return false;
        digits[i] = letter[i + 1];
    }
    return strtoul(digits, NULL, HEX) <= LAST_CHARACTER;
}

static int skip_escape(struct scanner *scanner, const struct literal *literal)
{
    const char *letter = scanner->text + scanner->at + 1;
    bool is_raw = literal->flags & TOKEN_RAW;
    bool is_unicode = !is_raw && !(literal->flags & TOKEN_BYTES);
    bool valid = true;
    size_t length = 1;

    if (*letter == '\\' || *letter == '\n' || *letter == literal->quote) {
        length = 2;
    } else if ((*letter == 'x' && !is_raw) || ((*letter == 'u' || *letter == 'U') && is_unicode)) {
        valid = is_valid_hex_escape(letter);
    } else if (*letter == 'N' && is_unicode) {
        const char *end = letter + 1 + (letter[1] == '{');

        while (isalnum((unsigned char)*end) || *end == ' ' || *end == '-')
            end++;
        valid = letter[1] == '{' && end > letter + 2 && *end == '}';
        length = (size_t)(end - letter) + 2;
    }
    if (!valid)
        return unit_syntax_error(scanner->unit, scanner->at,
                                 "malformed \\%c escape; double the backslash, or use a raw string", *letter);
    scanner->at += length;
    return 0;
}

/* Up to the closing quote, or in an f-string to a brace that is not doubled. */
static int read_text(struct scanner *scanner, const struct literal *literal, bool in_format)
{
    struct unit *unit = scanner->unit;
    size_t start = scanner->at;

    while (!at_closing_quote(scanner, literal)) {
        const char *here = scanner->text + scanner->at;

        if (!*here || (*here == '\n' && literal->quote_count == 1))
            return unit_syntax_error(unit, literal->start, "unterminated %sstring literal",
                                     literal->quote_count == 1 ? "" : "triple-quoted ");
        if ((literal->flags & TOKEN_BYTES) && !isascii((unsigned char)*here))
            return unit_syntax_error(unit, scanner->at, "bytes can only contain ASCII literal characters");
        if ((*here == '{' || *here == '}') && (literal->flags & TOKEN_FORMATTED)) {
            if (in_format && here[0] == '{' && here[1] == '{')
                return unit_syntax_error(
                    unit, scanner->at,
                    "versions of Python disagree about {{ in a format specifier; put the "
                    "specifier in a variable");
            if (in_format || here[1] != here[0])
                break;
            scanner->at += 2;
        } else if (*here != '\\') {
            scanner->at += 1 + (literal->flags & TOKEN_BYTES ? 0 : strcspn(here + 1, "\n\\{}'\""));
        } else if (skip_escape(scanner, literal) < 0) {
            return -1;
        }
    }
    return scanner->at > start ? scanner_emit(scanner, TOKEN_STRING_TEXT, start, "", literal->flags) : 0;
}

/* Text and fields, up to the closing quote or a }. */
static int read_parts(struct scanner *scanner, const struct literal *literal, bool in_format)
{
    for (;;) {
        if (read_text(scanner, literal, in_format) < 0)
            return -1;
        if (scanner->text[scanner->at] != '{')
            return 0;
        if (read_field(scanner, literal) < 0)
            return -1;
    }
}

static int emit_next(struct scanner *scanner, enum token_kind kind, size_t length, unsigned flags)
{
    scanner->at += length;
    return scanner_emit(scanner, kind, scanner->at - length, "", flags);
}

static int read_field_expression(struct scanner *scanner)
{
    size_t depth = scanner->bracket_count;

    for (;;) {
        if (scanner_skip_space(scanner) < 0)
            return -1;
        const char *here = scanner->text + scanner->at;
        bool ends = *here == '}' || *here == ':' || ((*here == '!' || *here == '=') && here[1] != '=');
        if (!*here || (ends && scanner->bracket_count == depth))
            return 0;
        if (scanner_read_token(scanner) < 0)
            return -1;
    }
}

/* Recursion is bounded: each field counts as a bracket. */
static int read_field(struct scanner *scanner, const struct literal *literal)
{
    const char *text = scanner->text;
    size_t start = scanner->at;

    if (emit_next(scanner, TOKEN_FIELD_START, 1, 0) < 0 || scanner_open_bracket(scanner, start) < 0 ||
        read_field_expression(scanner) < 0)
        return -1;
    if (text[scanner->at] == '=' &&
        (emit_next(scanner, TOKEN_FIELD_ECHO, 1, 0) < 0 || scanner_skip_space(scanner) < 0))
        return -1;
    if (text[scanner->at] == '!') {
        if (!text[scanner->at + 1] || !strchr("rsa", text[scanner->at + 1]))
            return unit_syntax_error(scanner->unit, scanner->at, "f-string: expected !r, !s or !a");
        if (emit_next(scanner, TOKEN_FIELD_CONVERSION, 2, 0) < 0 || scanner_skip_space(scanner) < 0)
            return -1;
    }
    if (text[scanner->at] == ':' &&
        (emit_next(scanner, TOKEN_FIELD_FORMAT, 1, 0) < 0 || read_parts(scanner, literal, true) < 0))
        return -1;
    if (text[scanner->at] != '}')
        return unit_syntax_error(scanner->unit, start, "f-string: expecting '}'");
    scanner->bracket_count--;
    return emit_next(scanner, TOKEN_FIELD_END, 1, 0);
}

static int read_literal(struct scanner *scanner, size_t prefix_length, unsigned flags)
{
    const char *quote = scanner->text + scanner->at + prefix_length;
    struct literal literal = {
        .start = scanner->at,
        .flags = flags,
        .quote = *quote,
        .quote_count = quote[1] == *quote && quote[2] == *quote ? TRIPLE : 1,
    };

    if (emit_next(scanner, TOKEN_STRING_START, prefix_length + literal.quote_count, flags) < 0 ||
        read_parts(scanner, &literal, false) < 0)
        return -1;
    if (!at_closing_quote(scanner, &literal))
        return unit_syntax_error(scanner->unit, scanner->at, "f-string: single '}' is not allowed; write }}");
    return emit_next(scanner, TOKEN_STRING_END, literal.quote_count, 0);
}

int scanner_read_token(struct scanner *scanner)
{
    const char *here = scanner->text + scanner->at;
    size_t length = 0;

    while (length < MAX_PREFIX && isalpha((unsigned char)here[length]))
        length++;
    bool is_quoted = here[length] == '"' || here[length] == '\'';
    for (size_t i = 0; is_quoted && i < COUNT_OF(prefixes); i++)
        if (strlen(prefixes[i].letters) == length && strncasecmp(prefixes[i].letters, here, length) == 0)
            return read_literal(scanner, length, prefixes[i].flags);
    return scanner_read_simple_token(scanner);
}
