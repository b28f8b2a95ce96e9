/*
 * Between offsets and positions in a text as it was saved: a line ends with \n, \r\n or \r, and a byte order
 * mark takes no column. After the first question, each costs the same however long the lines are.
 */
#pragma once

#include "analyzer/unit.h"

/* Start one as {.text = ...}. It borrows the text. */
struct line_index {
    struct bytes text;
    struct landmark *landmarks;
    size_t landmark_count;
};

struct position line_index_position(struct line_index *index, size_t offset);
/* A position past the end of its line, or of the text, gives that end. */
size_t line_index_offset(struct line_index *index, struct position position);
void line_index_release(struct line_index *index);

/* The offset of the end of the line that holds `offset`, and of the start of the next. */
size_t line_end(struct bytes text, size_t offset);
size_t line_next(struct bytes text, size_t offset);
