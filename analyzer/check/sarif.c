#include "analyzer/check/sarif.h"

#include <ctype.h>

#include "analyzer/findings.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

static const char *const levels[] = {
    [ACTION_REJECT] = "error", [ACTION_WARN] = "warning", [ACTION_LOG] = "note"};

static const struct rule fault_rules[] = {
    {RULE_ID_SYNTAX, ACTION_REJECT, "The code is not valid Python.", .hint = ""},
    {RULE_ID_LIMIT, ACTION_REJECT, "The code is too large or too complex to check.", .hint = ""},
};

static json_t *describe_rule(const struct rule *rule)
{
    json_t *tags = json_pack("[s]", "security");

    JSON_FOR_EACH (number, rule->cwe) {
        AUTO_FREE char *tag = xasprintf("external/cwe/cwe-%03lld", (long long)json_integer_value(number));

        if (!json_has_string(tags, tag))
            json_array_append_new(tags, json_string(tag));
    }
    return json_pack("{ss s{ss} s{ss} s{ss} s{so}}", "id", rule->id, "shortDescription", "text",
                     rule->message, "help", "text", *rule->hint ? rule->hint : rule->message,
                     "defaultConfiguration", "level", levels[rule->action], "properties", "tags", tags);
}

json_t *sarif_new(const struct rule_index *index)
{
    json_t *rules = json_array();

    for (size_t i = 0; i < COUNT_OF(fault_rules); i++)
        json_array_append_new(rules, describe_rule(&fault_rules[i]));
    for (size_t i = 0; i < index->rule_count; i++)
        json_array_append_new(rules, describe_rule(&index->rules[i]));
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

void sarif_add_findings(json_t *log, const char *path, struct findings findings)
{
    FOR_EACH (finding, findings) {
        AUTO_FREE char *message = finding_message(finding);
        json_t *text = json_sprintf("%s%s%s", message, *finding->hint ? "\n" : "", finding->hint);

        json_array_append_new(run_member(log, "results"),
                              json_pack("{ss ss s{so} s[{s{s{so} s{sI sI}}}]}", "ruleId", finding->rule,
                                        "level", levels[finding->action], "message", "text", text,
                                        "locations", "physicalLocation", "artifactLocation", "uri",
                                        uri_of(path), "region", "startLine", (json_int_t)finding->line,
                                        "startColumn", (json_int_t)finding->column));
    }
}

void sarif_add_error(json_t *log, const char *message)
{
    json_t *invocation = json_array_get(run_member(log, "invocations"), 0);

    json_object_set_new(invocation, "executionSuccessful", json_false());
    json_array_append_new(
        json_object_get(invocation, "toolExecutionNotifications"),
        json_pack("{ss s{so}}", "level", "error", "message", "text", json_text(bytes_of(message))));
}
