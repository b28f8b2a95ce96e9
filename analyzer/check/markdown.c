/* The fenced blocks of a Markdown file, as cmark finds them by CommonMark's rules. */
#include <cmark.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "analyzer/check/document.h"
#include "analyzer/check/line_index.h"
#include "analyzer/compare.h"
#include "common/text.h"
#include "protocol/field.h"

enum {
    MAX_BLOCKS = 100000,
    MAX_LINES = 500000, /* cmark visits each open list for each line, even an empty one */
    MAX_INDENT = 100,   /* of a fence, with the marks of its lists and quotes */
    TAB_WIDTH = 4,
    PLAIN = ',' /* a character that means nothing in Markdown */
};

/* Besides any that holds "python". */
static const char *const python_labels[] = {"py", "py2", "py3", "tool_code", "code-cell", NULL};
static const char *const shell_labels[] = {"bash", "sh", "shell", "shellscript", NULL};
static const char *const prompt_labels[] = {"pycon", "python-repl", "doctest", NULL};

struct fenced_block {
    struct block block;
    size_t start; /* of its code, in the document */
    size_t end;
};

struct markdown_reader {
    struct line_index lines; /* of the document */
    struct LIST_OF(struct fenced_block) blocks;
    struct arena memory;
    bool wants_shell;
};

/* The language in `python title="a"`, `{python, echo=FALSE}`, `{.python}` or `python:a.py`. */
static struct bytes label_of(struct bytes info)
{
    size_t start = 0;

    while (start < info.length && info.data[start] && strchr("{. \t", info.data[start]))
        start++;

    size_t end = start;
    while (end < info.length &&
           (isalnum((unsigned char)info.data[end]) || info.data[end] == '_' || info.data[end] == '-'))
        end++;
    return (struct bytes){info.data + start, end - start};
}

static bool is_python(struct bytes label)
{
    AUTO_FREE char *word = xmemdup(label);

    return strcasestr(word, "python") || names_contain_any_case(python_labels, label);
}

static size_t line_start(struct markdown_reader *reader, int line)
{
    return line_index_offset(&reader->lines, (struct position){(size_t)line, 1});
}

/* cmark does not say. An indented block starts with its own text, which a fenced one does not. */
static bool is_fenced(struct markdown_reader *reader, const char *outline, cmark_node *node)
{
    size_t line = line_start(reader, cmark_node_get_start_line(node));
    const char *start =
        outline + MIN(line + (size_t)cmark_node_get_start_column(node) - 1, reader->lines.text.length);
    size_t length = strcspn(start, "\r\n");
    const char *literal = cmark_node_get_literal(node);

    if (*cmark_node_get_fence_info(node))
        return true;
    return (*start == '`' || *start == '~') &&
           (strcspn(literal, "\n") != length || memcmp(literal, start, length) != 0);
}

/* Each line of cmark's is the end of a line of the outline, but for spaces in place of a part of a tab. */
static void copy_code(struct markdown_reader *reader, const char *outline, cmark_node *node,
                      struct fenced_block *out)
{
    struct bytes text = reader->lines.text;

    out->start = out->end = line_start(reader, cmark_node_get_start_line(node) + 1);
    for (const char *line = cmark_node_get_literal(node), *newline; (newline = strchr(line, '\n'));
         line = newline + 1) {
        size_t end = line_end(text, out->end);
        size_t start = end;
        size_t spaces = (size_t)(newline - line);

        while (spaces > 0 && start > out->end && line[spaces - 1] == outline[start - 1]) {
            spaces--;
            start--;
        }
        out->end = line_next(text, end);
        excerpt_add(&out->block.code, (struct bytes){line, spaces}, start, start);
        excerpt_copy(&out->block.code, text, start, end);
        excerpt_add(&out->block.code, bytes_of("\n"), end, out->end);
    }
}

static void add_block(struct markdown_reader *reader, const char *outline, cmark_node *node)
{
    struct bytes label = label_of(bytes_of(cmark_node_get_fence_info(node)));
    const char *code = cmark_node_get_literal(node);

    code += strspn(code, " \t\n");

    bool has_prompts = label.length == 0 ? strncmp(code, ">>>", strlen(">>>")) == 0
                                         : names_contain_any_case(prompt_labels, label);
    bool may_be_python = label.length == 0 || has_prompts || is_python(label);
    bool may_be_shell = label.length == 0 || names_contain_any_case(shell_labels, label);
    if (!*code || !(reader->wants_shell ? may_be_shell : may_be_python) || !is_fenced(reader, outline, node))
        return;

    struct fenced_block *fenced = ARENA_APPEND(&reader->memory, &reader->blocks);
    *fenced = (struct fenced_block){.block = {.dialect = has_prompts ? DIALECT_PROMPTS : DIALECT_MAGICS,
                                              .is_unlabelled = label.length == 0,
                                              .session = DOCUMENT_SESSION}};
    if (reader->wants_shell)
        fenced->block = (struct block){.is_shell = true, .is_unlabelled = label.length == 0};
    copy_code(reader, outline, node, fenced);
}

/* Returns false if there are too many. */
static bool find_blocks(struct markdown_reader *reader, const char *outline)
{
    struct bytes text = text_skip_mark((struct bytes){outline, reader->lines.text.length});
    cmark_node *root = cmark_parse_document(text.data, text.length, CMARK_OPT_DEFAULT);
    cmark_iter *walk = cmark_iter_new(root);
    size_t limit = reader->blocks.count + MAX_BLOCKS;

    while (reader->blocks.count <= limit && cmark_iter_next(walk) != CMARK_EVENT_DONE)
        if (cmark_node_get_type(cmark_iter_get_node(walk)) == CMARK_NODE_CODE_BLOCK)
            add_block(reader, outline, cmark_iter_get_node(walk));
    cmark_iter_free(walk);
    cmark_node_free(root);
    return reader->blocks.count <= limit;
}

static void make_plain(char *outline, char mark)
{
    for (char *at = outline; (at = strchr(at, mark));)
        *at = PLAIN;
}

/* Returns the offset of the first byte in the line that is no indent and no mark of a list or quote. */
static size_t flatten_line(char *outline, size_t at, size_t *column)
{
    for (; outline[at] && strchr(" \t>-+*.)0123456789", outline[at]); at++) {
        bool is_item = strchr("-+*.)", outline[at]) && isspace((unsigned char)outline[at + 1]);

        *column += outline[at] == '\t' ? TAB_WIDTH : 1;
        if (*column > MAX_INDENT && (is_item || outline[at] == '>'))
            outline[at] = PLAIN;
    }
    return at;
}

/* From the end of the line's marks. A rule such as ___ stays. */
static void flatten_emphasis(char *rest)
{
    size_t length = strcspn(rest, "\r\n");

    for (size_t i = strspn(rest, "_ \t") < length ? 0 : length; i < length; i++)
        if (rest[i] == '*' || rest[i] == '_')
            rest[i] = 'x';
}

/*
 * cmark can take quadratic time over links, emphasis and deep lists. So it reads an outline: a copy of the
 * text in which those are plain words, and every other byte is where it was. Returns NULL, or why the text
 * cannot be read, with *at the place.
 */
static const char *make_outline(struct bytes text, char *outline, size_t *at)
{
    size_t lines = 0;

    if ((*at = strlen(outline)) < text.length)
        return "this file holds a null byte; save it as UTF-8";
    make_plain(outline, '[');
    for (*at = text.length - text_skip_mark(text).length; *at < text.length; *at = line_next(text, *at)) {
        size_t column = 0;

        if (++lines > MAX_LINES)
            return "this file has too many lines; split it";
        *at = flatten_line(outline, *at, &column);

        struct bytes rest = {outline + *at, text.length - *at};
        if (!starts_with(rest, "```") && !starts_with(rest, "~~~"))
            flatten_emphasis(outline + *at);
        else if (column >= MAX_INDENT)
            return "this fence is nested too deeply";
    }
    return NULL;
}

static int compare_blocks(const void *first, const void *second)
{
    const struct fenced_block *a = first;
    const struct fenced_block *b = second;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

/* Hands over the blocks in their order, and once each. `readings` is how often each should have been found.
 */
static void hand_over(const struct document *document, struct markdown_reader *reader, size_t readings)
{
    struct fenced_block *blocks = reader->blocks.items;
    size_t count = reader->blocks.count;

    if (count > 0)
        qsort(blocks, count, sizeof(*blocks), compare_blocks);
    for (size_t i = 0, found; i < count; i += found) {
        found = i + 1 < count && compare_blocks(&blocks[i], &blocks[i + 1]) == 0 ? 2 : 1;
        blocks[i].block.is_doubtful = found < readings;

        struct block block = blocks[i].block;
        blocks[i].block.code = (struct excerpt){0};
        if (!document->on_block(document->context, &block))
            return;
    }
}

static void reader_release(struct markdown_reader *reader)
{
    FOR_EACH (fenced, reader->blocks)
        excerpt_release(&fenced->block.code);
    line_index_release(&reader->lines);
    arena_release(&reader->memory);
}

void markdown_read(const struct document *document)
{
    CLEANUP(reader_release)
    struct markdown_reader reader = {.lines.text = document->text, .wants_shell = document->wants_shell};
    AUTO_FREE char *outline = xmemdup(document->text);
    size_t fault;
    const char *cause = make_outline(document->text, outline, &fault);

    if (cause) {
        document->on_error(document->context, fault, cause);
        return;
    }

    /*
     * By CommonMark, a fence right under a tag such as <details> or <think> is HTML, yet programs that take
     * code out of such a text do take it. So the text is read again without its tags.
     */
    bool has_tags = strchr(outline, '<');
    bool fits = find_blocks(&reader, outline);
    make_plain(outline, '<');
    if (fits && (!has_tags || find_blocks(&reader, outline)))
        hand_over(document, &reader, has_tags ? 2 : 1);
    else
        document->on_error(document->context, 0, "this file has too many fenced blocks; split it");
}
