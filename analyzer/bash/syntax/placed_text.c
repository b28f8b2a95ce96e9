#include "analyzer/bash/syntax/placed_text.h"

#include <string.h>
#include <sys/param.h>

struct placed_text placed_text_of_unit(struct unit *unit)
{
    struct placed_text text = {.data = unit->source.text.data, .length = unit->source.text.length};

    *ARENA_APPEND(unit->arena, &text.pieces) = (struct text_piece){0};
    return text;
}

struct bytes placed_text_bytes(const struct placed_text *text)
{
    return (struct bytes){text->data ? text->data : "", text->length};
}

bool placed_text_has_gap(const struct placed_text *text)
{
    return memchr(placed_text_bytes(text).data, *SHELL_GAP, text->length);
}

/* The text has at least one. */
static const struct text_piece *piece_at(const struct placed_text *text, size_t offset)
{
    size_t low = 0;

    for (size_t high = text->pieces.count; high - low > 1;) {
        size_t middle = (low + high) / 2;

        if (text->pieces.items[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &text->pieces.items[low];
}

static struct span origin_of(const struct text_piece *piece, size_t offset)
{
    size_t start = piece->origin.start + (offset - piece->offset);

    return piece->origin.end ? piece->origin : span_between(start, start + 1);
}

struct span placed_text_locate(const struct placed_text *text, struct span range)
{
    if (text->pieces.count == 0)
        return (struct span){0};

    struct span first = origin_of(piece_at(text, range.start), range.start);
    if (range.end <= range.start)
        return (struct span){first.start, first.start};
    struct span last = origin_of(piece_at(text, range.end - 1), range.end - 1);
    return (struct span){MIN(first.start, last.start), MAX(first.end, last.end)};
}

static void append(struct arena *arena, struct placed_text *text, struct bytes bytes, struct span origin)
{
    const struct text_piece *last = text->pieces.count ? &text->pieces.items[text->pieces.count - 1] : NULL;
    bool follows =
        last && !last->origin.end && !origin.end && origin_of(last, text->length).start == origin.start;

    if (bytes.length == 0)
        return;
    text->is_moved = text->is_moved || origin.end || (last && origin.start < last->origin.start);
    if (!follows)
        *ARENA_APPEND(arena, &text->pieces) = (struct text_piece){(uint32_t)text->length, origin};
    if (text->length + bytes.length >= text->capacity) {
        struct bytes old = placed_text_bytes(text);

        text->capacity = 2 * text->length + bytes.length + 1;
        text->data = memcpy(arena_allocate(arena, text->capacity), old.data, old.length);
    }
    memcpy(text->data + text->length, bytes.data, bytes.length);
    text->length += bytes.length;
}

void placed_text_copy(struct arena *arena, struct placed_text *text, const struct placed_text *from,
                      struct span range)
{
    if (range.end <= range.start)
        return;

    const struct text_piece *last = &from->pieces.items[from->pieces.count - 1];
    text->is_moved = text->is_moved || from->is_moved;
    for (const struct text_piece *piece = piece_at(from, range.start); range.start < range.end; piece++) {
        uint32_t end = piece == last ? range.end : MIN(range.end, piece[1].offset);

        append(arena, text, (struct bytes){from->data + range.start, end - range.start},
               (struct span){origin_of(piece, range.start).start, piece->origin.end});
        range.start = end;
    }
}

void placed_text_copy_all(struct arena *arena, struct placed_text *text, const struct placed_text *from)
{
    placed_text_copy(arena, text, from, span_between(0, from->length));
}

void placed_text_insert(struct arena *arena, struct placed_text *text, struct bytes bytes, struct span origin)
{
    append(arena, text, bytes, (struct span){origin.start, MAX(origin.end, origin.start + 1)});
}

void placed_text_add(struct arena *arena, struct placed_text *text, struct bytes bytes, uint32_t origin)
{
    append(arena, text, bytes, (struct span){origin, 0});
}
