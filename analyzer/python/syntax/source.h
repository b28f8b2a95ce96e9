/* From submitted bytes to the one text that is both analysed and run. */
#pragma once

#include "common/buffer.h"

struct unit;

/* Lines keep their numbers: they all end in \n, and a fence leaves an empty one. */
struct source {
    struct buffer text;
    size_t margin;         /* the uniform indent that was removed */
    struct buffer outdent; /* if there was one: a byte for each line, 1 where the line kept its start */
};

/* In the submitted text. Both count from 1, and the column counts code points. */
struct position {
    size_t line;
    size_t column;
};

/* Start one as {0}. Asking it for offsets in rising order costs one pass over the text. */
struct source_cursor {
    size_t offset;
    struct position passed;
};

/* Each leaves its best effort in unit->source even when it fails. */
int source_read_block(struct unit *unit, struct bytes block);
int source_read_file(struct unit *unit, struct bytes file);

struct position source_locate(const struct source *source, struct source_cursor *cursor, size_t offset);
/* Whether the margin was missing from this line, which counts from 1. */
bool source_is_outdented(const struct source *source, size_t line);
/* The line around the offset, without its indent and its end. */
struct bytes source_line_at(const struct source *source, size_t offset);
void source_release(struct source *source);
