#include "analyzer/gate.h"

#include <sodium.h>
#include <stdlib.h>

#include "analyzer/findings.h"
#include "analyzer/python/front_end.h"
#include "analyzer/python/names/session_context.h"

struct gate {
    unsigned char key[INTERNER_KEY_SIZE];
    struct parser *parser; /* NULL when the gate is off */
    struct rule_index rules;
};

/* One request on its way. The JSON values go into the verdict. */
struct check {
    struct gate *gate;
    const struct gate_request *request;
    struct budget budget;
    json_t *findings;
    json_t *imports;
    json_t *names;
    json_t *resolved;
    json_t *exports;
    json_t *context;
    bool is_past_limit;
};

struct gate *gate_new(const json_t *rule_set, struct error *err)
{
    if (sodium_init() < 0) {
        error_format(err, 0, "cannot start libsodium");
        return NULL;
    }
    struct gate *gate = xcalloc(1, sizeof(*gate));
    randombytes_buf(gate->key, sizeof(gate->key));
    if (!rule_set || (rule_index_open(&gate->rules, rule_set, err) == 0 && (gate->parser = parser_new(err))))
        return gate;
    gate_delete(gate);
    return NULL;
}

void gate_delete(struct gate *gate)
{
    if (!gate)
        return;
    parser_delete(gate->parser);
    rule_index_release(&gate->rules);
    free(gate);
}

void gate_release(struct gate **gate)
{
    gate_delete(*gate);
}

static int apply_rules(struct check *check, struct unit *unit)
{
    const json_t *before = unit->file ? NULL : check->request->context;
    struct matcher matcher = {
        .index = &check->gate->rules,
        .explain = check->resolved && !unit->file,
        .resolver.in_session = check->context,
        .resolver.remembered_stars = json_object_get(before, "stars"),
        .resolver.flow.remembered = json_object_get(before, "globals"),
        .resolver.flow.exports = check->exports,
    };

    if (parser_run(check->gate->parser, unit) < 0 || matcher_run(&matcher, unit) < 0)
        return -1;
    findings_add_hits(check->findings, check->resolved, unit, &matcher);
    python_list_names(unit, check->names);
    if (unit->file)
        session_context_export(&matcher.resolver, check->exports);
    return check->context && !unit->file ? session_context_remember(&matcher.resolver, check->context) : 0;
}

/* `file` is NULL for the block. */
static void check_unit(struct check *check, const char *file, struct bytes text, struct buffer *runnable)
{
    AUTO_ARENA struct arena arena = {0};
    CLEANUP(python_release)
    struct unit unit = {.file = file,
                        .arena = &arena,
                        .strings = {&arena, check->gate->key},
                        .pairs = {&arena},
                        .budget = &check->budget};

    python_read(&unit, text);
    python_list_imports(&unit, check->imports);
    if (check->gate->parser && (unit.fault || apply_rules(check, &unit) < 0))
        findings_add_fault(check->findings, &unit);
    check->is_past_limit = check->is_past_limit || unit.fault == FAULT_LIMIT;
    if (runnable)
        buffer_append(runnable, buffer_bytes(&unit.source.text).data, unit.source.text.length);
}

/* Each unit lists a string once, but two units may list the same. */
static void remove_repeats(json_t **strings)
{
    AUTO_JSON json_t *all = *strings;
    AUTO_JSON json_t *seen = json_object();
    json_t *string;
    size_t index;

    *strings = all ? json_array() : NULL;
    json_array_foreach (all, index, string) {
        if (!json_object_get(seen, json_string_value(string)))
            json_array_append(*strings, string);
        json_object_set(seen, json_string_value(string), json_true());
    }
}

static void recall_session(struct check *check)
{
    const struct gate_request *request = check->request;

    if (json_is_object(request->context))
        check->context = json_deep_copy(request->context);
    else if (request->in_session)
        check->context = json_object();
    check->exports = json_incref(json_object_get(check->context, "exports"));
    if (check->exports || request->file_count == 0)
        return;
    check->exports = json_object();
    if (check->context)
        json_object_set(check->context, "exports", check->exports);
}

json_t *gate_check(struct gate *gate, const struct gate_request *request, struct buffer *runnable)
{
    struct check check = {
        .gate = gate, .request = request, .findings = json_array(), .imports = json_array()};

    if (gate->parser) {
        check.names = json_array();
        check.resolved = request->explain ? json_array() : NULL;
        recall_session(&check);
    }
    /* The files come first, so that the block can be resolved through their globals. */
    for (size_t i = 0; i < request->file_count && !check.is_past_limit; i++)
        check_unit(&check, request->files[i].name, request->files[i].text, NULL);
    if (!check.is_past_limit || !gate->parser)
        check_unit(&check, NULL, request->code, runnable);
    if (request->file_count > 0) {
        remove_repeats(&check.imports);
        remove_repeats(&check.names);
    }
    json_decref(check.exports);

    json_t *error = findings_error(check.findings);
    if (error)
        json_release(&check.context);
    return json_pack("{sb so? so sO? so so? so? so*}", "allowed", !error, "error", error, "findings",
                     check.findings, "rules_digest", json_object_get(gate->rules.set, "digest"), "imports",
                     check.imports, "names", check.names, "context", check.context, "resolved",
                     check.resolved);
}
