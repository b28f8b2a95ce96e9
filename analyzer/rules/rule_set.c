/* Running the tests that rules carry. rules/loader.c reads the files. */
#include "analyzer/rules/rule_set.h"

#include "analyzer/findings.h"
#include "analyzer/gate.h"

/* Null if the test passes. */
static json_t *run_test(struct gate *gate, const json_t *test)
{
    const char *rule = json_get_string(test, "rule");
    const char *place = json_get_string(test, "place");
    struct gate_request request = {.code = json_get_bytes(test, "code")};
    AUTO_JSON json_t *verdict = gate_check(gate, &request, NULL);
    bool should_match = json_get_bool(test, "matches");
    json_t *finding;
    size_t index;

    json_array_foreach (json_object_get(verdict, "findings"), index, finding) {
        const char *fired = json_get_string(finding, "rule");
        const char *name = json_get_string(finding, "name");
        long long line = json_get_integer(finding, "line");

        if (string_is(fired, FINDING_SYNTAX) || string_is(fired, FINDING_LIMIT))
            return json_sprintf("%s: this test of rule \"%s\" cannot be checked: %s, on its line %lld", place,
                                rule, json_get_string(finding, "message"), line);
        if (string_is(fired, rule) && should_match)
            return NULL;
        if (string_is(fired, rule))
            return json_sprintf("%s: rule \"%s\" should pass this test, but matches %s%son its line %lld",
                                place, rule, name, *name ? " " : "", line);
    }
    return should_match ? json_sprintf("%s: rule \"%s\" should match this test, but does not", place, rule)
                        : NULL;
}

json_t *rule_set_test(const json_t *set, struct error *err)
{
    AUTO_GATE struct gate *gate = gate_new(set, err);
    json_t *test;
    size_t index;

    if (!gate)
        return NULL;
    json_t *failures = json_array();
    json_array_foreach (json_object_get(set, "tests"), index, test) {
        json_t *message = run_test(gate, test);

        if (message)
            json_array_append_new(
                failures, json_pack("{sO so}", "rule", json_object_get(test, "rule"), "message", message));
    }
    return failures;
}

json_t *rule_set_load(const char *path_or_pack, struct error *err)
{
    AUTO_JSON json_t *set = rule_set_read(path_or_pack, err);
    AUTO_JSON json_t *failures = set ? rule_set_test(set, err) : NULL;

    if (!failures)
        return NULL;
    if (json_array_size(failures) > 0) {
        error_format(err, 0, "%s%s", json_get_string(json_array_get(failures, 0), "message"),
                     json_array_size(failures) > 1 ? " (`lockgate rules test` lists the other failures)"
                                                   : "");
        return NULL;
    }
    json_object_del(set, "tests");
    return json_incref(set);
}
