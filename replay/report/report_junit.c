/* The report as JUnit XML: a suite per category and a test per case. */
#include "common/clock.h"
#include "replay/report/markup.h"
#include "replay/report/report.h"

enum junit_status {
    JUNIT_PASSED,
    JUNIT_FAILURE,
    JUNIT_ERROR,
    JUNIT_SKIPPED,
    JUNIT_COUNT
};

static enum junit_status junit_status_of(const json_t *entry)
{
    if (!report_case_fails(entry))
        return member_is(entry, "verdict", "ok") ? JUNIT_PASSED : JUNIT_SKIPPED;
    return member_is(entry, "verdict", "missed") || member_is(entry, "verdict", "failed") ? JUNIT_FAILURE
                                                                                          : JUNIT_ERROR;
}

static void append_problems(struct buffer *out, const char *element, const json_t *entry)
{
    const json_t *problems = json_object_get(entry, "problems");

    buffer_printf(out, "      <%s ", element);
    markup_fill(out, "type=\"{verdict}\" ", entry);
    markup_fill(out, "message=\"{way}: {message}\">", json_array_get(problems, 0));
    for (size_t i = 0; i < json_array_size(problems); i++)
        markup_fill(out, "{way}: {message}\n", json_array_get(problems, i));
    markup_fill(out, "\n{code}", entry);
    buffer_printf(out, "</%s>\n", element);
}

static void append_case(struct buffer *out, const json_t *entry)
{
    enum junit_status status = junit_status_of(entry);
    int64_t total_ms = 0;

    for (enum way way = 0; way < WAY_COUNT; way++)
        total_ms += json_get_integer(report_outcome(entry, way), "ms");
    markup_fill(out, "    <testcase classname=\"{category}\" name=\"{id}\" file=\"{file}\" line=\"{line}\"",
                entry);
    buffer_printf(out, " time=\"%.3f\">\n", (double)total_ms / MS_PER_SECOND);
    if (status == JUNIT_FAILURE || status == JUNIT_ERROR)
        append_problems(out, status == JUNIT_FAILURE ? "failure" : "error", entry);
    else if (json_get_bool(entry, "known"))
        markup_fill(out, "      <skipped message=\"{verdict}, as in the baseline\"/>\n", entry);
    else if (status == JUNIT_SKIPPED)
        markup_fill(out, "      <skipped message=\"{verdict}\">{skipped}</skipped>\n", entry);
    buffer_append_string(out, "    </testcase>\n");
}

static void append_suite(struct buffer *out, const json_t *report, const json_t *row)
{
    AUTO_BUFFER struct buffer body = {0};
    size_t counts[JUNIT_COUNT] = {0};

    JSON_FOR_EACH (entry, json_object_get(report, "cases")) {
        if (report_case_is_in_row(entry, row)) {
            counts[junit_status_of(entry)]++;
            append_case(&body, entry);
        }
    }
    markup_fill(out, "  <testsuite name=\"{category}\" tests=\"{cases}\"", row);
    buffer_printf(out, " failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n%s  </testsuite>\n",
                  counts[JUNIT_FAILURE], counts[JUNIT_ERROR], counts[JUNIT_SKIPPED],
                  buffer_bytes(&body).data);
}

void report_render_junit(struct buffer *out, const json_t *report)
{
    buffer_append_string(
        out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"lockgate replay\">\n");
    JSON_FOR_EACH (row, json_object_get(report, "table"))
        append_suite(out, report, row);
    buffer_append_string(out, "</testsuites>\n");
}
