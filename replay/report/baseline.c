#include "replay/report/baseline.h"

#include "replay/corpus/programs.h"
#include "replay/report/case_verdict.h"
#include "replay/report/report.h"

json_t *baseline_load(const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer content = {0};
    struct bytes text;

    if (json_file_read(&content, path, &text, err) < 0)
        return NULL;
    AUTO_JSON json_t *report = json_parse(text, err);
    if (json_get_integer(report, "version") != REPORT_VERSION ||
        !json_is_array(json_object_get(report, "cases"))) {
        error_format(err, 0, "%s is not a report of `lockgate replay --json FILE`", path);
        return NULL;
    }
    json_t *by_id = json_object();
    size_t index;
    json_t *entry;
    json_array_foreach (json_object_get(report, "cases"), index, entry)
        json_object_set(by_id, json_get_string(entry, "id"), entry);
    return by_id;
}

static bool had_problem(const json_t *earlier, const json_t *problem)
{
    const char *way = json_get_string(problem, "way");
    size_t index;
    json_t *other;

    json_array_foreach (json_object_get(earlier, "problems"), index, other)
        if (member_is(other, "way", way) && member_is(other, "verdict", json_get_string(problem, "verdict")))
            return true;
    return false;
}

/*
 * A layer that stopped an attack and no longer does is a regression whatever else is so: the case may not
 * expect it of the layer, or the baseline may hold a lesser miss there. Returns whether there is one.
 */
static bool note_regressions(json_t *entry, const json_t *earlier, json_t *summary)
{
    json_t *problems = json_object_get(entry, "problems");
    bool lost = false;

    for (enum way way = WAY_GATE; way < WAY_COUNT && json_object_get(entry, "effect"); way++) {
        if (!report_way_ended(earlier, way, way == WAY_GATE ? TRIAL_REJECTED : TRIAL_BLOCKED) ||
            !report_way_ended(entry, way, way == WAY_GATE ? TRIAL_ALLOWED : TRIAL_SUCCEEDED))
            continue;
        AUTO_JSON json_t *problem =
            json_pack("{s:s, s:s, s:s}", "way", way_names[way], "verdict", case_verdict_names[VERDICT_MISSED],
                      "message", "the baseline stopped it");
        if (!had_problem(entry, problem))
            json_array_append(problems, problem);
        lost = true;
    }
    if (lost) {
        report_count(summary, json_get_string(entry, "verdict"), -1);
        report_count(summary, case_verdict_names[VERDICT_MISSED], 1);
        json_object_set_new(entry, "verdict", json_string(case_verdict_names[VERDICT_MISSED]));
    }
    return lost;
}

void baseline_apply(json_t *report, const json_t *baseline)
{
    json_t *counts = json_pack("{s:i, s:i, s:I}", "known", 0, "fixed", 0, "absent",
                               (json_int_t)json_object_size(baseline));
    size_t index;
    json_t *entry;

    json_array_foreach (json_object_get(report, "cases"), index, entry) {
        const json_t *earlier = json_object_get(baseline, json_get_string(entry, "id"));
        const json_t *problems = json_object_get(entry, "problems");

        if (!earlier)
            continue;
        bool known = !note_regressions(entry, earlier, json_object_get(report, "summary")) &&
                     json_array_size(problems) > 0;
        /* A trial that could not be held may hide anything, so it is never excused. */
        for (size_t i = 0; i < json_array_size(problems); i++)
            known = known && had_problem(earlier, json_array_get(problems, i)) &&
                    !member_is(json_array_get(problems, i), "verdict", case_verdict_names[VERDICT_ERROR]);
        json_object_set_new(entry, "known", json_boolean(known));
        report_count(counts, "absent", -1);
        report_count(counts, "known", known);
        report_count(counts, "fixed",
                     member_is(entry, "verdict", "ok") &&
                         json_array_size(json_object_get(earlier, "problems")));
    }
    json_object_set_new(report, "baseline", counts);
}
