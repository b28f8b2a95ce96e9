#include "protocol/runnable.h"

#include <string.h>

#include "common/text.h"
#include "protocol/field.h"
#include "protocol/python_strings.h"

enum {
    MIN_FENCE = 3
};

static const char *const python_labels[] = {"",        "python",   "python3",   "py",       "py3",
                                            "ipython", "ipython3", "tool_code", "{python}", NULL};

/* A line of a buffer's text, as offsets. */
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

struct bytes runnable_skip_mark(struct bytes text)
{
    struct bytes mark = bytes_of("\xef\xbb\xbf");

    if (text.length < mark.length || memcmp(text.data, mark.data, mark.length) != 0)
        return text;
    return (struct bytes){text.data + mark.length, text.length - mark.length};
}

/* CPython ends a line at \r too, even inside a comment or a string. */
void runnable_append_lines(struct buffer *out, struct bytes text)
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

/* The fence */

struct fence {
    struct line line;
    const char *mark;
    size_t width; /* 0 when the text does not open with a fence */
    struct bytes label;
};

static bool is_python_label(struct bytes label)
{
    return names_contain_any_case(python_labels, label);
}

static struct fence find_fence(struct bytes text)
{
    struct line first = line_around(text, strspn(text.data, " \t\n"));
    const char *mark = text.data[first.content] == '~' ? "~" : "`";
    size_t width = strspn(text.data + first.content, mark);
    const char *rest = text.data + first.content + width;

    rest += strspn(rest, " \t");
    struct bytes label = {rest, strcspn(rest, " \t\n")};
    /* ~~~x is Python: three inversions. */
    if (width < MIN_FENCE || (*mark == '~' && !is_python_label(label)) ||
        memchr(rest, '`', (size_t)(text.data + first.end - rest)))
        width = 0;
    return (struct fence){first, mark, width, label};
}

static void erase(struct buffer *text, size_t start, size_t end)
{
    memmove(text->data + start, text->data + end, text->length - end + 1);
    text->length -= end - start;
}

/* As in Markdown, a fence that is never closed runs to the end. */
static void remove_fence(struct buffer *buffer, const struct fence *fence)
{
    struct bytes text = buffer_bytes(buffer);
    size_t end = text.length;

    while (strchr(" \t\n", text.data[end - 1]))
        end--;
    struct line last = line_around(text, end - 1);
    size_t closing_width = strspn(text.data + last.content, fence->mark);
    if (last.start > fence->line.start && closing_width >= fence->width &&
        last.content + closing_width == end)
        erase(buffer, last.start, text.length);
    erase(buffer, fence->line.start, fence->line.end);
}

/* The margin */

struct dedent {
    struct bytes text;
    struct bytes margin;
    size_t next_line; /* the start of the first line that is not copied yet */
    struct buffer result;
    struct buffer *outdent;
};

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

static bool has_margin(const struct dedent *dedent, struct line line)
{
    return line.content - line.start >= dedent->margin.length &&
           memcmp(dedent->text.data + line.start, dedent->margin.data, dedent->margin.length) == 0;
}

/* Copies the lines that start at or before `last_start`. */
static void copy_lines(struct dedent *dedent, size_t last_start, bool unchanged)
{
    struct bytes text = dedent->text;

    while (dedent->next_line <= last_start && dedent->next_line < text.length) {
        struct line line = line_from(text, dedent->next_line);
        char kept = (char)(unchanged || !has_margin(dedent, line));
        size_t from = kept ? line.start : line.start + dedent->margin.length;

        buffer_append(dedent->outdent, &kept, 1);
        buffer_append(&dedent->result, text.data + from, line.end - from + (line.end < text.length));
        dedent->next_line = line.end + 1;
    }
}

/* Whether the string's later lines were indented along with the code, rather than written flush left. */
static bool is_indented(const struct dedent *dedent, size_t start, size_t end)
{
    const char *text = dedent->text.data;

    for (size_t at = start; at < end; at++) {
        if (text[at] != '\n')
            continue;
        size_t content = at + 1 + strspn(text + at + 1, " \t");
        if (text[content] != '\n' && !has_margin(dedent, (struct line){at + 1, content, 0}))
            return false;
    }
    return true;
}

static void on_string(void *context, size_t start, size_t end)
{
    struct dedent *dedent = context;

    if (is_indented(dedent, start, end))
        return;
    copy_lines(dedent, start, false);
    copy_lines(dedent, end, true);
}

static void remove_margin(struct runnable *runnable)
{
    struct bytes text = buffer_bytes(&runnable->text);
    struct dedent dedent = {text, find_margin(text), .outdent = &runnable->outdent};

    if (dedent.margin.length == 0)
        return;
    python_strings_visit(text.data, on_string, &dedent);
    copy_lines(&dedent, text.length, false);
    runnable->margin = dedent.margin.length;
    buffer_release(&runnable->text);
    runnable->text = dedent.result;
}

/* The whole */

struct runnable runnable_from_block(struct bytes block)
{
    struct runnable runnable = {0};

    runnable_append_lines(&runnable.text, runnable_skip_mark(block));

    struct bytes text = buffer_bytes(&runnable.text);
    struct fence fence = find_fence(text);
    if (fence.width == 0 && find_margin(text).length == 0)
        return runnable;
    /* A bad byte must stay where the gate can find it, even on a fence's line. */
    if (strlen(text.data) < text.length || text_valid_length(text) < text.length)
        return runnable;
    if (fence.width > 0 && !is_python_label(fence.label)) {
        runnable.foreign_fence.start = fence.line.content;
        runnable.foreign_fence.label_start = (size_t)(fence.label.data - text.data);
        runnable.foreign_fence.label_length = fence.label.length;
        return runnable;
    }
    if (fence.width > 0)
        remove_fence(&runnable.text, &fence);
    remove_margin(&runnable);
    return runnable;
}

void runnable_release(struct runnable *runnable)
{
    buffer_release(&runnable->text);
    buffer_release(&runnable->outdent);
}

bool runnable_matches(struct bytes block, struct bytes text)
{
    AUTO_RUNNABLE struct runnable runnable = runnable_from_block(block);

    return bytes_equal(buffer_bytes(&runnable.text), text);
}
