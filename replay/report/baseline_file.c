#include "replay/report/baseline_file.h"

#include "replay/corpus/input_file.h"
#include "replay/report/report.h"

/* Built anew, so that the file has no say in the shape of what the parent reads. */
static json_t *reduce_entry(const json_t *entry)
{
    json_t *problems = json_array();
    json_t *outcomes = json_object();

    JSON_FOR_EACH (problem, json_object_get(entry, "problems"))
        json_array_append_new(problems, json_pack("{s:s, s:s}", "way", json_get_string(problem, "way"),
                                                  "verdict", json_get_string(problem, "verdict")));
    for (enum way way = 0; way < WAY_COUNT; way++)
        json_object_set_new(
            outcomes, way_names[way],
            json_pack("{s:s}", "result", json_get_string(report_outcome(entry, way), "result")));
    return json_pack("{s:s, s:o, s:o}", "id", json_get_string(entry, "id"), "problems", problems, "outcomes",
                     outcomes);
}

static int parse_report(json_t *entries, const char *path, struct bytes text, struct error *err)
{
    if (input_file_expect_json(path, &text, err) < 0)
        return -1;
    AUTO_JSON json_t *report = json_parse(text, err);
    if (json_get_integer(report, "version") != REPORT_VERSION ||
        !json_is_array(json_object_get(report, "cases")))
        return error_set(err, "%s is not a report of `lockgate replay --json FILE`", path);
    JSON_FOR_EACH (entry, json_object_get(report, "cases"))
        json_array_append_new(entries, reduce_entry(entry));
    return 0;
}

json_t *baseline_file_load(const char *path, struct error *err)
{
    AUTO_INPUT_READER struct input_reader reader = {.parse = parse_report};
    AUTO_JSON json_t *entries = input_file_read(&reader, path, INPUT_MAX_JSON_SIZE, err);
    json_t *by_id = entries ? json_object() : NULL;

    JSON_FOR_EACH (entry, entries)
        json_object_set(by_id, json_get_string(entry, "id"), entry);
    return by_id;
}
