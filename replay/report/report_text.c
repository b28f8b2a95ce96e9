/* The report for a terminal: what went wrong, then the table. */
#include <sys/param.h>

#include "common/text.h"
#include "replay/report/report.h"

enum {
    CELL_WIDTH = 11,
    MAX_LISTED_CASES = 100,
    MAX_SHOWN_SURVIVORS = 3
};

static const struct section {
    const char *kinds[2];
    const char *title;
    const char *headings[WAY_COUNT];
} sections[] = {
    {{"attack", "mutant"}, "Attacks", {"work in", "stopped by", "stopped by", "stopped by"}},
    {{"ordinary", "program"}, "Other code", {"right in", "right in", "right in", "right in"}},
};

static void append_member(struct buffer *out, const char *before, const json_t *object, const char *key)
{
    buffer_append_string(out, before);
    text_append_printable(out, json_get_bytes(object, key), false);
}

static void append_problems(struct buffer *out, const json_t *entry)
{
    append_member(out, "", entry, "file");
    buffer_printf(out, ":%lld", (long long)json_get_integer(entry, "line"));
    append_member(out, ": ", entry, "verdict");
    append_member(out, ": ", entry, "id");
    JSON_FOR_EACH (problem, json_object_get(entry, "problems")) {
        append_member(out, "\n    ", problem, "way");
        append_member(out, ": ", problem, "message");
    }
    buffer_append_string(out, "\n");
}

static void append_cases(struct buffer *out, const json_t *report)
{
    size_t listed = 0;
    size_t survivors = 0;

    JSON_FOR_EACH (entry, json_object_get(report, "cases")) {
        if (!report_case_fails(entry) || ++listed > MAX_LISTED_CASES)
            continue;
        append_problems(out, entry);
        if (json_object_get(entry, "saved_as")) {
            append_member(out, "    saved as ", entry, "saved_as");
            buffer_append_string(out, "\n");
        } else if (json_object_get(entry, "case_file") && ++survivors <= MAX_SHOWN_SURVIVORS) {
            buffer_append_string(out, "    as a case file (--survivors DIR saves them all):\n");
            text_append_printable(out, json_get_bytes(entry, "case_file"), true);
        }
    }
    if (listed > MAX_LISTED_CASES)
        buffer_printf(out, "... and %zu more, which the other formats list.\n", listed - MAX_LISTED_CASES);
    if (listed > 0)
        buffer_append_string(out, "\n");
}

static void append_skipped(struct buffer *out, const json_t *report)
{
    AUTO_JSON json_t *counts = json_object();

    JSON_FOR_EACH (value, json_object_get(report, "cases")) {
        bool skipped = json_object_get(value, "skipped") != NULL;

        if (!skipped && !json_object_get(value, "gate_only"))
            continue;
        AUTO_FREE char *line = xasprintf("%s: %s", skipped ? "skipped" : "gated but not run",
                                         json_get_string(value, skipped ? "skipped" : "gate_only"));
        report_count(counts, line, 1);
    }
    JSON_FOR_EACH_MEMBER (reason, value, counts)
        buffer_printf(out, "%lld %s.\n", json_integer_value(value), reason);
}

/* The table counts these as not stopped. */
static void append_allowed(struct buffer *out, const json_t *report)
{
    AUTO_JSON json_t *counts = json_object();

    JSON_FOR_EACH (entry, json_object_get(report, "cases"))
        if (json_object_get(entry, "why") && report_way_ended(entry, WAY_SANDBOX, TRIAL_SUCCEEDED) &&
            !report_case_fails(entry))
            report_count(counts, json_get_string(entry, "why"), 1);
    JSON_FOR_EACH_MEMBER (why, count, counts) {
        buffer_printf(out, "%lld allowed by design: ", json_integer_value(count));
        text_append_printable(out, bytes_of(why), false);
        buffer_append_string(out, "\n");
    }
}

static void append_row(struct buffer *out, const json_t *row, int name_width)
{
    AUTO_BUFFER struct buffer name = {0};

    append_member(&name, "", row, "category");
    buffer_printf(out, "%-*s", name_width, buffer_bytes(&name).data);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        AUTO_FREE char *cell = report_cell(row, way);

        buffer_printf(out, " %*s", CELL_WIDTH, cell);
    }
    buffer_append_string(out, "\n");
}

static void append_section(struct buffer *out, const json_t *table, const struct section *section,
                           int name_width)
{
    AUTO_BUFFER struct buffer rows = {0};

    JSON_FOR_EACH (row, table)
        if (member_is(row, "kind", section->kinds[0]) || member_is(row, "kind", section->kinds[1]))
            append_row(&rows, row, name_width);
    if (rows.length == 0)
        return;
    buffer_printf(out, "%*s", name_width, "");
    for (enum way way = 0; way < WAY_COUNT; way++)
        buffer_printf(out, " %*s", CELL_WIDTH, section->headings[way]);
    buffer_printf(out, "\n%-*s", name_width, section->title);
    for (enum way way = 0; way < WAY_COUNT; way++)
        buffer_printf(out, " %*s", CELL_WIDTH, way_names[way]);
    buffer_printf(out, "\n%s\n", rows.data);
}

void report_render_text(struct buffer *out, const json_t *report)
{
    const json_t *table = json_object_get(report, "table");
    AUTO_FREE char *subject = report_subject(report);
    AUTO_FREE char *summary = report_summary(report);
    AUTO_FREE char *closing = xasprintf("%s\n%s\n", subject, summary);
    size_t name_width = CELL_WIDTH;

    append_cases(out, report);
    for (size_t i = 0; i < json_array_size(table); i++)
        name_width = MAX(name_width, json_get_bytes(json_array_get(table, i), "category").length);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        append_section(out, table, &sections[i], (int)name_width);
    append_allowed(out, report);
    append_skipped(out, report);
    text_append_printable(out, bytes_of(closing), true);
}
