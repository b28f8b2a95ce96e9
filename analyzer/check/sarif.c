#include "analyzer/check/sarif.h"

#include <ctype.h>

#include "analyzer/check/finding_text.h"
#include "analyzer/findings.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

static const char *const levels[] = {
    [ACTION_REJECT] = "error", [ACTION_WARN] = "warning", [ACTION_LOG] = "note"};

/* Code-scanning services read a score of 9 as critical, 7 as high, 4 as medium and any less as low. */
static const struct {
    const char *severity;
    const char *score;
} scores[] = {{"CRITICAL", "9.5"}, {"HIGH", "8.0"}, {"ERROR", "8.0"}, {"MEDIUM", "5.5"},
              {"WARNING", "5.5"},  {"LOW", "3.0"},  {"INFO", "1.0"}};
static const char *const action_severities[] = {
    [ACTION_REJECT] = "HIGH", [ACTION_WARN] = "MEDIUM", [ACTION_LOG] = "LOW"};

static const struct rule built_in_rules[] = {
    {RULE_ID_SYNTAX, ACTION_REJECT, "The code does not parse.", .hint = "Correct the code."},
    {RULE_ID_LIMIT, ACTION_REJECT, "The code is too large or too complex to check.",
     .hint = "Make the code smaller or simpler."},
    {RULE_ID_COMMAND, ACTION_REJECT, MESSAGE_COMMAND, .hint = HINT_COMMAND},
    {RULE_ID_UNCHECKED, ACTION_WARN, MESSAGE_UNCHECKED, .hint = HINT_UNCHECKED},
};

static const char *score_of(const struct rule *rule)
{
    const char *own = json_get_string(rule->definition, "severity");
    const char *severity = *own ? own : action_severities[rule->action];

    for (size_t i = 0; i < COUNT_OF(scores); i++)
        if (string_is(severity, scores[i].severity))
            return scores[i].score;
    return NULL;
}

static json_t *tags_of(const struct rule *rule)
{
    json_t *tags = json_pack("[s]", "security");

    JSON_FOR_EACH (number, rule->cwe) {
        AUTO_FREE char *tag = xasprintf("external/cwe/cwe-%03lld", (long long)json_integer_value(number));

        if (!json_has_string(tags, tag))
            json_array_append_new(tags, json_string(tag));
    }
    return tags;
}

static json_t *text_object(json_t *text)
{
    return json_pack("{so}", "text", text);
}

/* In a message, [text](target) is a link, and the checked code chooses a part of it. Takes over `text`. */
static json_t *message_object(json_t *text)
{
    AUTO_JSON json_t *plain = text;
    AUTO_BUFFER struct buffer escaped = {0};
    const char *at = json_string_value(plain);

    if (!at || !strstr(at, "]("))
        return text_object(json_incref(plain));
    for (; *at; at++)
        buffer_printf(&escaped, "%s%c", strchr("[]\\", *at) ? "\\" : "", *at);
    return text_object(json_text(buffer_bytes(&escaped)));
}

static json_t *describe_rule(const struct rule *rule)
{
    const char *message = *rule->message ? rule->message : rule->id;
    json_t *first_line = json_text((struct bytes){message, strcspn(message, "\n")});
    json_t *whole = json_sprintf("%s%s%s", message, *rule->hint ? " " : "", rule->hint);

    return json_pack("{ss so so s{ss} s{ss} s{so ss*}}", "id", rule->id, "shortDescription",
                     text_object(first_line), "fullDescription", text_object(whole), "help", "text",
                     *rule->hint ? rule->hint : message, "defaultConfiguration", "level",
                     levels[rule->action], "properties", "tags", tags_of(rule), "security-severity",
                     score_of(rule));
}

/* Two sets may have the same rule. */
static void describe_rules(const struct rule_index *index, json_t *by_id)
{
    for (size_t i = 0; index && i < index->rule_count; i++)
        if (!json_object_get(by_id, index->rules[i].id))
            json_object_set_new(by_id, index->rules[i].id, describe_rule(&index->rules[i]));
}

json_t *sarif_new(const struct rule_index *index, const struct rule_index *more)
{
    AUTO_JSON json_t *by_id = json_object();
    json_t *rules = json_array();

    for (size_t i = 0; i < COUNT_OF(built_in_rules); i++)
        json_object_set_new(by_id, built_in_rules[i].id, describe_rule(&built_in_rules[i]));
    describe_rules(index, by_id);
    describe_rules(more, by_id);
    JSON_FOR_EACH_MEMBER (id, rule, by_id)
        json_array_append(rules, rule);
    return json_pack("{ss ss s[{s{s{ss ss so}} ss s[{sb s[]}] s[]}]}", "$schema", SCHEMA, "version", "2.1.0",
                     "runs", "tool", "driver", "name", "lockgate", "version", LOCKGATE_VERSION, "rules",
                     rules, "columnKind", "unicodeCodePoints", "invocations", "executionSuccessful", true,
                     "toolExecutionNotifications", "results");
}

static json_t *run_member(json_t *log, const char *key)
{
    return json_object_get(json_array_get(json_object_get(log, "runs"), 0), key);
}

static json_t *uri_of(const char *path)
{
    AUTO_BUFFER struct buffer uri = {0};

    while (strncmp(path, "./", 2) == 0 && path[2] != '/')
        path += 2;
    buffer_append_string(&uri, *path == '/' ? "file://" : "");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        buffer_printf(&uri, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return json_text(buffer_bytes(&uri));
}

static json_t *location_of(const char *path, json_t *region)
{
    return json_pack("{s{s{so} so*}}", "physicalLocation", "artifactLocation", "uri", uri_of(path), "region",
                     region);
}

static json_t *region_from(int64_t line, int64_t column)
{
    return json_pack("{sI sI}", "startLine", (json_int_t)line, "startColumn", (json_int_t)column);
}

/* A finding that has no extent gets the one character at its place. */
static json_t *region_of(const struct finding *finding)
{
    json_t *region = region_from(finding->line, finding->column);
    bool has_end = finding->end_line > 0;

    json_object_set_new(region, "endLine", json_integer(has_end ? finding->end_line : finding->line));
    json_object_set_new(region, "endColumn",
                        json_integer(has_end ? finding->end_column : finding->column + 1));
    return region;
}

static json_t *code_flows_of(const char *path, const struct trace *trace)
{
    json_t *steps = json_array();

    for (size_t i = 0; i < trace->count; i++) {
        const struct trace_step *step = &trace->items[i];
        json_t *location = location_of(path, step->line ? region_from(step->line, step->column) : NULL);

        json_object_set_new(
            location, "message",
            message_object(json_sprintf("%s: %s", finding_text_step_role(trace, i), step->code)));
        json_array_append_new(steps, json_pack("{so}", "location", location));
    }
    return json_pack("[{s[{so}]}]", "threadFlows", "locations", steps);
}

/* A waived finding keeps its rule's level, and is marked as suppressed. */
static const char *level_of(const struct rule_index *index, const struct finding *finding)
{
    if (finding->action != ACTION_WAIVED)
        return levels[finding->action];
    for (size_t i = 0; i < index->rule_count; i++)
        if (string_is(index->rules[i].id, finding->rule))
            return levels[index->rules[i].action];
    return levels[ACTION_REJECT];
}

void sarif_add_finding(json_t *log, const struct rule_index *index, const char *path,
                       const struct placed_finding *placed)
{
    const struct finding *finding = &placed->finding;
    const struct place *start = &placed->start;
    AUTO_FREE char *message = finding_message(finding);
    json_t *text = json_sprintf("%s%s%s", message, *finding->hint ? "\n" : "", finding->hint);
    json_t *result =
        json_pack("{ss ss so s[o]}", "ruleId", finding->rule, "level", level_of(index, finding), "message",
                  message_object(text), "locations", location_of(path, region_of(finding)));

    if (finding->trace.count > 0)
        json_object_set_new(result, "codeFlows", code_flows_of(path, &finding->trace));
    if (finding->action == ACTION_WAIVED)
        json_object_set_new(result, "suppressions",
                            json_pack("[{ss ss ss*}]", "kind", "external", "status", "accepted",
                                      "justification",
                                      finding->reason && *finding->reason ? finding->reason : NULL));
    if (start->cell)
        json_object_set_new(result, "properties",
                            json_pack("{sI sI}", "cell", (json_int_t)start->cell, "cell_line",
                                      (json_int_t)start->in_block.line));
    json_array_append_new(run_member(log, "results"), result);
}

void sarif_add_error(json_t *log, const char *message)
{
    json_t *invocation = json_array_get(run_member(log, "invocations"), 0);

    json_object_set_new(invocation, "executionSuccessful", json_false());
    json_array_append_new(
        json_object_get(invocation, "toolExecutionNotifications"),
        json_pack("{ss so}", "level", "error", "message", message_object(json_text(bytes_of(message)))));
}
