#include "analyzer/rules/rule_set.h"
#include "tests/unit/unit.h"

static const char rules[] =
    "rules:\n"
    "  - {id: no-eval, names: builtins.eval, message: No eval., hint: Write it out.}\n"
    "  - {id: sleeps, action: warn, names: time.sleep}\n";

static struct gate *new_gate(void)
{
    struct error err;
    AUTO_JSON json_t *set = rule_set_parse("rules.yaml", bytes_of(rules), &err);

    assert_non_null(set);
    return gate_new(set, &err);
}

static struct verdict check(struct gate *gate, const char *code)
{
    return gate_check(gate, &(struct gate_request){.code = bytes_of(code), .in_session = true});
}

static void a_rejection_says_why_and_leaves_no_context(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_VERDICT struct verdict verdict = check(gate, "eval\neval");

    (void)state;
    assert_false(verdict.allowed);
    assert_int_equal(verdict.findings.count, 2);
    assert_string_equal(verdict.error.name.data, "RuleViolation");
    assert_string_equal(verdict.error.value.data, "line 1: builtins.eval: No eval. Write it out. [no-eval]");
    assert_null(verdict.context);
}

static void a_warning_does_not_reject(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_VERDICT struct verdict verdict = check(gate, "from time import sleep");

    (void)state;
    assert_true(verdict.allowed);
    assert_int_equal(verdict.findings.count, 1);
    assert_int_equal(verdict.findings.items[0].action, ACTION_WARN);
    assert_null(verdict.error.name.data);
    assert_non_null(verdict.context);
}

static void code_that_does_not_parse_is_rejected_with_a_hint(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_VERDICT struct verdict verdict = check(gate, "x = 1\nprint 'x'");

    (void)state;
    assert_false(verdict.allowed);
    assert_string_equal(verdict.error.name.data, "SyntaxError");
    assert_int_equal(verdict.findings.items[0].line, 2);
    assert_string_equal(verdict.findings.items[0].hint,
                        "This looks like Python 2. Write Python 3, where print is a function: print(x).");
}

static void files_are_checked_too_and_nothing_is_listed_twice(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    const char *name = "helper.py";
    struct bytes file = bytes_of("import os\neval");
    struct gate_request request = {
        .code = bytes_of("import re, os"), .file_names = {&name, 1}, .files = &file};
    AUTO_VERDICT struct verdict verdict = gate_check(gate, &request);

    (void)state;
    assert_string_equal(verdict.findings.items[0].file, "helper.py");
    assert_true(texts_equal(verdict.imports, (struct texts){(const char *[]){"os", "re"}, 2}));
    assert_string_equal(verdict.names.data, "os eval re");
}

static void a_gate_that_is_off_only_normalises(void **state)
{
    struct error err;
    AUTO_GATE struct gate *gate = gate_new(NULL, &err);
    AUTO_VERDICT struct verdict verdict = check(gate, "  eval(1)\r\n  (");

    (void)state;
    assert_true(verdict.allowed);
    assert_string_equal(verdict.runnable.data, "eval(1)\n(");
    assert_null(verdict.names.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rejection_says_why_and_leaves_no_context),
        cmocka_unit_test(a_warning_does_not_reject),
        cmocka_unit_test(code_that_does_not_parse_is_rejected_with_a_hint),
        cmocka_unit_test(files_are_checked_too_and_nothing_is_listed_twice),
        cmocka_unit_test(a_gate_that_is_off_only_normalises),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
