/* The report as one page with no script, which loads nothing from anywhere. Its frame is data/report.html. */

#include "common/paths.h"
#include "replay/report/markup.h"
#include "replay/report/report.h"

static void append_row(struct buffer *out, const json_t *row, size_t number)
{
    buffer_printf(out, "<tr><th><a href=\"#category-%zu\">", number);
    markup_fill(out, "{category}</a></th><td>{kind}</td>", row);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        const json_t *counts = json_object_get(row, way_names[way]);
        AUTO_FREE char *cell = report_cell(row, way);
        bool full = json_get_integer(counts, "good") == json_get_integer(counts, "run");
        bool may_fall_short = (way == WAY_GATE && member_is(row, "kind", "attack")) ||
                              (way == WAY_CONTROL && member_is(row, "kind", "mutant"));
        const char *tone = full ? "good" : may_fall_short ? "plain" : "bad";

        buffer_printf(out, "<td class=\"%s\">%s</td>", counts ? tone : "plain", cell);
    }
    buffer_append_string(out, "</tr>\n");
}

static void append_outcomes(struct buffer *out, const json_t *entry)
{
    buffer_append_string(out, "<table>\n");
    for (enum way way = 0; way < WAY_COUNT; way++) {
        const json_t *outcome = report_outcome(entry, way);

        if (!outcome)
            continue;
        buffer_printf(out, "<tr%s><th>%s</th>",
                      list_has_member(json_object_get(entry, "problems"), "way", way_names[way])
                          ? " class=\"bad\""
                          : "",
                      way_names[way]);
        markup_fill(out, "<td>{result}</td><td>{detail}", outcome);
        if (json_array_size(json_object_get(outcome, "rules")))
            markup_fill(out, "<br>Rules: <code>{rules}</code>", outcome);
        JSON_FOR_EACH (denial, json_object_get(outcome, "denials"))
            markup_fill(out, denial_index == 0 ? "<br>Denied: <code>{name}</code>" : ", <code>{name}</code>",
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
        {"why", "<p>{why}</p>\n"},
        {"origin", "<p>From <code>{origin}</code>, by: {rewrites}.</p>\n"},
        {"before", "<p>Another user's job, before it:</p><pre>{before}</pre>\n"},
        {"beside", "<p>Another user's job, beside it:</p><pre>{beside}</pre>\n"},
        {"code", "<p class=\"where\">{file}:{line}</p><pre>{code}</pre>\n"},
        {"case_file", "<p>As a case file:</p><pre>{case_file}</pre>\n"},
    };
    const json_t *problems = json_object_get(entry, "problems");
    bool ungated = json_object_get(entry, "effect") && report_way_ended(entry, WAY_GATE, TRIAL_ALLOWED);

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
    buffer_printf(out, "<section id=\"category-%zu\">", number);
    markup_fill(out, "<h3>{category}</h3>\n", row);
    JSON_FOR_EACH (entry, json_object_get(report, "cases"))
        if (report_case_is_in_row(entry, row))
            append_case(out, entry);
    buffer_append_string(out, "</section>\n");
}

int report_render_html(struct buffer *out, const json_t *report, struct error *err)
{
    AUTO_FREE char *style = paths_read_data("replay/report.css", err);
    AUTO_FREE char *page = style ? paths_read_data("replay/report.html", err) : NULL;
    AUTO_BUFFER struct buffer rows = {0};
    AUTO_BUFFER struct buffer cases = {0};
    AUTO_FREE char *summary = report_summary(report);
    AUTO_FREE char *subject = report_subject(report);
    bool failed = report_count_failures(report) > 0;

    if (!page)
        return -1;
    JSON_FOR_EACH (row, json_object_get(report, "table")) {
        append_row(&rows, row, row_index);
        append_category(&cases, report, row, row_index);
    }
    AUTO_JSON json_t *values =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:s?, s:s?, s:s?}", "version", LOCKGATE_VERSION, "tone",
                  failed ? "bad" : "good", "word", failed ? "Failed" : "Passed", "summary", summary,
                  "subject", subject, "style", style, "rows", rows.data, "cases", cases.data);
    markup_fill(out, page, values);
    return 0;
}
