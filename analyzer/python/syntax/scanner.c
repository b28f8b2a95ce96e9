/* The bottom layer of the lexer: space, and the tokens that hold no others: operators, names and numbers. */
#include <ctype.h>
#include <utf8proc.h>

#include "analyzer/python/syntax/scanner.h"

enum {
    FIRST_CAPACITY = 256,
    FIRST_NON_ASCII = 0x80,
    /* Normalising is quadratic in a run of combining marks. */
    MAX_UNICODE_NAME_BYTES = 512
};

/* The commonest first, but each before its own prefixes. */
static const char *const operators[] = {
    "(",  ")", ",",   "==", "=",  "...", ".",   ":=", ":",  "[",  "]",   "{",  "}",  "+=", "+",   "->",
    "-=", "-", "**=", "**", "*=", "*",   "//=", "//", "/=", "/",  "<<=", "<<", "<=", "<",  ">>=", ">>",
    ">=", ">", "!=",  "%=", "%",  "&=",  "&",   "|=", "|",  "^=", "^",   "@=", "@",  "~",  ";",   NULL,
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

static bool is_line_empty(const struct scanner *scanner)
{
    return scanner->line_first == scanner->unit->token_count;
}

int scanner_emit(struct scanner *scanner, enum token_kind kind, size_t start, const char *word,
                 unsigned flags)
{
    struct unit *unit = scanner->unit;

    if (kind != TOKEN_END && ++unit->budget->tokens > UNIT_MAX_TOKENS)
        return unit_past_limit(unit, start, "the code has more than %d tokens", UNIT_MAX_TOKENS);
    if (unit->token_count == scanner->capacity) {
        scanner->capacity = scanner->capacity ? scanner->capacity * 2 : FIRST_CAPACITY;
        unit->tokens = xreallocarray(unit->tokens, scanner->capacity, sizeof(*unit->tokens));
    }
    unit->tokens[unit->token_count] = (struct token){
        .word = word,
        .start = (uint32_t)start,
        .end = (uint32_t)scanner->at,
        .kind = (uint8_t)kind,
        .flags = (uint8_t)(flags | (is_line_empty(scanner) ? TOKEN_STARTS_LINE : 0)),
        .indent = (uint8_t)scanner->indent_count,
        .brackets = (uint8_t)scanner->bracket_count,
    };
    unit->token_count++;
    return 0;
}

int scanner_open_bracket(struct scanner *scanner, size_t offset)
{
    if (scanner->bracket_count == MAX_BRACKETS)
        return unit_syntax_error(scanner->unit, offset, "too many nested brackets (Python allows %d)",
                                 MAX_BRACKETS);
    scanner->brackets[scanner->bracket_count++] = offset;
    return 0;
}

static int close_bracket(struct scanner *scanner, char closer)
{
    if (scanner->bracket_count == 0)
        return unit_syntax_error(scanner->unit, scanner->at, "unmatched '%c'", closer);

    char opener = scanner->text[scanner->brackets[--scanner->bracket_count]];
    if (opener != (closer == ')' ? '(' : closer == ']' ? '[' : '{'))
        return unit_syntax_error(scanner->unit, scanner->at, "closing '%c' does not match opening '%c'",
                                 closer, opener);
    return 0;
}

static bool follows_operand(const struct scanner *scanner)
{
    static const char *const operand_ends[] = {")", "]", "}", "...", "True", "False", "None", NULL};

    if (is_line_empty(scanner))
        return false;
    const struct token *last = scanner_last_token(scanner);
    if (last->kind == TOKEN_KEYWORD || last->kind == TOKEN_OPERATOR)
        return string_in(last->word, operand_ends);
    return last->kind != TOKEN_FIELD_START;
}

static int read_operator(struct scanner *scanner)
{
    size_t start = scanner->at;
    const char *here = scanner->text + start;
    const char *const *found = operators;

    while (*found && (**found != *here || strncmp(here, *found, strlen(*found)) != 0))
        found++;
    if (!*found && isprint((unsigned char)*here))
        return unit_syntax_error(scanner->unit, start, "invalid character '%c'", *here);
    if (!*found)
        return unit_syntax_error(scanner->unit, start, "invalid non-printable character U+%04X",
                                 (unsigned)*here);
    if ((*here == ')' || *here == ']' || *here == '}') && close_bracket(scanner, *here) < 0)
        return -1;
    scanner->at += strlen(*found);
    bool unpacks = string_is(*found, "*") && !follows_operand(scanner);
    if (scanner_emit(scanner, TOKEN_OPERATOR, start, *found, unpacks ? TOKEN_UNPACKS : 0) < 0)
        return -1;
    return *here == '(' || *here == '[' || *here == '{' ? scanner_open_bracket(scanner, start) : 0;
}

static int join_lines(struct scanner *scanner)
{
    const char *here = scanner->text + scanner->at;

    if (here[1] != '\n' && here[1])
        return unit_syntax_error(scanner->unit, scanner->at,
                                 "unexpected character after line continuation character");
    if (!here[1] || !here[2])
        return unit_syntax_error(scanner->unit, scanner->at,
                                 "the code ends after a line continuation character");
    scanner->at += 2;
    return 0;
}

int scanner_skip_space(struct scanner *scanner)
{
    for (;;) {
        char byte = scanner->text[scanner->at];

        if (byte == ' ' || byte == '\t' || byte == '\f' || (byte == '\n' && scanner->bracket_count > 0))
            scanner->at++;
        else if (byte == '#')
            scanner->at += strcspn(scanner->text + scanner->at, "\n");
        else if (byte != '\\')
            return 0;
        else if (join_lines(scanner) < 0)
            return -1;
    }
}

static bool is_name_byte(char byte)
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
                        interner_add(&scanner->unit->strings, bytes_of((char *)folded)), 0);
}

static int read_name(struct scanner *scanner)
{
    size_t start = scanner->at;
    unsigned char all_bits = 0;

    for (; is_name_byte(scanner->text[scanner->at]); scanner->at++)
        all_bits |= (unsigned char)scanner->text[scanner->at];
    if (all_bits >= FIRST_NON_ASCII)
        return emit_unicode_name(scanner, start);

    struct bytes word = {scanner->text + start, scanner->at - start};
    for (const char *const *keyword = keywords; *keyword; keyword++)
        if (**keyword == word.data[0] && bytes_equal(word, bytes_of(*keyword)))
            return scanner_emit(scanner, TOKEN_KEYWORD, start, *keyword, 0);
    return scanner_emit(scanner, TOKEN_NAME, start, interner_add(&scanner->unit->strings, word), 0);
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
    for (const char *const *keyword = keywords_after_number; is_name_byte(*at) && *keyword; keyword++)
        if (strncmp(at, *keyword, strlen(*keyword)) == 0)
            return true;
    return !is_name_byte(*at);
}

static int read_number(struct scanner *scanner)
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

static int read_metavariable(struct scanner *scanner)
{
    size_t start = scanner->at;
    const char *name = scanner->text + start + 1;

    name += strncmp(name, "...", strlen("...")) == 0 ? strlen("...") : 0;
    size_t length = strspn(name, METAVARIABLE_CHARACTERS);
    if (length == 0 || is_name_byte(name[length]))
        return unit_syntax_error(scanner->unit, start, "a metavariable is $ and capital letters, as in $URL");
    scanner->at = (size_t)(name - scanner->text) + length;
    return scanner_emit(
        scanner, TOKEN_NAME, start,
        interner_add(&scanner->unit->strings, (struct bytes){scanner->text + start, scanner->at - start}), 0);
}

/* One of <... and ...> and ... */
static int read_dots(struct scanner *scanner)
{
    size_t start = scanner->at;
    const char *here = scanner->text + start;

    if (*here == '<') {
        scanner->at += strlen("<...");
        return scanner_emit(scanner, TOKEN_OPERATOR, start, "(", TOKEN_DEEP) < 0
                   ? -1
                   : scanner_open_bracket(scanner, start);
    }
    scanner->at += strlen("...");
    if (scanner->text[scanner->at] != '>' || scanner->bracket_count == 0 ||
        scanner->text[scanner->brackets[scanner->bracket_count - 1]] != '<')
        return scanner_emit(scanner, TOKEN_NAME, start, "...", 0);
    scanner->at++;
    scanner->bracket_count--;
    return scanner_emit(scanner, TOKEN_OPERATOR, start, ")", TOKEN_DEEP);
}

int scanner_read_simple_token(struct scanner *scanner)
{
    const char *here = scanner->text + scanner->at;

    if (scanner->unit->is_pattern && *here == '$')
        return read_metavariable(scanner);
    if (scanner->unit->is_pattern && strncmp(here + (*here == '<'), "...", strlen("...")) == 0)
        return read_dots(scanner);
    if (isdigit((unsigned char)here[0]) || (here[0] == '.' && isdigit((unsigned char)here[1])))
        return read_number(scanner);
    return is_name_byte(*here) ? read_name(scanner) : read_operator(scanner);
}
