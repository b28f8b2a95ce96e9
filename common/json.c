#include "common/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum {
    SHORT_DIGITS = 15, /* enough for any decimal that a person wrote, too few to show binary rounding */
    EXACT_DIGITS = 17,
    REAL_TEXT_SIZE = 32
};

enum {
    MODEST_VALUES = 250000,
    MODEST_DEPTH = 64
};

void json_release(json_t **value)
{
    json_decref(*value);
    *value = NULL;
}

json_t *json_parse(struct bytes text, struct error *err)
{
    json_error_t failure;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_t *value = json_loadb(text.data ? text.data : "", text.length, flags, &failure);

    if (!value)
        error_format(err, 0, "not valid JSON: %s, at byte %d", failure.text, failure.position);
    return value;
}

bool json_is_modest(struct bytes text)
{
    size_t values = 0;
    int depth = 0;
    bool in_string = false;

    for (size_t i = 0; i < text.length && values <= MODEST_VALUES && depth <= MODEST_DEPTH; i++) {
        char c = text.data[i];

        if (c == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += c == '\\';
        } else {
            values += c == ',' || c == '[' || c == '{';
            depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        }
    }
    return values <= MODEST_VALUES && depth <= MODEST_DEPTH;
}

static int append_piece(const char *piece, size_t length, void *out)
{
    return buffer_append(out, piece, length) ? 0 : -1;
}

/* Its depth is bounded by jansson's parser. Rounding could even make a number too large to be read back. */
static bool reals_are_short(json_t *value)
{
    char text[REAL_TEXT_SIZE];

    if (json_is_real(value)) {
        snprintf(text, sizeof(text), "%.*g", SHORT_DIGITS, json_real_value(value));
        return strtod(text, NULL) == json_real_value(value);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!reals_are_short(json_array_get(value, i)))
            return false;
    JSON_FOR_EACH_MEMBER (key, item, value)
        if (!reals_are_short(item))
            return false;
    return true;
}

void json_append(struct buffer *out, const json_t *value)
{
    int digits = reals_are_short((json_t *)value) ? SHORT_DIGITS : EXACT_DIGITS;
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);

    if (json_dump_callback(value, append_piece, out, flags) < 0)
        out->overflowed = true;
}

json_t *json_text(struct bytes text)
{
    if (text_valid_length(text) == text.length)
        return json_stringn_nocheck(text.data ? text.data : "", text.length);

    AUTO_BUFFER struct buffer repaired = {0};
    text_append_repaired(&repaired, text);
    return json_stringn_nocheck(repaired.data, repaired.length);
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_get_bytes(object, key).data;
}

struct bytes json_get_bytes(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (!json_is_string(value))
        return bytes_of("");
    return (struct bytes){json_string_value(value), json_string_length(value)};
}

int64_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool json_has_string(const json_t *list, const char *wanted)
{
    JSON_FOR_EACH (item, list)
        if (json_is_string(item) && strcmp(json_string_value(item), wanted) == 0)
            return true;
    return false;
}
