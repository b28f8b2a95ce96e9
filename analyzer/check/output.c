#include "analyzer/check/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/text.h"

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
    JSON_FOR_EACH (warning, json_object_get(set, "warnings"))
        output_line(out, "warning: %s", json_string_value(warning));
    buffer_printf(out, "%zu of %zu tests passed; digest %s\n",
                  json_array_size(tests) - json_array_size(failures), json_array_size(tests),
                  json_get_string(set, "digest"));
}
