#include "analyzer/check/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "analyzer/findings.h"
#include "common/log.h"
#include "common/text.h"

enum {
    /* Of a long line, this many characters are shown on each side of the column. */
    SHOWN_CHARACTERS = 80,
    TAB_WIDTH = 4
};

void output_line(struct buffer *out, const char *format, ...)
{
    AUTO_FREE char *line = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        abort();
    va_end(arguments);
    text_append_printable(out, bytes_of(line), false);
    buffer_append_string(out, "\n");
}

void output_json(struct buffer *out, const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_ENSURE_ASCII);

    if (!text)
        abort();
    buffer_append_string(out, text);
    buffer_append_string(out, "\n");
}

int output_finish(int exit_code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    return command_fail(GATE_EXIT_ERROR, "cannot write to standard output: %m");
}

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

static const char *line_end(const char *at, const char *end)
{
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    return at;
}

static void append_source(struct buffer *out, const char *at, const char *end, int64_t line, int64_t column)
{
    AUTO_BUFFER struct buffer shown = {0};
    size_t indent = 0;

    for (int64_t index = 1; at < end && index < column + SHOWN_CHARACTERS; index++) {
        size_t width = show_character(&shown, &at, end);

        indent += index < column ? width : 0;
        if (index + SHOWN_CHARACTERS < column) {
            buffer_clear(&shown);
            buffer_append_string(&shown, "...");
            indent = shown.length;
        }
    }
    AUTO_FREE char *gutter = xasprintf("%5lld", (long long)line);
    buffer_printf(out, "%s | %s%s\n%*s | %*s^\n", gutter, buffer_bytes(&shown).data, at < end ? "..." : "",
                  (int)strlen(gutter), "", (int)indent, "");
}

void output_findings(struct buffer *out, const char *file, struct bytes text, struct findings findings)
{
    const char *end = text.data + text.length;
    const char *at = text.data;
    int64_t line = 1;

    FOR_EACH (finding, findings) {
        AUTO_FREE char *message = finding_message(finding);

        for (; line < finding->line; line++) {
            at = line_end(at, end);
            at += at == end ? 0 : at[0] == '\r' && at[1] == '\n' ? 2 : 1;
        }
        output_line(out, "%s:%lld:%lld: %s: %s [%s]", file, (long long)line, (long long)finding->column,
                    action_names[finding->action], message, finding->rule);
        append_source(out, at, line_end(at, end), line, finding->column);
        if (*finding->hint)
            output_line(out, "      = hint: %s", finding->hint);
    }
}

static size_t count_for_rule(const json_t *list, const char *id)
{
    size_t count = 0;

    JSON_FOR_EACH (entry, list)
        count += strcmp(json_get_string(entry, "rule"), id) == 0;
    return count;
}

void output_test_results(struct buffer *out, const json_t *set, const json_t *failures)
{
    const json_t *tests = json_object_get(set, "tests");

    JSON_FOR_EACH (entry, json_object_get(set, "rules")) {
        const char *id = json_get_string(entry, "id");
        size_t count = count_for_rule(tests, id);
        size_t failed = count_for_rule(failures, id);

        buffer_printf(out, "%-8s  %-24s %-6s  %zu of %zu\n",
                      failed  ? "FAILED"
                      : count ? "ok"
                              : "untested",
                      id, json_get_string(entry, "action"), count - failed, count);
    }
    JSON_FOR_EACH (entry, failures)
        output_line(out, "%s", json_get_string(entry, "message"));
    buffer_printf(out, "%zu of %zu tests passed; digest %s\n",
                  json_array_size(tests) - json_array_size(failures), json_array_size(tests),
                  json_get_string(set, "digest"));
}
