#include "analyzer/check/finding_text.h"

#include <utf8proc.h>

#include "analyzer/check/output.h"
#include "analyzer/findings.h"
#include "common/text.h"

enum {
    /* Of a long line, this many characters are shown on each side of the column. */
    SHOWN_CHARACTERS = 80,
    TAB_WIDTH = 4
};

/* Appends one character as a terminal should show it. Returns its width, and moves *at past it. */
static size_t show_character(struct buffer *out, const char **at, const char *end)
{
    size_t before = out->length;
    int32_t character;
    utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)*at, end - *at, &character);

    if (**at == '\t')
        buffer_printf(out, "%*s", TAB_WIDTH, "");
    else
        text_append_printable(out, (struct bytes){*at, size > 0 ? (size_t)size : 1}, false);
    *at += size > 0 ? size : 1;
    if (size <= 0)
        return 1;
    return out->length - before == (size_t)size ? (size_t)utf8proc_charwidth(character)
                                                : out->length - before;
}

static bool is_line_over(const char *at, const char *end)
{
    return at == end || *at == '\n' || *at == '\r';
}

static void append_source(struct buffer *out, struct line_index *code, struct position position, size_t label)
{
    size_t first = position.column > SHOWN_CHARACTERS ? position.column - SHOWN_CHARACTERS : 1;
    const char *at = code->text.data + line_index_offset(code, (struct position){position.line, first});
    const char *end = code->text.data + code->text.length;
    AUTO_BUFFER struct buffer shown = {0};

    buffer_append_string(&shown, first > 1 ? "..." : "");

    size_t indent = shown.length;
    for (size_t column = first; !is_line_over(at, end) && column < position.column + SHOWN_CHARACTERS;
         column++) {
        size_t width = show_character(&shown, &at, end);

        indent += column < position.column ? width : 0;
    }
    AUTO_FREE char *gutter = xasprintf("%5zu", label);
    buffer_printf(out, "%s | %s%s\n%*s | %*s^\n", gutter, buffer_bytes(&shown).data,
                  is_line_over(at, end) ? "" : "...", (int)strlen(gutter), "", (int)indent, "");
}

const char *finding_text_step_role(const struct trace *trace, size_t index)
{
    if (index == 0)
        return "source";
    return index + 1 == trace->count ? "sink" : "through";
}

static void append_step(struct buffer *out, const char *file, const struct placed_finding *placed,
                        size_t index)
{
    const struct place *place = &placed->steps[index];
    AUTO_BUFFER struct buffer where = {0};

    if (place->in_file.line)
        buffer_printf(&where, "%s:%zu:%zu", file, place->in_file.line, place->in_file.column);
    else
        buffer_append_string(&where, "an earlier block");
    if (place->cell)
        buffer_printf(&where, " (cell %zu, line %zu)", place->cell, place->in_block.line);
    output_line(out, "      = %s: %s: %s", finding_text_step_role(&placed->finding.trace, index), where.data,
                placed->finding.trace.items[index].code);
}

void finding_text_append(struct buffer *out, const char *file, const struct placed_finding *placed)
{
    const struct finding *finding = &placed->finding;
    const struct place *start = &placed->start;
    AUTO_FREE char *message = finding_message(finding);

    output_line(out, "%s:%zu:%zu: %s: %s [%s]", file, start->in_file.line, start->in_file.column,
                action_names[finding->action], message, finding->rule);
    /* A cell's lines are known by their own numbers, and all others by the file's. */
    append_source(out, placed->code, start->in_block,
                  start->cell ? start->in_block.line : start->in_file.line);
    if (start->cell)
        output_line(out, "      = in cell %zu, line %zu", start->cell, start->in_block.line);
    for (size_t i = 0; i < finding->trace.count; i++)
        append_step(out, file, placed, i);
    if (finding->reason && *finding->reason)
        output_line(out, "      = waiver: %s", finding->reason);
    if (*finding->hint)
        output_line(out, "      = hint: %s", finding->hint);
}
