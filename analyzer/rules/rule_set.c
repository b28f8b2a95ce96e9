#include "analyzer/rules/rule_set.h"

#include "analyzer/findings.h"
#include "analyzer/rules/loading/annotated_tests.h"
#include "analyzer/rules/loading/loader.h"
#include "protocol/confined_child.h"

struct test_run {
    const json_t *set;
    json_t *failures;
};

/* Null if the test passes. */
static json_t *run_test(struct gate *gate, const json_t *test)
{
    const char *rule = json_get_string(test, "rule");
    const char *place = json_get_string(test, "place");
    bool is_annotated = json_object_get(test, "lines");
    AUTO_VERDICT struct verdict verdict =
        gate_check(gate, &(struct gate_request){.code = json_get_bytes(test, "code"),
                                                .language = json_get_bool(test, "is_shell") ? LANGUAGE_BASH
                                                                                            : LANGUAGE_PYTHON,
                                                .lists_all_findings = is_annotated});
    bool should_match = json_get_bool(test, "matches");

    FOR_EACH (finding, verdict.findings) {
        const char *name = finding->name ? finding->name : "";

        if (finding_is_fault(finding))
            return json_sprintf("%s: this test of rule \"%s\" cannot be checked: %s, on its line %lld", place,
                                rule, finding->message, (long long)finding->line);
        if (is_annotated || !string_is(finding->rule, rule))
            continue;
        if (should_match)
            return NULL;
        return json_sprintf("%s: rule \"%s\" should pass this test, but matches %s%son its line %lld", place,
                            rule, name, *name ? " " : "", (long long)finding->line);
    }
    if (is_annotated)
        return annotated_test_judge(test, verdict.findings);
    return should_match ? json_sprintf("%s: rule \"%s\" should match this test, but does not", place, rule)
                        : NULL;
}

/* The gate has refused the set. Says where, if it refuses one rule alone too. */
static void add_place(const json_t *set, struct error *err)
{
    JSON_FOR_EACH (alone, json_object_get(set, "places")) {
        struct error cause;
        AUTO_GATE struct gate *gate = gate_new(alone, &cause);

        if (!gate) {
            error_format(err, 0, "%s: %s", json_get_string(alone, "place"), cause.message);
            return;
        }
    }
}

json_t *rule_set_test_here(const json_t *set, struct error *err)
{
    AUTO_GATE struct gate *gate = gate_new(set, err);

    if (!gate) {
        add_place(set, err);
        return NULL;
    }
    AUTO_JSON json_t *failures = json_array();
    JSON_FOR_EACH (test, json_object_get(set, "tests")) {
        /* A test that has "rules" is a rule set of its own. */
        bool has_rules = json_object_get(test, "rules");
        AUTO_GATE struct gate *own = has_rules ? gate_new(test, err) : NULL;

        if (has_rules && !own)
            return NULL;
        json_t *message = run_test(own ? own : gate, test);
        if (message)
            json_array_append_new(
                failures, json_pack("{sO so}", "rule", json_object_get(test, "rule"), "message", message));
    }
    return json_incref(failures);
}

static int send_failures(void *context, struct message *request, struct link *parent, struct error *err)
{
    const struct test_run *run = context;
    AUTO_JSON json_t *failures = rule_set_test_here(run->set, err);

    (void)request;
    JSON_FOR_EACH (failure, failures)
        link_send(parent, json_pack("{ss sO}", "type", "failure", "failure", failure), NULL, 0);
    return failures ? 0 : -1;
}

static int receive_failure(void *context, struct message *message, struct error *err)
{
    struct test_run *run = context;

    if (json_array_size(run->failures) == json_array_size(json_object_get(run->set, "tests")) ||
        json_array_append(run->failures, json_object_get(message->header, "failure")) < 0)
        return error_set(err, CONFINED_ANSWER_MALFORMED);
    return 0;
}

json_t *rule_set_test(const json_t *set, struct error *err)
{
    struct test_run run = {set, json_array()};
    struct confined_task task = {.answer = send_failures, .receive = receive_failure, .context = &run};

    if (confined_child_run(&task, "run the rules' tests", err) < 0)
        json_release(&run.failures);
    return run.failures;
}

json_t *rule_set_read(const char *path_or_pack, struct error *err)
{
    return loader_read(path_or_pack, true, err);
}

json_t *rule_set_parse(const char *name, struct bytes text, struct error *err)
{
    return loader_parse(name, text, err);
}

json_t *rule_set_load(const char *path_or_pack, struct error *err)
{
    AUTO_JSON json_t *set = loader_read(path_or_pack, false, err);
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
    json_object_del(set, "places");
    json_object_del(set, "warnings");
    return json_incref(set);
}

static bool has_equal(const json_t *list, size_t count, const json_t *wanted)
{
    for (size_t i = 0; i < count; i++)
        if (json_equal(json_array_get(list, i), wanted))
            return true;
    return false;
}

void rule_set_join(json_t *joined, const json_t *set)
{
    const char *digest = json_get_string(joined, "digest");

    json_object_set_new(joined, "digest",
                        json_sprintf("%s%s%s", digest, *digest ? "+" : "", json_get_string(set, "digest")));
    JSON_FOR_EACH_MEMBER (key, added, (json_t *)set) {
        if (!json_is_array(added))
            continue;
        if (!json_object_get(joined, key))
            json_object_set_new(joined, key, json_array());

        json_t *list = json_object_get(joined, key);
        size_t earlier = json_array_size(list);
        /* Both sets may extend one pack. */
        JSON_FOR_EACH (entry, added)
            if (!has_equal(list, earlier, entry))
                json_array_append(list, entry);
    }
}

json_t *rule_set_load_all(struct texts paths, struct error *err)
{
    if (paths.count == 0)
        return rule_set_load(NULL, err);

    AUTO_JSON json_t *joined = json_object();
    FOR_EACH (path, paths) {
        AUTO_JSON json_t *set = rule_set_load(*path, err);

        if (!set)
            return NULL;
        rule_set_join(joined, set);
    }
    return json_incref(joined);
}
