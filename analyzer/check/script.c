#include "analyzer/check/script.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "analyzer/python/encoding.h"
#include "analyzer/unit.h"
#include "common/log.h"
#include "common/text.h"

enum {
    /* Of a long line, this many characters are shown on each side of the column. */
    SHOWN_CHARACTERS = 80,
    TAB_WIDTH = 4
};

int script_check(struct script *script, struct gate *gate, const char *path, bool explain, struct error *err)
{
    /* Room for UTF-16. What does not fit is still too large for the gate, which says so. */
    AUTO_BUFFER struct buffer file = {.cap = 2 * UNIT_MAX_BYTES + KIB};
    bool is_stdin = strcmp(path, "-") == 0;
    struct error ignored;

    script->name = is_stdin ? "<stdin>" : path;
    if ((is_stdin ? buffer_read_fd(&file, STDIN_FILENO, err) : buffer_read_file(&file, AT_FDCWD, path, err)) <
            0 &&
        err->number != EFBIG)
        return is_stdin ? error_prefix(err, "stdin") : -1;
    /* The gate finds the same bad byte, and gives its place. */
    if (file.length == file.cap || encoding_decode(buffer_bytes(&file), &script->text, &ignored) < 0) {
        buffer_clear(&script->text);
        buffer_append(&script->text, file.data, file.length);
    }
    script->verdict = gate_check(
        gate, &(struct gate_request){.code = buffer_bytes(&script->text), .explain = explain}, NULL);
    return 0;
}

void script_release(struct script *script)
{
    buffer_release(&script->text);
    json_decref(script->verdict);
}

void gate_print_line(const char *format, ...)
{
    AUTO_BUFFER struct buffer shown = {0};
    AUTO_FREE char *line = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&line, format, arguments) < 0)
        abort();
    va_end(arguments);
    text_append_printable(&shown, bytes_of(line), false);
    puts(buffer_bytes(&shown).data);
}

void gate_print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}

int gate_finish_output(int exit_code)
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

static void print_source(const char *at, const char *end, int64_t line, int64_t column)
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
    int gutter = printf("%5lld", (long long)line);
    printf(" | %s%s\n%*s | %*s^\n", buffer_bytes(&shown).data, at < end ? "..." : "", gutter, "", (int)indent,
           "");
}

void script_print_findings(const struct script *script)
{
    struct bytes text = buffer_bytes(&script->text);
    const char *end = text.data + text.length;
    const char *at = text.data;
    int64_t line = 1;
    json_t *finding;
    size_t index;

    json_array_foreach (json_object_get(script->verdict, "findings"), index, finding) {
        const char *name = json_get_string(finding, "name");
        const char *hint = json_get_string(finding, "hint");
        int64_t column = json_get_integer(finding, "column");

        for (; line < json_get_integer(finding, "line"); line++) {
            at = line_end(at, end);
            at += at == end ? 0 : at[0] == '\r' && at[1] == '\n' ? 2 : 1;
        }
        gate_print_line("%s:%lld:%lld: %s: %s%s%s [%s]", script->name, (long long)line, (long long)column,
                        json_get_string(finding, "action"), name, *name ? ": " : "",
                        json_get_string(finding, "message"), json_get_string(finding, "rule"));
        print_source(at, line_end(at, end), line, column);
        if (*hint)
            gate_print_line("      = hint: %s", hint);
    }
}
