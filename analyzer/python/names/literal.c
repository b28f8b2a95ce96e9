#include "analyzer/python/names/literal.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/python/encoding.h"
#include "analyzer/python/names/constants.h"

enum {
    BINARY = 2,
    OCTAL = 8,
    DECIMAL = 10,
    HEX = 16,
    MAX_DIGITS = 8
};

/* With the letters, these are the characters of dotted names and format fields. */
static const struct {
    const char *name;
    char character;
} character_names[] = {
    {"LOW LINE", '_'},           {"FULL STOP", '.'},           {"SOLIDUS", '/'},
    {"LEFT CURLY BRACKET", '{'}, {"RIGHT CURLY BRACKET", '}'}, {"DIGIT ZERO", '0'},
};

static bool is_named(struct bytes name, const char *start, size_t extra)
{
    return name.length == strlen(start) + extra && strncasecmp(name.data, start, strlen(start)) == 0;
}

static char named_character(struct bytes name)
{
    if (is_named(name, "LATIN SMALL LETTER ", 1))
        return (char)tolower((unsigned char)name.data[name.length - 1]);
    if (is_named(name, "LATIN CAPITAL LETTER ", 1))
        return (char)toupper((unsigned char)name.data[name.length - 1]);
    for (size_t i = 0; i < COUNT_OF(character_names); i++)
        if (is_named(name, character_names[i].name, 0))
            return character_names[i].character;
    return *CONSTANT_GAP;
}

static const char *append_coded(struct buffer *out, const char *at, size_t most, int base)
{
    char digits[MAX_DIGITS + 1] = {0};
    char *end;

    memcpy(digits, at, strnlen(at, most));
    int32_t character = (int32_t)strtoul(digits, &end, base);
    if (utf8proc_codepoint_valid(character))
        encoding_append_character(out, character);
    else
        buffer_append_string(out, CONSTANT_GAP);
    return at + (end - digits);
}

/* `at` is after the backslash. The lexer has checked the form. */
static const char *append_escape(struct buffer *out, const char *at, bool is_bytes)
{
    const char *letters = "\\'\"abfnrtv";
    const char *simple = strchr(letters, *at);

    if (*at == '\n')
        return at + 1;
    if (simple) {
        buffer_append(out, &"\\'\"\a\b\f\n\r\t\v"[simple - letters], 1);
        return at + 1;
    }
    if (*at >= '0' && *at <= '7')
        return append_coded(out, at, 3, OCTAL);
    if (*at == 'x' || (!is_bytes && (*at == 'u' || *at == 'U')))
        return append_coded(out, at + 1, *at == 'x' ? 2 : *at == 'u' ? 4 : MAX_DIGITS, HEX);
    if (*at == 'N' && !is_bytes) {
        struct bytes name = {at + 2, strcspn(at + 2, "}")};
        char character = named_character(name);

        buffer_append(out, &character, 1);
        return name.data + name.length + 1;
    }
    buffer_append(out, "\\", 1);
    return at;
}

void literal_append_text(struct buffer *out, const struct unit *unit, const struct token *token)
{
    struct bytes text = token_text(unit, token);
    const char *end = text.data + text.length;

    for (const char *at = text.data; at < end;) {
        const char *plain = at;

        while (at < end && *at != '\\' && *at != '{' && *at != '}')
            at++;
        buffer_append(out, plain, (size_t)(at - plain));
        if (at < end && *at == '\\' && !(token->flags & TOKEN_RAW)) {
            at = append_escape(out, at + 1, token->flags & TOKEN_BYTES);
        } else if (at < end) {
            buffer_append(out, at, 1);
            at += *at != '\\' && (token->flags & TOKEN_FORMATTED) ? 2 : 1;
        }
    }
}

void literal_append_number(struct buffer *out, const struct unit *unit, const struct token *token)
{
    struct bytes text = token_text(unit, token);
    AUTO_BUFFER struct buffer digits = {0};
    char *end;

    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != '_')
            buffer_append(&digits, text.data + i, 1);
    const char *start = buffer_bytes(&digits).data;
    int letter = start[0] == '0' ? tolower((unsigned char)start[1]) : 0;
    int base = letter == 'x' ? HEX : letter == 'o' ? OCTAL : letter == 'b' ? BINARY : DECIMAL;
    errno = 0;
    long long value = strtoll(start + (base == DECIMAL ? 0 : 2), &end, base);
    if (errno == 0 && !*end)
        buffer_printf(out, "%lld", value);
    else
        buffer_append_string(out, start);
}
