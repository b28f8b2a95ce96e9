/* Names, keywords and numbers. */
#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/python/syntax/scanner.h"

enum {
    FIRST_NON_ASCII = 0x80,
    /* Normalising is quadratic in a run of combining marks. */
    MAX_UNICODE_NAME_BYTES = 512
};

static const char *const keywords[] = {
    "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
    "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
    "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
    "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield",    NULL,
};

/* Python still reads `1if x else 2`. */
static const char *const keywords_after_number[] = {"and", "else", "for", "if", "in",
                                                    "is",  "not",  "or",  NULL};

/* What Unicode allows in identifiers beyond the general categories. */
static const struct {
    int32_t first;
    int32_t last;
    bool may_start;
} other_name_characters[] = {
    {0x00b7, 0x00b7, false}, {0x0387, 0x0387, false}, {0x1369, 0x1371, false}, {0x1885, 0x1886, true},
    {0x19da, 0x19da, false}, {0x2118, 0x2118, true},  {0x212e, 0x212e, true},  {0x30fb, 0x30fb, false},
};

bool scanner_is_name_byte(char byte)
{
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
           byte == '_' || (unsigned char)byte >= FIRST_NON_ASCII;
}

static bool is_name_character(int32_t character, bool first)
{
    for (size_t i = 0; i < COUNT_OF(other_name_characters); i++)
        if (character >= other_name_characters[i].first && character <= other_name_characters[i].last)
            return !first || other_name_characters[i].may_start;
    switch (utf8proc_category(character)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_NL:
        return true;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_PC:
        return !first || character == '_';
    default:
        return false;
    }
}

/* Python compares identifiers after NFKC, so a full-width `eval` is eval. */
static int emit_unicode_name(struct scanner *scanner, size_t start)
{
    const utf8proc_uint8_t *text = (const utf8proc_uint8_t *)scanner->text;
    AUTO_FREE utf8proc_uint8_t *folded = NULL;

    for (size_t at = start; at < scanner->at;) {
        int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate(text + at, (utf8proc_ssize_t)(scanner->at - at), &character);

        if (size <= 0 || !is_name_character(character, at == start))
            return unit_syntax_error(scanner->unit, at,
                                     "invalid character U+%04X; outside strings and comments use plain ASCII "
                                     "quotes, spaces and operators",
                                     (unsigned)character);
        at += (size_t)size;
    }
    if (scanner->at - start > MAX_UNICODE_NAME_BYTES ||
        utf8proc_map(text + start, (utf8proc_ssize_t)(scanner->at - start), &folded,
                     UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT) < 0)
        return unit_past_limit(scanner->unit, start, "a name that is not ASCII is longer than %d bytes",
                               MAX_UNICODE_NAME_BYTES);
    return scanner_emit(scanner, TOKEN_NAME, start,
                        pool_intern(scanner->unit->pool, bytes_of((char *)folded)), 0);
}

int scanner_read_name(struct scanner *scanner)
{
    size_t start = scanner->at;
    unsigned char all_bits = 0;

    for (; scanner_is_name_byte(scanner->text[scanner->at]); scanner->at++)
        all_bits |= (unsigned char)scanner->text[scanner->at];
    if (all_bits >= FIRST_NON_ASCII)
        return emit_unicode_name(scanner, start);

    struct bytes word = {scanner->text + start, scanner->at - start};
    for (const char *const *keyword = keywords; *keyword; keyword++)
        if (**keyword == word.data[0] && bytes_equal(word, bytes_of(*keyword)))
            return scanner_emit(scanner, TOKEN_KEYWORD, start, *keyword, 0);
    return scanner_emit(scanner, TOKEN_NAME, start, pool_intern(scanner->unit->pool, word), 0);
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Digits with single underscores between them. */
static const char *skip_digits(const char *at, const char *digits)
{
    while (is_one_of(*at, digits))
        at += at[1] == '_' && is_one_of(at[2], digits) ? 2 : 1;
    return at;
}

static const char *skip_decimal(const char *at, enum token_kind *kind)
{
    const char *digits = "0123456789";

    at = skip_digits(at, digits);
    if (*at == '.') {
        at = skip_digits(at + 1, digits);
        *kind = TOKEN_FLOAT;
    }
    if (is_one_of(*at, "eE")) {
        const char *exponent = at + 1 + is_one_of(at[1], "+-");

        if (is_one_of(*exponent, digits)) {
            at = skip_digits(exponent, digits);
            *kind = TOKEN_FLOAT;
        }
    }
    return at + is_one_of(*at, "jJ");
}

static bool may_follow_number(const char *at)
{
    for (const char *const *keyword = keywords_after_number; scanner_is_name_byte(*at) && *keyword; keyword++)
        if (strncmp(at, *keyword, strlen(*keyword)) == 0)
            return true;
    return !scanner_is_name_byte(*at);
}

int scanner_read_number(struct scanner *scanner)
{
    size_t start = scanner->at;
    const char *first = scanner->text + start;
    enum token_kind kind = TOKEN_INTEGER;
    const char *end;

    if (first[0] == '0' && is_one_of(first[1], "xXoObB")) {
        int base = tolower((unsigned char)first[1]);
        const char *digits = first + 2 + (first[2] == '_');

        end = skip_digits(digits, base == 'x' ? "0123456789abcdefABCDEF" : base == 'o' ? "01234567" : "01");
        if (end == digits)
            return unit_syntax_error(scanner->unit, start, "invalid number");
    } else {
        end = skip_decimal(first, &kind);
        if (kind == TOKEN_INTEGER && first[0] == '0' && !is_one_of(end[-1], "jJ") &&
            first + strspn(first, "0_") < end)
            return unit_syntax_error(scanner->unit, start,
                                     "leading zeros are not permitted in integers; write octal as 0o755");
    }
    if (!may_follow_number(end))
        return unit_syntax_error(scanner->unit, start, "invalid number");
    scanner->at = (size_t)(end - scanner->text);
    return scanner_emit(scanner, kind, start, "", 0);
}
