/* The readers of notebooks, Markdown and JSON lines, and of IPython's syntax, with the places they give. */
#include <stdlib.h>

#include "analyzer/check/placed_block.h"

enum {
    MAX_PLACES = 64 /* for each block */
};

static bool is_after(struct position a, struct position b)
{
    return a.line > b.line || (a.line == b.line && a.column > b.column);
}

/* Later code comes from no earlier in the file, and from inside it. */
static bool on_block(void *context, struct block *block)
{
    struct line_index *file = context;
    CLEANUP(placed_block_release) struct placed_block placed = placed_block_of_document(block, file);
    size_t length = placed.python.text.length;
    struct position previous = {1, 1};

    for (size_t offset = 0; offset <= length; offset += length / MAX_PLACES + 1) {
        struct position at = line_index_position(&placed.python, offset);
        struct place start = placed_block_start(&placed, (int64_t)at.line, (int64_t)at.column);
        struct place end = placed_block_end(&placed, (int64_t)at.line, (int64_t)at.column);

        if (is_after(previous, start.in_file) ||
            is_after(end.in_file, line_index_position(file, file->text.length)))
            abort();
        previous = start.in_file;
    }
    return true;
}

static bool on_error(void *context, size_t offset, const char *cause)
{
    const struct line_index *file = context;

    if (offset > file->text.length || !*cause)
        abort();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(line_index_release) struct line_index file = {.text = {(const char *)data, size}};
    struct document document = {file.text, on_block, on_error, &file, .wants_shell = size % 2};

    notebook_is_recognised(file.text);
    json_lines_are_recognised(file.text);
    notebook_read(&document);
    json_lines_read(&document);
    markdown_read(&document);
    for (enum dialect dialect = DIALECT_CELL; dialect <= DIALECT_PROMPTS; dialect++) {
        struct block block = {.dialect = dialect};

        excerpt_copy(&block.code, file.text, 0, size);
        on_block(&file, &block);
    }
    return 0;
}
