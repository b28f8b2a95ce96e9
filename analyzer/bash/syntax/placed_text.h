/* Text that was put together from parts of the block, and that knows where each of its bytes came from. */
#pragma once

#include "analyzer/unit.h"
#include "protocol/field.h"

/* Stands for text that cannot be worked out. The same byte in a block counts as such text too. */
#define SHELL_GAP "\x01"

struct text_piece {
    uint32_t offset;    /* of its first byte */
    struct span origin; /* in the unit's text. The end is 0 if the bytes follow one another there. */
};

/* Start one as {0}. It lives in an arena, and a copy of the struct must not be appended to. */
struct placed_text {
    char *data;
    size_t length;
    size_t capacity;
    struct LIST_OF(struct text_piece) pieces;
    bool is_moved; /* its parts are not in the block in this order, so their places may overlap */
};

/* The unit's own text, which is borrowed. */
struct placed_text placed_text_of_unit(struct unit *unit);
/* Never NULL, and followed by a NUL. */
struct bytes placed_text_bytes(const struct placed_text *text);
bool placed_text_has_gap(const struct placed_text *text);
/* Where a range of the text is in the unit's. */
struct span placed_text_locate(const struct placed_text *text, struct span range);

void placed_text_copy(struct arena *arena, struct placed_text *text, const struct placed_text *from,
                      struct span range);
void placed_text_copy_all(struct arena *arena, struct placed_text *text, const struct placed_text *from);
/* Appends bytes that all stand for one span of the unit's text, as a variable's value does. */
void placed_text_insert(struct arena *arena, struct placed_text *text, struct bytes bytes,
                        struct span origin);
/* Appends bytes that stand for an escape or a blank, which starts at this offset of the unit's text. */
void placed_text_add(struct arena *arena, struct placed_text *text, struct bytes bytes, uint32_t origin);

static inline struct span span_between(size_t start, size_t end)
{
    return (struct span){(uint32_t)start, (uint32_t)end};
}
