#include "analyzer/python/encoding.h"

#include <ctype.h>
#include <utf8proc.h>

#include "analyzer/globs.h"
#include "common/text.h"

/*
 * Only encodings in which each ASCII byte stands for itself and no other byte stands for ASCII. With utf-7,
 * unicode_escape or Shift JIS, what looks like a comment or a string can be code. iconv is of no use here: it
 * loads files, which the analyzer cannot.
 */
enum encoding {
    ENCODING_UTF8,
    ENCODING_LATIN1,
    ENCODING_WINDOWS,
    ENCODING_UNSUPPORTED,
};

enum {
    MAX_NAME_SIZE = 32,
    FIRST_HIGH_BYTE = 0x80,
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    SURROGATE_BITS = 10,
    FIRST_ASTRAL = 0x10000,
};

static const char *const utf8_names[] = {"utf-8", "utf8", "utf-8-*", "u8", "ascii", "us-ascii", NULL};
static const char *const latin1_names[] = {"latin-1",    "latin-1-*",    "latin1",    "latin",       "l1",
                                           "iso-8859-1", "iso-8859-1-*", "iso8859-1", "iso-latin-1", NULL};
static const char *const windows_names[] = {"cp1252", "windows-1252", NULL};

/* Where Windows-1252 differs from Latin-1, from 0x80. */
static const uint16_t windows_characters[] = {
    0x20ac, 0x81,   0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
    0x2039, 0x0152, 0x8d,   0x017d, 0x8f,   0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
    0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0x9d,   0x017e, 0x0178,
};

static struct bytes cookie_in_comment(const char *at, const char *end)
{
    while ((at = memmem(at, (size_t)(end - at), "coding", strlen("coding")))) {
        at += strlen("coding");
        if (at == end || (*at != ':' && *at != '='))
            continue;
        do
            at++;
        while (at < end && (*at == ' ' || *at == '\t'));
        const char *name = at;
        while (at < end && (isalnum((unsigned char)*at) || *at == '-' || *at == '_' || *at == '.'))
            at++;
        if (at > name)
            return (struct bytes){name, (size_t)(at - name)};
    }
    return bytes_of("");
}

/* PEP 263: a comment on the first line, or on the second if the first holds no code. */
static struct bytes find_cookie(struct bytes text)
{
    const char *at = text.data;
    const char *end = at + text.length;

    for (int line = 0; line < 2 && at < end; line++) {
        while (at < end && (*at == ' ' || *at == '\t' || *at == '\f'))
            at++;
        const char *start = at;
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        if (at > start && *start != '#')
            break;
        struct bytes name = cookie_in_comment(start, at);
        if (name.length > 0 || at == end)
            return name;
        at += starts_with((struct bytes){at, (size_t)(end - at)}, "\r\n") ? 2 : 1;
    }
    return bytes_of("");
}

static enum encoding encoding_named(struct bytes cookie)
{
    char letters[MAX_NAME_SIZE];
    struct bytes name = {letters, cookie.length};

    if (cookie.length == 0)
        return ENCODING_UTF8;
    if (cookie.length > sizeof(letters))
        return ENCODING_UNSUPPORTED;
    for (size_t i = 0; i < cookie.length; i++)
        letters[i] = (char)(cookie.data[i] == '_' ? '-' : tolower((unsigned char)cookie.data[i]));
    if (glob_matches_any(utf8_names, name))
        return ENCODING_UTF8;
    if (glob_matches_any(latin1_names, name))
        return ENCODING_LATIN1;
    return glob_matches_any(windows_names, name) ? ENCODING_WINDOWS : ENCODING_UNSUPPORTED;
}

struct bytes encoding_unsupported_cookie(struct bytes text)
{
    struct bytes cookie = find_cookie(text);

    return encoding_named(cookie) == ENCODING_UNSUPPORTED ? cookie : bytes_of("");
}

bool encoding_is_utf16(struct bytes file)
{
    return starts_with(file, "\xff\xfe") || starts_with(file, "\xfe\xff");
}

void encoding_append_character(struct buffer *out, int32_t character)
{
    utf8proc_uint8_t encoded[4];

    buffer_append(out, encoded, (size_t)utf8proc_encode_char(character, encoded));
}

static int32_t utf16_unit(struct bytes file, size_t at)
{
    const unsigned char *pair = (const unsigned char *)file.data + at;

    return file.data[0] == '\xff' ? pair[1] << CHAR_BIT | pair[0] : pair[0] << CHAR_BIT | pair[1];
}

static bool is_surrogate(int32_t unit, int32_t half)
{
    return unit >> SURROGATE_BITS == half >> SURROGATE_BITS;
}

static int decode_utf16(struct bytes file, struct buffer *out, struct error *err)
{
    size_t at = 2;

    for (; at + 1 < file.length; at += 2) {
        int32_t unit = utf16_unit(file, at);
        int32_t next = at + 3 < file.length ? utf16_unit(file, at + 2) : 0;

        if (is_surrogate(unit, HIGH_SURROGATE) && is_surrogate(next, LOW_SURROGATE)) {
            unit = FIRST_ASTRAL + ((unit - HIGH_SURROGATE) << SURROGATE_BITS) + (next - LOW_SURROGATE);
            at += 2;
        }
        if (!utf8proc_codepoint_valid(unit))
            break;
        encoding_append_character(out, unit);
    }
    return at == file.length ? 0 : error_set(err, "the file is not valid UTF-16; save it as UTF-8");
}

int encoding_decode(struct bytes file, struct buffer *out, struct error *err)
{
    if (encoding_is_utf16(file))
        return decode_utf16(file, out, err);

    struct bytes text = text_skip_mark(file);
    enum encoding encoding = text.length < file.length ? ENCODING_UTF8 : encoding_named(find_cookie(text));
    if (encoding == ENCODING_LATIN1 || encoding == ENCODING_WINDOWS) {
        for (size_t i = 0; i < text.length; i++) {
            unsigned byte = (unsigned char)text.data[i];
            bool differs =
                encoding == ENCODING_WINDOWS && byte - FIRST_HIGH_BYTE < COUNT_OF(windows_characters);

            encoding_append_character(out,
                                      differs ? windows_characters[byte - FIRST_HIGH_BYTE] : (int32_t)byte);
        }
        return 0;
    }
    size_t valid = text_valid_length(text);
    buffer_append(out, text.data, valid);
    if (valid < text.length)
        return error_set(err, "byte 0x%02x is not valid UTF-8; save the file as UTF-8",
                         (unsigned char)text.data[valid]);
    return 0;
}
