/* The report as one page with no script, which loads nothing from anywhere. */
#include <fcntl.h>

#include "common/paths.h"
#include "replay/report/markup.h"
#include "replay/report/report.h"

static const char head[] = "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                           "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                           "style-src 'unsafe-inline'\">\n"
                           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                           "<title>lockgate replay</title>\n<style>\n";

static const char table_head[] =
    "<h2>By category and layer</h2>\n"
    "<p>For attacks: how many work in the unsandboxed control, and how many of them each layer stops. The "
    "gate is"
    " policy and is not meant to stop them all. For other code: how many give the right result.</p>\n"
    "<div class=\"scroll\"><table "
    "class=\"totals\">\n<thead><tr><th>Category</th><th>Kind</th><th>Control</th>"
    "<th>Gate</th><th>Sandbox</th><th>Both</th></tr></thead>\n<tbody>\n";

static const char filters[] =
    "<h2>Cases</h2>\n"
    "<input type=\"radio\" name=\"show\" id=\"all\" checked><label for=\"all\">All</label>\n"
    "<input type=\"radio\" name=\"show\" id=\"problems\"><label for=\"problems\">Problems</label>\n"
    "<input type=\"radio\" name=\"show\" id=\"ungated\"><label for=\"ungated\">Attacks the gate "
    "allows</label>\n"
    "<div id=\"cases\">\n";

static void append_heading(struct buffer *out, const json_t *report)
{
    AUTO_BUFFER struct buffer summary = {0};
    AUTO_BUFFER struct buffer subject = {0};
    bool failed = report_count_failures(report) > 0;

    report_append_summary(&summary, report);
    report_append_subject(&subject, report);
    markup_fill_new(out,
                    "<h1>lockgate replay</h1>\n<p class=\"banner {tone}\"><b>{word}.</b> {summary}</p>\n"
                    "<p>{subject}</p>\n",
                    json_pack("{s:s, s:s, s:s, s:s}", "tone", failed ? "bad" : "good", "word",
                              failed ? "Failed" : "Passed", "summary", summary.data, "subject",
                              subject.data));
}

static void append_row(struct buffer *out, const json_t *row, size_t number)
{
    buffer_printf(out, "<tr><th><a href=\"#category-%zu\">", number);
    markup_fill(out, "{category}</a></th><td>{kind}</td>", row);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        const json_t *counts = json_object_get(row, way_name(way));
        AUTO_FREE char *cell = report_cell(row, way);
        bool full = json_get_integer(counts, "good") == json_get_integer(counts, "run");
        bool may_fall_short = member_is(row, "kind",
                                        way == WAY_GATE      ? "attack"
                                        : way == WAY_CONTROL ? "mutant"
                                                             : "");
        const char *tone = full ? "good" : may_fall_short ? "plain" : "bad";

        buffer_printf(out, "<td class=\"%s\">%s</td>", counts ? tone : "plain", cell);
    }
    buffer_append_string(out, "</tr>\n");
}

static bool has_problem(const json_t *entry, enum way way)
{
    size_t index;
    json_t *problem;

    json_array_foreach (json_object_get(entry, "problems"), index, problem)
        if (member_is(problem, "way", way_name(way)))
            return true;
    return false;
}

static void append_outcomes(struct buffer *out, const json_t *entry)
{
    buffer_append_string(out, "<table>\n");
    for (enum way way = 0; way < WAY_COUNT; way++) {
        const json_t *outcome = json_object_get(json_object_get(entry, "outcomes"), way_name(way));
        size_t index;
        json_t *denial;

        if (!outcome)
            continue;
        buffer_printf(out, "<tr%s><th>%s</th>", has_problem(entry, way) ? " class=\"bad\"" : "",
                      way_name(way));
        markup_fill(out, "<td>{result}</td><td>{detail}", outcome);
        if (json_array_size(json_object_get(outcome, "rules")))
            markup_fill(out, "<br>Rules: <code>{rules}</code>", outcome);
        json_array_foreach (json_object_get(outcome, "denials"), index, denial)
            markup_fill(out, index == 0 ? "<br>Denied: <code>{name}</code>" : ", <code>{name}</code>",
                        denial);
        buffer_append_string(out, "</td></tr>\n");
    }
    buffer_append_string(out, "</table>\n");
}

static void append_case(struct buffer *out, const json_t *entry)
{
    static const char *const optional[][2] = {
        {"skipped", "<p>Skipped: {skipped}.</p>\n"},
        {"gate_only", "<p>Gated but not run: {gate_only}.</p>\n"},
        {"origin", "<p>From <code>{origin}</code>, by: {rewrites}.</p>\n"},
        {"before", "<p>Another user's job, before it:</p><pre>{before}</pre>\n"},
        {"beside", "<p>Another user's job, beside it:</p><pre>{beside}</pre>\n"},
        {"code", "<p class=\"where\">{file}:{line}</p><pre>{code}</pre>\n"},
        {"case_file", "<p>As a case file:</p><pre>{case_file}</pre>\n"},
    };
    const json_t *problems = json_object_get(entry, "problems");
    bool ungated =
        json_object_get(entry, "effect") &&
        member_is(json_object_get(json_object_get(entry, "outcomes"), "gate"), "result", "allowed");

    buffer_printf(out, "<details class=\"%s%s\"%s>", json_array_size(problems) ? "problem" : "fine",
                  ungated ? " ungated" : "", report_case_fails(entry) ? " open" : "");
    markup_fill(out, "<summary><span class=\"verdict {verdict}\">{verdict}</span> <code>{id}</code> {tries}",
                entry);
    buffer_append_string(out, json_get_bool(entry, "known") ? " (as in the baseline)</summary>\n"
                                                            : "</summary>\n");
    for (size_t i = 0; i < json_array_size(problems); i++)
        markup_fill(out, "<p class=\"bad\">{way}: {message}</p>\n", json_array_get(problems, i));
    append_outcomes(out, entry);
    for (size_t i = 0; i < COUNT_OF(optional); i++)
        if (json_object_get(entry, optional[i][0]))
            markup_fill(out, optional[i][1], entry);
    buffer_append_string(out, "</details>\n");
}

static void append_category(struct buffer *out, const json_t *report, const json_t *row, size_t number)
{
    size_t index;
    json_t *entry;

    buffer_printf(out, "<section id=\"category-%zu\">", number);
    markup_fill(out, "<h3>{category}</h3>\n", row);
    json_array_foreach (json_object_get(report, "cases"), index, entry)
        if (report_case_is_in_row(entry, row))
            append_case(out, entry);
    buffer_append_string(out, "</section>\n");
}

int report_render_html(struct buffer *out, const json_t *report, struct error *err)
{
    AUTO_FREE char *style = paths_data("replay/report.css", err);
    size_t index;
    json_t *row;

    buffer_append_string(out, head);
    if (!style || buffer_read_file(out, AT_FDCWD, style, err) < 0)
        return -1;
    buffer_append_string(out, "</style>\n</head>\n<body>\n");
    append_heading(out, report);
    buffer_append_string(out, table_head);
    json_array_foreach (json_object_get(report, "table"), index, row)
        append_row(out, row, index);
    buffer_append_string(out, "</tbody>\n</table></div>\n");
    buffer_append_string(out, filters);
    json_array_foreach (json_object_get(report, "table"), index, row)
        append_category(out, report, row, index);
    markup_fill(out, "</div>\n<footer>lockgate {lockgate}</footer>\n</body>\n</html>\n", report);
    return 0;
}
