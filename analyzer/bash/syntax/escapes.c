#include "analyzer/bash/syntax/escapes.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

enum {
    OCTAL = 8,
    HEX = 16,
    OCTAL_DIGITS = 3,
    BYTE_DIGITS = 2,
    SHORT_DIGITS = 4,
    LONG_DIGITS = 8,
    CONTROL_MASK = 0x1f,
    NO_ESCAPE = -1
};

struct escape_reader {
    const char *at;
    const char *end;
};

static long read_number(struct escape_reader *reader, int base, size_t max_digits)
{
    static const char digits[] = "0123456789abcdef";
    long number = NO_ESCAPE;

    for (; max_digits > 0 && reader->at < reader->end; max_digits--, reader->at++) {
        const char *digit = memchr(digits, tolower((unsigned char)*reader->at), (size_t)base);

        if (!digit)
            break;
        number = (number == NO_ESCAPE ? 0 : number * base) + (digit - digits);
    }
    return number;
}

static long read_hex(struct escape_reader *reader, enum escape_style style)
{
    if (style != ESCAPES_QUOTED || reader->at == reader->end || *reader->at != '{')
        return read_number(reader, HEX, BYTE_DIGITS);
    reader->at++;

    long number = read_number(reader, HEX, BYTE_DIGITS);
    if (number == NO_ESCAPE || reader->at == reader->end || *reader->at != '}')
        return *SHELL_GAP;
    reader->at++;
    return number;
}

/* The reader is past the backslash, and not at its end. */
static long read_escape(struct escape_reader *reader, enum escape_style style)
{
    static const char letters[] = "abeEfnrtv\\'\"?";
    static const char meanings[] = "\a\b\033\033\f\n\r\t\v\\'\"?";
    char letter = *reader->at;
    const char *known = letter ? strchr(letters, letter) : NULL;

    if (letter >= '0' && letter <= '7')
        return read_number(reader, OCTAL, OCTAL_DIGITS + (style == ESCAPES_ECHO && letter == '0')) &
               UCHAR_MAX;
    reader->at++;
    if (known)
        return style == ESCAPES_ECHO && strchr("'\"?", letter) ? NO_ESCAPE : meanings[known - letters];
    if (letter == 'x')
        return read_hex(reader, style);
    if (letter == 'u' || letter == 'U') {
        long number = read_number(reader, HEX, letter == 'u' ? SHORT_DIGITS : LONG_DIGITS);

        return number > SCHAR_MAX ? *SHELL_GAP : number;
    }
    if (letter != 'c' || style == ESCAPES_FORMAT)
        return NO_ESCAPE;
    if (style == ESCAPES_ECHO || reader->at == reader->end || !isalpha((unsigned char)*reader->at))
        return *SHELL_GAP;
    return *reader->at++ & CONTROL_MASK;
}

void shell_unescape(struct arena *arena, struct placed_text *out, const struct placed_text *from,
                    struct span range, enum escape_style style)
{
    const char *text = placed_text_bytes(from).data;
    struct escape_reader reader = {text + range.start, text + range.end};
    const char *copied = reader.at;
    const char *backslash;

    while ((backslash = memchr(reader.at, '\\', (size_t)(reader.end - reader.at))) &&
           backslash + 1 < reader.end) {
        reader.at = backslash + 1;

        long meaning = read_escape(&reader, style);
        if (meaning == NO_ESCAPE)
            continue;
        struct span before = span_between((size_t)(copied - text), (size_t)(backslash - text));
        char byte = (char)meaning;

        placed_text_copy(arena, out, from, before);
        if (meaning == 0 && style == ESCAPES_QUOTED)
            return;
        placed_text_add(arena, out, (struct bytes){&byte, meaning != 0},
                        placed_text_locate(from, (struct span){before.end, before.end}).start);
        copied = reader.at;
    }
    placed_text_copy(arena, out, from, span_between((size_t)(copied - text), range.end));
}
