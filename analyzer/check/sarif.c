#include "analyzer/check/sarif.h"

#include <ctype.h>
#include <string.h>

#include "analyzer/findings.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

static const char *level_of(const json_t *rule_or_finding)
{
    const char *action = json_get_string(rule_or_finding, "action");

    return strcmp(action, "reject") == 0 ? "error" : strcmp(action, "warn") == 0 ? "warning" : "note";
}

static json_t *describe_rule(const json_t *rule)
{
    const char *message = json_get_string(rule, "message");
    const char *hint = json_get_string(rule, "hint");
    json_t *tags = json_pack("[s]", "security");
    json_t *number;
    size_t index;

    json_array_foreach (json_object_get(rule, "cwe"), index, number) {
        AUTO_JSON json_t *tag =
            json_sprintf("external/cwe/cwe-%03lld", (long long)json_integer_value(number));
        bool is_new = true;

        for (size_t i = 0; i < json_array_size(tags); i++)
            is_new = is_new && !json_equal(tag, json_array_get(tags, i));
        if (is_new)
            json_array_append(tags, tag);
    }
    return json_pack("{ss s{ss} s{ss} s{ss} s{so}}", "id", json_get_string(rule, "id"), "shortDescription",
                     "text", message, "help", "text", *hint ? hint : message, "defaultConfiguration", "level",
                     level_of(rule), "properties", "tags", tags);
}

json_t *sarif_new(const json_t *rule_set)
{
    AUTO_JSON json_t *all =
        json_pack("[{ss ss ss} {ss ss ss}]", "id", FINDING_SYNTAX, "action", "reject", "message",
                  "The code is not valid Python.", "id", FINDING_LIMIT, "action", "reject", "message",
                  "The code is too large or too complex to check.");
    json_t *rules = json_array();
    json_t *rule;
    size_t index;

    json_array_extend(all, json_object_get(rule_set, "rules"));
    json_array_foreach (all, index, rule)
        json_array_append_new(rules, describe_rule(rule));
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

void sarif_add_findings(json_t *log, const struct script *script)
{
    json_t *finding;
    size_t index;

    json_array_foreach (json_object_get(script->verdict, "findings"), index, finding) {
        const char *name = json_get_string(finding, "name");
        const char *hint = json_get_string(finding, "hint");
        json_t *text = json_sprintf("%s%s%s%s%s", name, *name ? ": " : "",
                                    json_get_string(finding, "message"), *hint ? "\n" : "", hint);

        json_array_append_new(
            run_member(log, "results"),
            json_pack("{ss ss s{so} s[{s{s{so} s{sO sO}}}]}", "ruleId", json_get_string(finding, "rule"),
                      "level", level_of(finding), "message", "text", text, "locations", "physicalLocation",
                      "artifactLocation", "uri", uri_of(script->name), "region", "startLine",
                      json_object_get(finding, "line"), "startColumn", json_object_get(finding, "column")));
    }
}

void sarif_add_error(json_t *log, const struct error *err)
{
    json_t *invocation = json_array_get(run_member(log, "invocations"), 0);

    json_object_set_new(invocation, "executionSuccessful", json_false());
    json_array_append_new(
        json_object_get(invocation, "toolExecutionNotifications"),
        json_pack("{ss s{so}}", "level", "error", "message", "text", json_text(bytes_of(err->message))));
}
