#include "common/json_scan.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum {
    END_OF_TEXT = -1,
    HEX_DIGITS = 4,
    HEX_BASE = 16,
    UNICODE_ESCAPE_LENGTH = 2 + HEX_DIGITS,
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    AFTER_SURROGATES = 0xe000,
    SURROGATE_BITS = 10,
    FIRST_PAIRED_CHARACTER = 0x10000,
    MAX_UTF8_LENGTH = 4
};

static const char escape_letters[] = "\"\\/bfnrt";
static const char escaped_characters[] = "\"\\/\b\f\n\r\t";

struct json_scanner {
    struct bytes text;
    size_t at;
    struct error *err;
    bool takes_nan; /* and the infinities */
};

static int peek(const struct json_scanner *scanner)
{
    return scanner->at < scanner->text.length ? (unsigned char)scanner->text.data[scanner->at] : END_OF_TEXT;
}

static bool take(struct json_scanner *scanner, int character)
{
    bool found = peek(scanner) == character;

    scanner->at += found;
    return found;
}

static bool take_any(struct json_scanner *scanner, const char *characters)
{
    int next = peek(scanner);

    return next > 0 && strchr(characters, next) && take(scanner, next);
}

static bool take_word(struct json_scanner *scanner, const char *word)
{
    size_t length = strlen(word);
    bool found = scanner->text.length - scanner->at >= length &&
                 memcmp(scanner->text.data + scanner->at, word, length) == 0;

    scanner->at += found ? length : 0;
    return found;
}

static bool take_digits(struct json_scanner *scanner)
{
    size_t start = scanner->at;

    while (isdigit(peek(scanner)))
        scanner->at++;
    return scanner->at > start;
}

static void skip_space(struct json_scanner *scanner)
{
    while (take_any(scanner, " \t\r\n"))
        continue;
}

static int expected(const struct json_scanner *scanner, const char *what)
{
    if (peek(scanner) == END_OF_TEXT)
        return error_set(scanner->err, "not valid JSON: it ends where %s should be", what);
    return error_set(scanner->err, "not valid JSON: expected %s at byte %zu", what, scanner->at);
}

static struct bytes text_since(const struct json_scanner *scanner, size_t start)
{
    return (struct bytes){scanner->text.data + start, scanner->at - start};
}

static int scan_escape(struct json_scanner *scanner)
{
    if (take_any(scanner, escape_letters))
        return 0;
    if (!take(scanner, 'u'))
        return expected(scanner, "an escape such as \\n or \\u00e9");
    for (int i = 0; i < HEX_DIGITS; i++, scanner->at++)
        if (!isxdigit(peek(scanner)))
            return expected(scanner, "a hexadecimal digit");
    return 0;
}

static int scan_string(struct json_scanner *scanner)
{
    if (!take(scanner, '"'))
        return expected(scanner, "a string in double quotes");
    for (int next; (next = peek(scanner)) >= ' ';) {
        scanner->at++;
        if (next == '"')
            return 0;
        if (next == '\\' && scan_escape(scanner) < 0)
            return -1;
    }
    return expected(scanner, "a closing quote (line breaks in strings are written \\n)");
}

static int scan_number(struct json_scanner *scanner)
{
    take(scanner, '-');
    if (!take(scanner, '0') && !take_digits(scanner))
        return expected(scanner, "a value");
    if (take(scanner, '.') && !take_digits(scanner))
        return expected(scanner, "a digit");
    if (!take_any(scanner, "eE"))
        return 0;
    take_any(scanner, "+-");
    return take_digits(scanner) ? 0 : expected(scanner, "a digit");
}

static int scan_value(struct json_scanner *scanner, int depth);

static int scan_member(struct json_scanner *scanner, int depth, struct json_members *out)
{
    struct json_member member;
    size_t start = scanner->at;

    if (scan_string(scanner) < 0)
        return -1;
    member.name = text_since(scanner, start);
    skip_space(scanner);
    if (!take(scanner, ':'))
        return expected(scanner, "a colon");
    skip_space(scanner);
    start = scanner->at;
    if (scan_value(scanner, depth) < 0)
        return -1;
    member.value = text_since(scanner, start);
    if (out && out->count == JSON_SCAN_MAX_MEMBERS)
        return error_set(scanner->err, "an object with more than %d fields", JSON_SCAN_MAX_MEMBERS);
    if (out)
        out->items[out->count++] = member;
    return 0;
}

/* The inside of an object or array whose opening bracket has been taken. */
static int scan_container(struct json_scanner *scanner, char closing, int depth, struct json_members *out)
{
    if (depth > MAX_JSON_DEPTH)
        return error_set(scanner->err, "JSON nested more than %d levels deep", MAX_JSON_DEPTH);
    skip_space(scanner);
    if (take(scanner, closing))
        return 0;
    do {
        skip_space(scanner);
        if ((closing == '}' ? scan_member(scanner, depth, out) : scan_value(scanner, depth)) < 0)
            return -1;
        skip_space(scanner);
    } while (take(scanner, ','));
    return take(scanner, closing) ? 0 : expected(scanner, "a comma or a closing bracket");
}

static int scan_value(struct json_scanner *scanner, int depth)
{
    if (peek(scanner) == '"')
        return scan_string(scanner);
    if (take(scanner, '{'))
        return scan_container(scanner, '}', depth + 1, NULL);
    if (take(scanner, '['))
        return scan_container(scanner, ']', depth + 1, NULL);
    if (take_word(scanner, "true") || take_word(scanner, "false") || take_word(scanner, "null"))
        return 0;
    if (scanner->takes_nan &&
        (take_word(scanner, "NaN") || take_word(scanner, "Infinity") || take_word(scanner, "-Infinity")))
        return 0;
    return scan_number(scanner);
}

int json_scan_object(struct bytes text, struct json_members *out, struct error *err)
{
    struct json_scanner scanner = {.text = text, .err = err};

    out->count = 0;
    skip_space(&scanner);
    if (!take(&scanner, '{'))
        return error_set(err, "not a JSON object");
    if (scan_container(&scanner, '}', 1, out) < 0)
        return -1;
    skip_space(&scanner);
    return peek(&scanner) == END_OF_TEXT ? 0 : expected(&scanner, "nothing more");
}

int json_scan_check(struct bytes text, size_t *fault, struct error *err)
{
    struct json_scanner scanner = {.text = text, .err = err, .takes_nan = true};

    skip_space(&scanner);
    int result = scan_value(&scanner, 0);
    if (result == 0) {
        skip_space(&scanner);
        result = peek(&scanner) == END_OF_TEXT ? 0 : expected(&scanner, "nothing more");
    }
    *fault = scanner.at;
    return result;
}

static struct bytes take_value(struct json_scanner *scanner)
{
    skip_space(scanner);

    size_t start = scanner->at;
    scan_value(scanner, 0);
    struct bytes value = text_since(scanner, start);
    skip_space(scanner);
    return value;
}

bool json_scan_next(struct bytes container, struct json_member *member)
{
    struct error unused;
    struct json_scanner scanner = {.text = container, .err = &unused, .takes_nan = true};

    if (member->value.data)
        scanner.at = (size_t)(member->value.data + member->value.length - container.data);
    skip_space(&scanner);
    if (!take_any(&scanner, member->value.data ? "," : "{["))
        return false;
    skip_space(&scanner);
    if (take_any(&scanner, "}]"))
        return false;
    *member = (struct json_member){bytes_of(""), take_value(&scanner)};
    if (take(&scanner, ':'))
        *member = (struct json_member){member->value, take_value(&scanner)};
    return true;
}

bool json_scan_equals(struct bytes string, const char *wanted)
{
    AUTO_BUFFER struct buffer plain = {.cap = strlen(wanted) + 1};

    return json_scan_unescape(string, &plain) && bytes_equal(buffer_bytes(&plain), bytes_of(wanted));
}

struct bytes json_members_get(const struct json_members *members, const char *name)
{
    for (size_t i = 0; i < members->count; i++)
        if (json_scan_equals(members->items[i].name, name))
            return members->items[i].value;
    return bytes_of("");
}

/* The number in the \uXXXX at *at, which then moves past it; 0 if there is none. */
static int32_t take_code_unit(const char **at, const char *end)
{
    char digits[HEX_DIGITS + 1] = {0};

    if (end - *at < UNICODE_ESCAPE_LENGTH || memcmp(*at, "\\u", 2) != 0)
        return 0;
    memcpy(digits, *at + 2, HEX_DIGITS);
    *at += UNICODE_ESCAPE_LENGTH;
    return (int32_t)strtol(digits, NULL, HEX_BASE);
}

static bool unescape_character(const char **at, const char *end, struct buffer *out)
{
    utf8proc_uint8_t encoded[MAX_UTF8_LENGTH];
    int32_t character = take_code_unit(at, end);

    if (character >= HIGH_SURROGATE && character < AFTER_SURROGATES) {
        int32_t low = take_code_unit(at, end);

        if (character >= LOW_SURROGATE || low < LOW_SURROGATE || low >= AFTER_SURROGATES)
            return false;
        character =
            FIRST_PAIRED_CHARACTER + ((character - HIGH_SURROGATE) << SURROGATE_BITS) + (low - LOW_SURROGATE);
    }
    buffer_append(out, encoded, (size_t)utf8proc_encode_char(character, encoded));
    return true;
}

bool json_scan_unescape_one(const char **at, const char *end, struct buffer *out)
{
    const char *letter = strchr(escape_letters, (*at)[1]);

    if (!letter)
        return unescape_character(at, end, out);
    buffer_append(out, &escaped_characters[letter - escape_letters], 1);
    *at += 2;
    return true;
}

bool json_scan_unescape(struct bytes string, struct buffer *out)
{
    const char *at = string.data + 1;
    const char *end = string.data + string.length - 1;

    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at)));) {
        buffer_append(out, at, (size_t)(escape - at));
        at = escape;
        if (!json_scan_unescape_one(&at, end, out))
            return false;
    }
    buffer_append(out, at, (size_t)(end - at));
    return true;
}
