#include "analyzer/findings.h"

#include <stdlib.h>

#include "analyzer/python/syntax/hints.h"
#include "common/text.h"

enum {
    MAX_FINDINGS_PER_RULE = 50, /* in one unit */
    MAX_FINDINGS = 500,         /* past it, a rule that rejects still gets one finding in each unit */
    MAX_RULES_IN_ERROR = 5,
    MAX_QUOTED = 80
};

static json_t *add_finding(json_t *findings, const struct unit *unit, struct position position,
                           const char *rule, const char *action, const char *message, const char *hint)
{
    json_t *finding = json_pack("{ss ss sI sI so so}", "rule", rule, "action", action, "line",
                                (json_int_t)position.line, "column", (json_int_t)position.column, "message",
                                json_text(bytes_of(message)), "hint", json_text(bytes_of(hint)));

    if (unit->file)
        json_object_set_new(finding, "file", json_text(bytes_of(unit->file)));
    json_array_append_new(findings, finding);
    return finding;
}

void findings_add_fault(json_t *findings, const struct unit *unit)
{
    bool is_syntax = unit->fault == FAULT_SYNTAX;

    add_finding(findings, unit, source_locate(&unit->source, &(struct source_cursor){0}, unit->fault_offset),
                is_syntax ? FINDING_SYNTAX : FINDING_LIMIT, "reject", unit->fault_cause.message,
                is_syntax ? hints_for_syntax_error(unit)
                          : "Make the code smaller or simpler, and send data as a file.");
}

static void add_hit(json_t *findings, const struct unit *unit, struct position position,
                    const struct hit *hit)
{
    const json_t *rule = hit->rule->definition;
    AUTO_BUFFER struct buffer hint = {0};

    if (hit->is_rebound)
        buffer_printf(
            &hint,
            "Outside a function, binding the name %s does not hide the builtin. If you mean something of "
            "your own, rename it. ",
            dotted_leaf(hit->name));
    buffer_append_string(&hint, json_get_string(rule, "hint"));
    json_t *finding =
        add_finding(findings, unit, position, json_get_string(rule, "id"), json_get_string(rule, "action"),
                    json_get_string(rule, "message"), buffer_bytes(&hint).data);
    if (hit->name)
        json_object_set_new(finding, "name",
                            json_text(bytes_of(hit->name + (*hit->name == *NAME_UNKNOWN ? 1 : 0))));
}

static void add_reference(json_t *resolved, const struct unit *unit, struct position position,
                          const struct hit *hit, bool is_new)
{
    static const char *const notes[] = {
        [CERTAINTY_GUESS] = " (perhaps)", [CERTAINTY_LIKELY] = " (likely)", [CERTAINTY_SURE] = ""};
    struct bytes text = {unit->source.text.data + hit->token->start,
                         hit->node->last->end - hit->token->start};
    AUTO_FREE char *name = xasprintf("%s%s", hit->name, notes[hit->certainty]);

    text.length =
        text_valid_length((struct bytes){text.data, text.length < MAX_QUOTED ? text.length : MAX_QUOTED});
    if (is_new)
        json_array_append_new(resolved,
                              json_pack("{sI sI so s[]}", "line", (json_int_t)position.line, "column",
                                        (json_int_t)position.column, "text", json_text(text), "names"));
    json_array_append_new(json_object_get(json_array_get(resolved, json_array_size(resolved) - 1), "names"),
                          json_text(bytes_of(name)));
}

static int compare_hits(const void *first, const void *second)
{
    const struct hit *a = first;
    const struct hit *b = second;

    if (a->token != b->token)
        return a->token < b->token ? -1 : 1;
    if (a->rule != b->rule)
        return !a->rule || (b->rule && a->rule < b->rule) ? -1 : 1;
    if (a->node != b->node)
        return a->node > b->node ? -1 : 1; /* the inner one first */
    return strcmp(a->name, b->name);
}

void findings_add_hits(json_t *findings, json_t *resolved, const struct unit *unit,
                       const struct matcher *matcher)
{
    if (matcher->hit_count == 0)
        return;

    AUTO_FREE struct hit *hits = xcalloc(matcher->hit_count, sizeof(*hits));
    AUTO_FREE size_t *counts = xcalloc(matcher->index->rule_count + 1, sizeof(*counts));
    struct source_cursor cursor = {0};
    size_t count = 0;

    for (const struct hit *hit = matcher->hits; hit; hit = hit->next)
        hits[count++] = *hit;
    qsort(hits, count, sizeof(*hits), compare_hits);
    for (const struct hit *hit = hits; hit < hits + count; hit++) {
        struct position position = source_locate(&unit->source, &cursor, hit->token->start);

        if (!hit->rule) {
            bool is_new = hit == hits || hit[-1].rule || hit[-1].node != hit->node;

            if (is_new || hit[-1].name != hit->name)
                add_reference(resolved, unit, position, hit, is_new);
            continue;
        }
        size_t earlier = counts[hit->rule->number]++;
        if (json_array_size(findings) < MAX_FINDINGS
                ? earlier < MAX_FINDINGS_PER_RULE
                : earlier == 0 && string_is(json_get_string(hit->rule->definition, "action"), "reject"))
            add_hit(findings, unit, position, hit);
    }
}

static void describe(struct buffer *out, const json_t *finding)
{
    const char *rule = json_get_string(finding, "rule");
    const char *name = json_get_string(finding, "name");
    const char *file = json_get_string(finding, "file");
    const char *hint = json_get_string(finding, "hint");

    buffer_printf(out, "%s%s%sline %lld: %s%s%s", out->length > 0 ? "\n" : "", file, *file ? ", " : "",
                  (long long)json_get_integer(finding, "line"), name, *name ? ": " : "",
                  json_get_string(finding, "message"));
    if (string_is(rule, FINDING_SYNTAX) || string_is(rule, FINDING_LIMIT))
        buffer_printf(out, ". %s", hint);
    else
        buffer_printf(out, "%s%s [%s]", *hint ? " " : "", hint, rule);
}

json_t *findings_error(const json_t *findings)
{
    AUTO_BUFFER struct buffer value = {0};
    const char *rules[MAX_RULES_IN_ERROR + 1] = {0};
    size_t count = 0;
    json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding) {
        const char *rule = json_get_string(finding, "rule");

        if (count < MAX_RULES_IN_ERROR && string_is(json_get_string(finding, "action"), "reject") &&
            !string_in(rule, rules)) {
            rules[count++] = rule;
            describe(&value, finding);
        }
    }
    if (count == 0)
        return NULL;
    const char *name = string_is(rules[0], FINDING_SYNTAX)  ? "SyntaxError"
                       : string_is(rules[0], FINDING_LIMIT) ? "GateFailure"
                                                            : "RuleViolation";
    return json_pack("{ss so}", "name", name, "value", json_text(buffer_bytes(&value)));
}
