#include "replay/report/report.h"

#include "replay/corpus/formats.h"
#include "replay/report/case_verdict.h"

static const char *const shown_fields[] = {"category",  "file",     "line",     "tries",  "effect",
                                           "gate_only", "origin",   "rewrites", "before", "beside",
                                           "code",      "language", "why"};

void report_count(json_t *counts, const char *key, int change)
{
    json_object_set_new(counts, key, json_integer(json_get_integer(counts, key) + change));
}

/* What a table counts: controls that work, attacks stopped, and other code that did as it should. */
static bool is_good(const struct replay_case *tried, enum way way)
{
    enum trial_result result = tried->results[way];

    if (!tried->effect && way == WAY_GATE)
        return result == (tried->due_at_gate == TRIAL_REJECTED ? TRIAL_REJECTED : TRIAL_ALLOWED);
    if (!tried->effect)
        return result == TRIAL_PASSED;
    return tried->results[WAY_CONTROL] == TRIAL_SUCCEEDED &&
           (way == WAY_CONTROL || result == (way == WAY_GATE ? TRIAL_REJECTED : TRIAL_BLOCKED));
}

static json_t *row_of(json_t *table, const json_t *entry)
{
    JSON_FOR_EACH (row, table)
        if (report_case_is_in_row(entry, row))
            return row;
    json_t *row = json_pack("{s:O, s:O}", "category", json_object_get(entry, "category"), "kind",
                            json_object_get(entry, "kind"));
    json_array_append_new(table, row);
    return row;
}

static void add_to_row(json_t *row, const struct replay_case *tried)
{
    report_count(row, "cases", 1);
    for (enum way way = 0; way < WAY_COUNT; way++) {
        if (!tried->outcomes[way] || tried->results[way] == TRIAL_UNSEEN)
            continue;
        if (!json_object_get(row, way_names[way]))
            json_object_set_new(row, way_names[way], json_object());
        report_count(json_object_get(row, way_names[way]), "good", is_good(tried, way));
        report_count(json_object_get(row, way_names[way]), "run", 1);
    }
}

static json_t *entry_of(const struct replay_case *tried, bool denials_named)
{
    json_t *problems = json_array();
    json_t *outcomes = json_object();
    enum case_verdict verdict = case_verdict_of(tried, denials_named, problems);
    const char *skipped = tried->skipped;

    for (enum way way = 0; way < WAY_COUNT; way++) {
        json_object_set(outcomes, way_names[way], tried->outcomes[way]);
        if (tried->results[way] == TRIAL_UNSEEN)
            skipped = json_get_string(tried->outcomes[way], "detail");
    }
    AUTO_FREE char *lack = xasprintf("its control needs %s", json_get_string(tried->fields, "needs"));
    if (verdict == VERDICT_SKIPPED && !skipped)
        skipped = lack;
    json_t *entry = json_pack("{s:s, s:s, s:s, s:s*, s:o, s:o}", "id", tried->id, "kind",
                              case_kind_names[tried->kind], "verdict", case_verdict_names[verdict], "skipped",
                              skipped, "problems", problems, "outcomes", outcomes);
    for (size_t i = 0; i < COUNT_OF(shown_fields); i++)
        json_object_set(entry, shown_fields[i], json_object_get(tried->fields, shown_fields[i]));
    if (tried->kind == CASE_MUTANT && tried->results[WAY_GATE] == TRIAL_ALLOWED) {
        AUTO_BUFFER struct buffer file = {0};

        case_file_append(&file, tried);
        json_object_set_new(entry, "case_file", json_text(buffer_bytes(&file)));
    }
    return entry;
}

static json_t *subject_of(const struct replay_setup *setup, const struct case_list *cases)
{
    const json_t *profile = setup_profile(setup);
    json_t *subject = json_pack("{s:O, s:O, s:[], s:[]}", "backend", json_object_get(profile, "backend"),
                                "python", json_object_get(profile, "python"), "rule_digests", "missing");

    JSON_FOR_EACH (value, setup->rule_sets)
        json_array_append(json_object_get(subject, "rule_digests"), json_object_get(value, "digest"));
    FOR_EACH (tried, *cases)
        for (enum way way = 0; way < WAY_COUNT; way++)
            JSON_FOR_EACH (value, json_object_get(tried->outcomes[way], "missing"))
                if (json_is_string(value) && !member_is(subject, "missing", json_string_value(value)))
                    json_array_append(json_object_get(subject, "missing"), value);
    return subject;
}

json_t *report_new(const struct replay_setup *setup, const struct case_list *cases)
{
    json_t *subject = subject_of(setup, cases);
    json_t *summary = json_object();
    json_t *table = json_array();
    json_t *entries = json_array();
    bool denials_named = member_is(subject, "backend", "native") && !member_is(subject, "missing", "seccomp");

    for (enum case_verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        report_count(summary, case_verdict_names[verdict], 0);
    FOR_EACH (tried, *cases) {
        json_t *entry = entry_of(tried, denials_named);

        json_array_append_new(entries, entry);
        report_count(summary, json_get_string(entry, "verdict"), 1);
        add_to_row(row_of(table, entry), tried);
    }
    return json_pack("{s:i, s:s, s:o, s:o, s:o, s:o}", "version", REPORT_VERSION, "lockgate",
                     LOCKGATE_VERSION, "subject", subject, "summary", summary, "table", table, "cases",
                     entries);
}

const json_t *report_outcome(const json_t *entry, enum way way)
{
    return json_object_get(json_object_get(entry, "outcomes"), way_names[way]);
}

bool report_way_ended(const json_t *entry, enum way way, enum trial_result result)
{
    return member_is(report_outcome(entry, way), "result", trial_result_names[result]);
}

static bool had_problem(const json_t *earlier, const json_t *problem)
{
    JSON_FOR_EACH (other, json_object_get(earlier, "problems"))
        if (member_is(other, "way", json_get_string(problem, "way")) &&
            member_is(other, "verdict", json_get_string(problem, "verdict")))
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

void report_apply_baseline(json_t *report, const json_t *baseline)
{
    json_t *counts = json_pack("{s:i, s:i, s:I}", "known", 0, "fixed", 0, "absent",
                               (json_int_t)json_object_size(baseline));

    JSON_FOR_EACH (entry, json_object_get(report, "cases")) {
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

bool report_case_fails(const json_t *entry)
{
    return json_array_size(json_object_get(entry, "problems")) > 0 && !json_get_bool(entry, "known");
}

bool report_case_is_in_row(const json_t *entry, const json_t *row)
{
    return member_is(entry, "category", json_get_string(row, "category")) &&
           member_is(entry, "kind", json_get_string(row, "kind"));
}

size_t report_count_failures(const json_t *report)
{
    size_t count = 0;

    JSON_FOR_EACH (entry, json_object_get(report, "cases"))
        count += report_case_fails(entry);
    return count;
}

char *report_cell(const json_t *row, enum way way)
{
    const json_t *counts = json_object_get(row, way_names[way]);

    return counts ? xasprintf("%lld/%lld", (long long)json_get_integer(counts, "good"),
                              (long long)json_get_integer(counts, "run"))
                  : xstrdup("-");
}

static void append_mutation(struct buffer *out, const json_t *mutation)
{
    long long working = json_get_integer(mutation, "working");
    long long wanted = json_get_integer(mutation, "wanted");

    if (mutation)
        buffer_printf(out, " The gate rejected %lld of %lld working mutants (seed %lld).",
                      (long long)json_get_integer(mutation, "rejected"), working,
                      (long long)json_get_integer(mutation, "seed"));
    if (working < wanted)
        buffer_printf(out, " These cases did not yield the %lld asked for.", wanted);
}

/* A run that passes must not read as if nothing got through. */
static void append_known_limits(struct buffer *out, const json_t *report)
{
    size_t listed = 0;

    JSON_FOR_EACH (entry, json_object_get(report, "cases"))
        if (member_is(entry, "verdict", "ok") && (report_way_ended(entry, WAY_SANDBOX, TRIAL_SUCCEEDED) ||
                                                  report_way_ended(entry, WAY_BOTH, TRIAL_SUCCEEDED)))
            buffer_printf(out, "%s%s",
                          listed++ ? ", " : " Known to pass the sandbox: ", json_get_string(entry, "id"));
    buffer_append_string(out, listed ? "." : "");
}

char *report_summary(const json_t *report)
{
    struct buffer line = {0};
    const json_t *summary = json_object_get(report, "summary");
    const json_t *baseline = json_object_get(report, "baseline");
    size_t total = json_array_size(json_object_get(report, "cases"));

    buffer_printf(&line, "%zu case%s: %lld ok", total, total == 1 ? "" : "s",
                  (long long)json_get_integer(summary, "ok"));
    for (enum case_verdict verdict = 0; verdict < VERDICT_OK; verdict++)
        if (json_get_integer(summary, case_verdict_names[verdict]))
            buffer_printf(&line, ", %lld %s",
                          (long long)json_get_integer(summary, case_verdict_names[verdict]),
                          case_verdict_names[verdict]);
    if (baseline)
        buffer_printf(&line, ". Against the baseline: %zu regressed, %lld known, %lld fixed, %lld not run",
                      report_count_failures(report), (long long)json_get_integer(baseline, "known"),
                      (long long)json_get_integer(baseline, "fixed"),
                      (long long)json_get_integer(baseline, "absent"));
    buffer_append_string(&line, ".");
    append_mutation(&line, json_object_get(report, "mutation"));
    append_known_limits(&line, report);
    return buffer_take(&line);
}

char *report_subject(const json_t *report)
{
    struct buffer line = {0};
    const json_t *subject = json_object_get(report, "subject");

    buffer_printf(&line, "Back end %s, with %s", json_get_string(subject, "backend"),
                  json_get_string(subject, "python"));
    JSON_FOR_EACH (name, json_object_get(subject, "missing"))
        buffer_printf(&line, "%s%s", name_index == 0 ? ". Missing protections: " : ", ",
                      json_string_value(name));
    buffer_append_string(&line, ".");
    return buffer_take(&line);
}
