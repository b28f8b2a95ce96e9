#include "analyzer/python/names/constants.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/python/encoding.h"

enum {
    /* Room kept for __dunder__ strings, so that padding a list with other strings does not hide one. */
    MAX_DUNDERS = 64,
    /* A result that would be longer ends in a gap. */
    MAX_BUILT_BYTES = 4096,
    MAX_DIGITS = 8,
    BINARY = 2,
    OCTAL = 8,
    HEX = 16
};

/* With the letters, these are the characters of dotted names and format fields. */
static const struct {
    const char *name;
    char character;
} character_names[] = {
    {"LOW LINE", '_'},           {"FULL STOP", '.'},           {"SOLIDUS", '/'},
    {"LEFT CURLY BRACKET", '{'}, {"RIGHT CURLY BRACKET", '}'}, {"DIGIT ZERO", '0'},
};

bool is_dunder(struct bytes word)
{
    return word.length > strlen("____") && starts_with(word, "__") &&
           memcmp(word.data + word.length - 2, "__", 2) == 0;
}

bool constant_is_whole_text(const struct constant *constant)
{
    return constant->kind == CONSTANT_TEXT &&
           !memchr(constant->text.data, *CONSTANT_GAP, constant->text.length);
}

bool constants_are_known(struct constants constants)
{
    for (const struct constant *constant = constants.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT && !constant_is_whole_text(constant))
            return false;
    return !constants.is_open && constants.first;
}

bool constants_are_spent(const struct folding *folding)
{
    return folding->spent_bytes > FOLDING_MAX_SPENT_BYTES || !unit_step(folding->scopes->unit);
}

/* Sets share their tails, so they only ever grow at the front. */
void constants_add(struct folding *folding, struct constants *set, enum constant_kind kind, struct bytes text)
{
    struct arena *arena = folding->scopes->unit->arena;

    folding->spent_bytes += text.length + FOLDING_STEP_COST;
    if (!unit_step(folding->scopes->unit))
        return;
    for (const struct constant *constant = set->first; constant; constant = constant->next)
        if (constant->kind == kind && bytes_equal(constant->text, text))
            return;
    if (set->count >= CONSTANTS_MAX_COUNT + (is_dunder(text) ? MAX_DUNDERS : 0) ||
        constants_are_spent(folding)) {
        set->is_open = true;
        return;
    }
    struct constant *added = ARENA_NEW(arena, struct constant);
    *added = (struct constant){kind, arena_copy(arena, text), set->first};
    set->first = added;
    set->count++;
}

struct constants constants_single(struct folding *folding, enum constant_kind kind, struct bytes text)
{
    struct constants set = {0};

    constants_add(folding, &set, kind, text);
    return set;
}

void constants_merge(struct folding *folding, struct constants *set, struct constants more)
{
    set->is_open = set->is_open || more.is_open;
    if (!set->first) {
        set->first = more.first;
        set->count = more.count;
        return;
    }
    for (const struct constant *constant = more.first; constant; constant = constant->next)
        constants_add(folding, set, constant->kind, constant->text);
}

static void add_built(struct folding *folding, struct constants *set, struct buffer *built)
{
    if (built->overflowed)
        built->data[built->length - 1] = *CONSTANT_GAP;
    constants_add(folding, set, CONSTANT_TEXT, buffer_bytes(built));
}

struct constants constants_as_texts(struct folding *folding, struct constants values)
{
    struct constants set = {0};

    if (values.is_open)
        constants_add(folding, &set, CONSTANT_TEXT, bytes_of(CONSTANT_GAP));
    for (const struct constant *value = values.first; value; value = value->next)
        constants_add(folding, &set, CONSTANT_TEXT, value->text);
    return set;
}

bool constants_have_text(struct constants set)
{
    for (const struct constant *constant = set.first; constant; constant = constant->next)
        if (constant->kind == CONSTANT_TEXT)
            return true;
    return false;
}

struct constants constants_concatenate(struct folding *folding, struct constants left, struct constants right)
{
    struct constants set = {.is_open = left.is_open || right.is_open};
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

    for (const struct constant *head = left.first; head; head = head->next) {
        for (const struct constant *tail = right.first; tail; tail = tail->next) {
            if (constants_are_spent(folding))
                return (struct constants){set.first, set.count, true};
            buffer_clear(&built);
            buffer_append(&built, head->text.data, head->text.length);
            buffer_append(&built, tail->text.data, tail->text.length);
            add_built(folding, &set, &built);
        }
    }
    return set;
}

static void replace(struct buffer *out, struct bytes text, struct bytes old, struct bytes new)
{
    const char *end = text.data + text.length;
    const char *at = text.data;

    for (const char *found;
         !out->overflowed && (found = memmem(at, (size_t)(end - at), old.data, old.length));) {
        buffer_append(out, at, (size_t)(found - at));
        buffer_append(out, new.data, new.length);
        at = found + old.length;
    }
    buffer_append(out, at, (size_t)(end - at));
}

static void strip(struct buffer *out, struct bytes text, const char *method, const char *unwanted)
{
    size_t start = *method == 'r' ? 0 : strspn(text.data, unwanted);
    size_t end = text.length;
    bool is_unwanted[UCHAR_MAX + 1] = {true};

    for (; *unwanted; unwanted++)
        is_unwanted[(unsigned char)*unwanted] = true;
    while (*method != 'l' && end > start && is_unwanted[(unsigned char)text.data[end - 1]])
        end--;
    buffer_append(out, text.data + start, end - start);
}

struct constants constants_apply_method(struct folding *folding, struct bytes text,
                                        const struct text_method *method)
{
    const char *name = method->name;
    const struct constant *first = method->first;
    AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
    struct constants set = {0};

    if (string_is(name, "replace") && method->second && first->text.length > 0 && !method->has_third) {
        replace(&built, text, first->text, method->second->text);
    } else if (glob_matches("*strip", bytes_of(name)) && (first || !method->has_arguments)) {
        strip(&built, text, name, first ? first->text.data : " \t\n\r\f\v");
    } else if (string_is(name, "lower") || string_is(name, "casefold") || string_is(name, "upper")) {
        buffer_append(&built, text.data, text.length);
        for (size_t i = 0; i < built.length; i++)
            built.data[i] = (char)(*name == 'u' ? toupper : tolower)((unsigned char)built.data[i]);
    } else if ((string_is(name, "decode") || string_is(name, "encode")) &&
               (!method->has_arguments ||
                (first && (glob_matches("utf*8", first->text) || string_is(first->text.data, "ascii"))))) {
        buffer_append(&built, text.data, text.length);
    } else {
        return (struct constants){.is_open = true};
    }
    add_built(folding, &set, &built);
    return set;
}

struct constants constants_repeat(struct folding *folding, struct constants texts, long count)
{
    struct constants set = {.is_open = texts.is_open};

    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};

        for (long i = 0; i < count; i++)
            buffer_append(&built, text->text.data, text->text.length);
        add_built(folding, &set, &built);
    }
    return set;
}

/* As PySlice_AdjustIndices does it. */
static long slice_end(const struct slice *slice, size_t index, long length, long step)
{
    long lowest = step < 0 ? -1 : 0;
    long highest = length + lowest;
    long value = slice->parts[index] + (slice->parts[index] < 0 ? length : 0);

    if (!slice->is_given[index])
        return (index == 0) == (step > 0) ? lowest : highest;
    return value < lowest ? lowest : value > highest ? highest : value;
}

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!isascii((unsigned char)text.data[i]))
            return false;
    return true;
}

struct constants constants_slice(struct folding *folding, struct constants texts, const struct slice *slice)
{
    struct constants set = {.is_open = texts.is_open};
    long step = slice && slice->is_given[2] ? slice->parts[2] : 1;

    for (const struct constant *text = texts.first; text; text = text->next) {
        AUTO_BUFFER struct buffer built = {.cap = MAX_BUILT_BYTES};
        long length = (long)text->text.length;

        if (!slice || length > MAX_BUILT_BYTES || !is_ascii(text->text))
            buffer_append_string(&built, CONSTANT_GAP);
        else
            for (long at = slice_end(slice, 0, length, step), stop = slice_end(slice, 1, length, step);
                 step > 0 ? at < stop : at > stop; at += step)
                buffer_append(&built, text->text.data + at, 1);
        add_built(folding, &set, &built);
    }
    return set;
}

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
