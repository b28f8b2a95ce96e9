#include "analyzer/check/placed_block.h"

struct placed_block placed_block_of_document(struct block *block, struct line_index *file)
{
    struct placed_block placed = {file, block->cell, block->code,
                                  .code.text = buffer_bytes(&block->code.text)};

    block->code = (struct excerpt){0};
    ipython_translate(placed.code.text, block->dialect, block->context, &placed.translation);
    placed.python.text = buffer_bytes(&placed.translation.python.text);
    return placed;
}

struct placed_block placed_block_of_script(struct bytes text)
{
    return (struct placed_block){.code.text = text, .python.text = text};
}

void placed_block_release(struct placed_block *block)
{
    excerpt_release(&block->excerpt);
    translation_release(&block->translation);
    line_index_release(&block->code);
    line_index_release(&block->python);
}

static struct place place_of(struct placed_block *block, size_t in_code, size_t in_file)
{
    return (struct place){line_index_position(block->file, in_file),
                          line_index_position(&block->code, in_code), block->cell};
}

struct place placed_block_start_at(struct placed_block *block, size_t offset)
{
    return place_of(block, offset, excerpt_source_start(&block->excerpt, offset));
}

struct place placed_block_end_at(struct placed_block *block, size_t offset)
{
    return place_of(block, offset, excerpt_source_end(&block->excerpt, offset));
}

struct place placed_block_start(struct placed_block *block, int64_t line, int64_t column)
{
    struct position position = {(size_t)line, (size_t)column};

    if (!block->file)
        return (struct place){position, position, 0};

    size_t offset = line_index_offset(&block->python, position);
    return placed_block_start_at(block, excerpt_source_start(&block->translation.python, offset));
}

struct place placed_block_end(struct placed_block *block, int64_t line, int64_t column)
{
    struct position position = {(size_t)line, (size_t)column};

    if (!block->file)
        return (struct place){position, position, 0};

    size_t offset = line_index_offset(&block->python, position);
    return placed_block_end_at(block, excerpt_source_end(&block->translation.python, offset));
}
