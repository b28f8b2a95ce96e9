#include "common/text.h"

#include <string.h>
#include <sys/param.h>
#include <utf8proc.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define NON_ASCII_BITS UINT64_C(0x8080808080808080)

enum {
    MAX_COMPARED_LENGTH = 64,
    ASCII_END = 0x80,
    MAX_CHARACTER_SIZE = 4
};

/* The size of the character at `offset`, or 0 if the bytes there are not UTF-8. */
static size_t decode(struct bytes text, size_t offset, int32_t *code)
{
    const uint8_t *start = (const uint8_t *)text.data + offset;

    if (*start < ASCII_END) {
        *code = *start;
        return 1;
    }
    utf8proc_ssize_t size = utf8proc_iterate(start, (utf8proc_ssize_t)(text.length - offset), code);
    return size < 0 ? 0 : (size_t)size;
}

size_t text_valid_length(struct bytes text)
{
    size_t offset = 0;
    size_t size;
    int32_t code;

    for (uint64_t word; offset + sizeof(word) <= text.length; offset += sizeof(word)) {
        memcpy(&word, text.data + offset, sizeof(word));
        if (word & NON_ASCII_BITS)
            break;
    }
    while (offset < text.length && (size = decode(text, offset, &code)) > 0)
        offset += size;
    return offset;
}

size_t text_incomplete_tail(struct bytes text)
{
    for (size_t tail = 1; tail < MAX_CHARACTER_SIZE && tail <= text.length; tail++) {
        int8_t size = utf8proc_utf8class[(uint8_t)text.data[text.length - tail]];

        if (size > 0)
            return (size_t)size > tail ? tail : 0;
    }
    return 0;
}

void text_append_repaired(struct buffer *out, struct bytes text)
{
    while (text.length > 0) {
        size_t taken = text_valid_length(text);

        buffer_append(out, text.data, taken);
        if (taken < text.length) {
            buffer_append_string(out, REPLACEMENT_CHARACTER);
            taken++;
        }
        text = (struct bytes){text.data + taken, text.length - taken};
    }
}

static bool is_unsafe_to_show(int32_t code)
{
    const utf8proc_property_t *property = utf8proc_get_property(code);

    switch (property->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
        return true;
    default:
        /* XML forbids the two noncharacters. */
        return property->category == UTF8PROC_CATEGORY_CC || property->category == UTF8PROC_CATEGORY_ZL ||
               property->category == UTF8PROC_CATEGORY_ZP || code == 0xfffe || code == 0xffff;
    }
}

void text_append_printable(struct buffer *out, struct bytes text, bool multiline)
{
    for (size_t offset = 0; offset < text.length;) {
        int32_t code;
        size_t size = decode(text, offset, &code);

        if (size == 0)
            buffer_append_string(out, REPLACEMENT_CHARACTER);
        else if (!is_unsafe_to_show(code) || (multiline && (code == '\n' || code == '\t')))
            buffer_append(out, text.data + offset, size);
        else if (code <= UINT8_MAX)
            buffer_printf(out, "\\x%02x", (unsigned)code);
        else
            buffer_printf(out, "\\u%04x", (unsigned)code);
        offset += size ? size : 1;
    }
}

void text_append_markup(struct buffer *out, struct bytes text)
{
    static const char *const entities[UINT8_MAX + 1] = {
        ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;", ['\''] = "&#39;",
    };
    AUTO_BUFFER struct buffer printable = {0};

    text_append_printable(&printable, text, true);
    for (size_t i = 0; i < printable.length; i++) {
        const char *entity = entities[(uint8_t)printable.data[i]];

        if (entity)
            buffer_append_string(out, entity);
        else
            buffer_append(out, printable.data + i, 1);
    }
}

void text_append_hex(struct buffer *out, struct bytes bytes)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        char pair[] = {digits[byte >> 4], digits[byte & 0xf]};

        buffer_append(out, pair, sizeof(pair));
    }
}

/* Levenshtein distance, one row at a time. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, MAX_COMPARED_LENGTH);
    size_t b_length = strnlen(b, MAX_COMPARED_LENGTH);
    size_t row[MAX_COMPARED_LENGTH + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];

        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = diagonal + (a[i - 1] != b[j - 1]);

            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

const char *text_nearest(const char *word, const char *const *candidates)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;

    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);

        if (distance < least) {
            least = distance;
            nearest = *candidates;
        }
    }
    return nearest;
}

const char *text_copy_repaired(struct arena *arena, const char *text)
{
    AUTO_BUFFER struct buffer repaired = {0};

    if (!text)
        return NULL;
    text_append_repaired(&repaired, bytes_of(text));
    return arena_copy(arena, buffer_bytes(&repaired)).data;
}

struct bytes text_skip_mark(struct bytes text)
{
    struct bytes mark = bytes_of("\xef\xbb\xbf");

    if (text.length < mark.length || memcmp(text.data, mark.data, mark.length) != 0)
        return text;
    return (struct bytes){text.data + mark.length, text.length - mark.length};
}
