#include "analyzer/python/syntax/source.h"

#include <strings.h>

#include "analyzer/python/encoding.h"
#include "analyzer/python/syntax/lexer.h"
#include "common/text.h"

enum {
    MIN_FENCE = 3,
    MAX_QUOTED = 40
};

static const char *const python_labels[] = {"",        "python",   "python3",   "py",       "py3",
                                            "ipython", "ipython3", "tool_code", "{python}", NULL};

/* A line of the text, as offsets. */
struct line {
    size_t start;
    size_t content; /* after the indent */
    size_t end;     /* at the \n, or at the end of the text */
};

static struct line line_from(struct bytes text, size_t start)
{
    const char *newline = memchr(text.data + start, '\n', text.length - start);

    return (struct line){start, start + strspn(text.data + start, " \t"),
                         newline ? (size_t)(newline - text.data) : text.length};
}

static struct line line_around(struct bytes text, size_t offset)
{
    const char *newline = memrchr(text.data, '\n', offset);

    return line_from(text, newline ? (size_t)(newline - text.data) + 1 : 0);
}

/* CPython ends a line at \r too, even inside a comment or a string. */
static void append_lines(struct buffer *out, struct bytes text)
{
    for (const char *found; text.length > 0 && (found = memchr(text.data, '\r', text.length));) {
        size_t length = (size_t)(found - text.data);
        size_t used = length + (length + 1 < text.length && found[1] == '\n' ? 2 : 1);

        buffer_append(out, text.data, length);
        buffer_append(out, "\n", 1);
        text = (struct bytes){text.data + used, text.length - used};
    }
    buffer_append(out, text.data, text.length);
}

static int check_text(struct unit *unit)
{
    struct bytes text = buffer_bytes(&unit->source.text);
    struct bytes cookie = encoding_unsupported_cookie(text);
    size_t valid = text_valid_length(text);

    if (cookie.length > 0)
        return unit_syntax_error(
            unit, (size_t)(cookie.data - text.data),
            "the encoding \"%.*s\" is not supported; remove the coding comment and use UTF-8",
            (int)(cookie.length < MAX_QUOTED ? cookie.length : MAX_QUOTED), cookie.data);
    if (valid < text.length)
        return unit_syntax_error(unit, valid, "byte 0x%02x is not valid UTF-8; send the code as UTF-8",
                                 (unsigned char)text.data[valid]);
    if (strlen(text.data) < text.length)
        return unit_syntax_error(
            unit, strlen(text.data),
            "source code cannot contain null bytes (write \\0 in a string; save a UTF-16 "
            "file as UTF-8)");
    return 0;
}

static bool is_python_label(struct bytes label)
{
    for (const char *const *known = python_labels; *known; known++)
        if (strlen(*known) == label.length && strncasecmp(*known, label.data, label.length) == 0)
            return true;
    return false;
}

static void erase(struct buffer *text, size_t start, size_t end)
{
    memmove(text->data + start, text->data + end, text->length - end + 1);
    text->length -= end - start;
}

/* As in Markdown, a fence that is never closed runs to the end. */
static int remove_fence(struct unit *unit)
{
    struct bytes text = buffer_bytes(&unit->source.text);
    struct line first = line_around(text, strspn(text.data, " \t\n"));
    const char *mark = text.data[first.content] == '~' ? "~" : "`";
    size_t width = strspn(text.data + first.content, mark);
    const char *label = text.data + first.content + width;

    label += strspn(label, " \t");
    size_t label_length = strcspn(label, " \t\n");
    /* ~~~x is Python: three inversions. */
    if (width < MIN_FENCE || (*mark == '~' && !is_python_label((struct bytes){label, label_length})) ||
        memchr(label, '`', (size_t)(text.data + first.end - label)))
        return 0;
    if (!is_python_label((struct bytes){label, label_length}))
        return unit_syntax_error(
            unit, first.content,
            "this block is marked as \"%.*s\", but only Python runs here; send Python code",
            (int)(label_length < MAX_QUOTED ? label_length : MAX_QUOTED), label);

    size_t end = text.length;
    while (strchr(" \t\n", text.data[end - 1]))
        end--;
    struct line last = line_around(text, end - 1);
    size_t closing_width = strspn(text.data + last.content, mark);
    if (last.start > first.start && closing_width >= width && last.content + closing_width == end)
        erase(&unit->source.text, last.start, text.length);
    erase(&unit->source.text, first.start, first.end);
    return 0;
}

static struct bytes find_margin(struct bytes text)
{
    for (size_t start = 0; start < text.length;) {
        struct line line = line_from(text, start);

        if (line.content < line.end && text.data[line.content] != '#')
            return (struct bytes){text.data + start, line.content - start};
        start = line.end + 1;
    }
    return bytes_of("");
}

static bool has_margin(struct bytes text, struct line line, struct bytes margin)
{
    return line.content - line.start >= margin.length &&
           memcmp(text.data + line.start, margin.data, margin.length) == 0;
}

/* Whether the token's later lines were indented along with the code, rather than written flush left. */
static bool is_indented(struct bytes text, const struct token *token, struct bytes margin)
{
    for (size_t at = token->start; at < token->end; at++) {
        if (text.data[at] != '\n')
            continue;
        size_t indent = strspn(text.data + at + 1, " \t");
        if (text.data[at + 1 + indent] != '\n' &&
            !has_margin(text, (struct line){at + 1, at + 1 + indent, 0}, margin))
            return false;
    }
    return true;
}

/*
 * Removes the first statement's indent from each line. A string that has a line without that indent was not
 * indented with the code, so it keeps its content. The lexer is only asked where the strings are: what counts
 * is its later pass over the result.
 */
static void remove_margin(struct unit *unit)
{
    struct source *source = &unit->source;
    struct bytes text = buffer_bytes(&source->text);
    struct bytes margin = find_margin(text);
    struct buffer result = {0};
    size_t keep_until = 0;

    if (margin.length == 0)
        return;
    struct budget budget = *unit->budget;
    struct unit probe = {
        .strings = {.arena = unit->arena, .key = unit->strings.key}, .budget = &budget, .source = *source};
    lexer_run(&probe, INDENTS_IGNORED);
    AUTO_FREE struct token *tokens = probe.tokens;
    const struct token *token = tokens;

    for (size_t start = 0; start < text.length;) {
        struct line line = line_from(text, start);

        for (; token->kind != TOKEN_END && token->start < start; token++)
            if (token->kind == TOKEN_STRING_TEXT && !is_indented(text, token, margin))
                keep_until = token->end + 1;
        char kept = (char)(start < keep_until || !has_margin(text, line, margin));
        size_t from = kept ? start : start + margin.length;
        buffer_append(&source->outdent, &kept, 1);
        buffer_append(&result, text.data + from, line.end - from + (line.end < text.length));
        start = line.end + 1;
    }
    source->margin = margin.length;
    buffer_release(&source->text);
    source->text = result;
}

static int check_size(struct unit *unit, struct bytes text)
{
    return text.length > UNIT_MAX_BYTES
               ? unit_past_limit(unit, 0, "the code is larger than %zu MiB", UNIT_MAX_BYTES / MIB)
               : 0;
}

int source_read_block(struct unit *unit, struct bytes block)
{
    append_lines(&unit->source.text, encoding_skip_mark(block));
    if (check_size(unit, block) < 0 || check_text(unit) < 0 || remove_fence(unit) < 0)
        return -1;
    remove_margin(unit);
    /* Without the fence, another line may now count as a coding comment. */
    return unit->source.text.length < block.length ? check_text(unit) : 0;
}

int source_read_file(struct unit *unit, struct bytes file)
{
    AUTO_BUFFER struct buffer decoded = {0};
    struct error err;

    if (check_size(unit, file) < 0)
        return -1;
    if (encoding_is_utf16(file))
        return unit_syntax_error(unit, 0, "Python cannot import a UTF-16 file; save it as UTF-8");
    int result = encoding_decode(file, &decoded, &err);
    append_lines(&unit->source.text, buffer_bytes(&decoded));
    if (check_text(unit) < 0)
        return -1;
    return result < 0 ? unit_syntax_error(unit, unit->source.text.length, "%s", err.message) : 0;
}

struct bytes source_line_at(const struct source *source, size_t offset)
{
    struct bytes text = buffer_bytes(&source->text);
    struct line line = line_around(text, offset < text.length ? offset : text.length);

    return (struct bytes){text.data + line.content, line.end - line.content};
}
