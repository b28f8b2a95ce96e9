/* A block as the gate reads it, with the way back from the gate's positions to those of the file. */
#pragma once

#include "analyzer/check/ipython.h"
#include "analyzer/check/line_index.h"

/* All 0 for a place that is not known. */
struct place {
    struct position in_file;
    struct position in_block;
    size_t cell; /* as in struct block */
};

struct placed_block {
    struct line_index *file; /* borrowed; NULL if the block is the whole file */
    size_t cell;
    struct excerpt excerpt;
    struct translation translation;
    struct line_index code;   /* as it was written */
    struct line_index python; /* as the gate reads it */
};

/* Takes over the block's code. */
struct placed_block placed_block_of_document(struct block *block, struct line_index *file);
/* Borrows the text. */
struct placed_block placed_block_of_script(struct bytes text);
void placed_block_release(struct placed_block *block);

/* Of something that starts, or ends, at this position of the Python. */
struct place placed_block_start(struct placed_block *block, int64_t line, int64_t column);
struct place placed_block_end(struct placed_block *block, int64_t line, int64_t column);
/* The same for an offset in the code. */
struct place placed_block_start_at(struct placed_block *block, size_t offset);
struct place placed_block_end_at(struct placed_block *block, size_t offset);
