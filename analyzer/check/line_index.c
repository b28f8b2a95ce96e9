#include "analyzer/check/line_index.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/text.h"

enum {
    LANDMARK_SPACING = 256,
    UTF8_TAIL_MASK = 0xc0,
    UTF8_TAIL = 0x80,
    UTF8_MAX_TAIL = 3
};

struct landmark {
    size_t offset;
    struct position position;
};

static bool is_line_break(char byte)
{
    return byte == '\n' || byte == '\r';
}

static bool is_tail(char byte)
{
    return (byte & UTF8_TAIL_MASK) == UTF8_TAIL;
}

static bool is_crlf(struct bytes text, size_t offset)
{
    return text.data[offset] == '\r' && offset + 1 < text.length && text.data[offset + 1] == '\n';
}

size_t line_end(struct bytes text, size_t offset)
{
    while (offset < text.length && !is_line_break(text.data[offset]))
        offset++;
    return offset;
}

size_t line_next(struct bytes text, size_t offset)
{
    size_t end = line_end(text, offset);

    if (end == text.length)
        return end;
    return end + (is_crlf(text, end) ? 2 : 1);
}

static void advance(struct bytes text, struct landmark *at)
{
    char byte = text.data[at->offset];

    if (is_line_break(byte) && !is_crlf(text, at->offset))
        at->position = (struct position){at->position.line + 1, 1};
    else if (!is_tail(byte))
        at->position.column++;
    at->offset++;
}

static void place_landmarks(struct line_index *index)
{
    struct bytes text = index->text;
    struct landmark at = {text.length - text_skip_mark(text).length, {1, 1}};

    if (index->landmarks)
        return;
    index->landmark_count = text.length / LANDMARK_SPACING + 1;
    index->landmarks = xcalloc(index->landmark_count, sizeof(*index->landmarks));
    for (size_t i = 0; i < index->landmark_count; i++) {
        while (at.offset < i * LANDMARK_SPACING)
            advance(text, &at);
        index->landmarks[i] = at;
    }
}

struct position line_index_position(struct line_index *index, size_t offset)
{
    offset = MIN(offset, index->text.length);
    place_landmarks(index);

    struct landmark at = index->landmarks[offset / LANDMARK_SPACING];
    while (at.offset < offset)
        advance(index->text, &at);
    return at.position;
}

static bool is_before(struct position a, struct position b)
{
    return a.line < b.line || (a.line == b.line && a.column < b.column);
}

size_t line_index_offset(struct line_index *index, struct position position)
{
    struct bytes text = index->text;
    size_t low = 0;

    place_landmarks(index);
    for (size_t high = index->landmark_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        if (is_before(index->landmarks[middle].position, position))
            low = middle;
        else
            high = middle;
    }

    struct landmark at = index->landmarks[low];
    while (at.offset < text.length && is_before(at.position, position)) {
        if (at.position.line == position.line && is_line_break(text.data[at.offset]))
            break;
        advance(text, &at);
    }
    /* The last character's first byte has been passed. */
    for (size_t i = 0; i < UTF8_MAX_TAIL && at.offset < text.length && is_tail(text.data[at.offset]); i++)
        at.offset++;
    return at.offset;
}

void line_index_release(struct line_index *index)
{
    free(index->landmarks);
    index->landmarks = NULL;
}
