#include "analyzer/python/names/session_context.h"
#include "analyzer/rules/rule_set.h"
#include "tests/unit/unit.h"

static const char rules[] =
    "rules:\n"
    "  - {id: no-eval, names: builtins.eval, message: No eval., hint: Write it out.}\n"
    "  - {id: sleeps, action: warn, names: time.sleep}\n"
    "waivers: [{rule: no-eval, user: ana, until: 2027-03-01}]\n";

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

static void a_waiver_lasts_through_its_last_day_in_utc(void **state)
{
    const int64_t second_of_march_us = INT64_C(1803945600000000);
    AUTO_GATE struct gate *gate = new_gate();
    struct gate_request request = {
        .code = bytes_of("eval"), .user = "ana", .time_us = second_of_march_us - 1};
    AUTO_VERDICT struct verdict in_time = gate_check(gate, &request);

    (void)state;
    assert_true(in_time.allowed);
    assert_int_equal(in_time.findings.items[0].action, ACTION_WAIVED);
    request.time_us++;
    AUTO_VERDICT struct verdict too_late = gate_check(gate, &request);
    assert_false(too_late.allowed);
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

/* Returns the length of the change, which it applies. */
static size_t run_in(struct gate *gate, json_t *context, const char *code)
{
    AUTO_VERDICT struct verdict verdict = gate_check(
        gate, &(struct gate_request){.code = bytes_of(code), .context = context, .wants_change = true});
    AUTO_BUFFER struct buffer text = {0};

    assert_true(verdict.allowed);
    json_append(&text, verdict.context);
    session_context_apply(context, verdict.context);
    return text.length;
}

static void a_change_does_not_grow_with_the_session(void **state)
{
    const int first = 1000;
    const size_t digits_of_size = 4;
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_JSON json_t *context = json_object();
    size_t first_length = 0;

    (void)state;
    for (int i = first; i < 2 * first; i++) {
        AUTO_FREE char *code =
            xasprintf("import json as j%d\nx%d = 'a'\ndef f(): return shared.y%d", i, i, i);
        size_t length = run_in(gate, context, code);

        first_length = first_length ? first_length : length;
        assert_true(length <= first_length + digits_of_size);
    }
    assert_int_equal(run_in(gate, context, "import json as j1000\ndef f(): return shared.y1000"),
                     strlen("{}"));
    assert_in_range(session_context_size(context), json_dumpb(context, NULL, 0, JSON_COMPACT) - 64,
                    json_dumpb(context, NULL, 0, JSON_COMPACT));
}

/* `line` has a %d, or none. */
static char *repeat(const char *start, const char *line, int count)
{
    struct buffer text = {0};
    const char *mark = strstr(line, "%d");

    buffer_append_string(&text, start);
    for (int i = 0; i < count; i++) {
        if (mark)
            buffer_printf(&text, "%.*s%d", (int)(mark - line), line, i);
        buffer_append_string(&text, mark ? mark + strlen("%d") : line);
    }
    return buffer_take(&text);
}

static void a_full_context_loses_its_texts_and_then_takes_no_more(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_JSON json_t *context = json_object();
    AUTO_FREE char *start = repeat("import time as t\ntext = '", "a", 250);
    AUTO_FREE char *quoted = xasprintf("%s'\n", start);
    AUTO_FREE char *texts = repeat(quoted, "x%d = text\n", 8000);
    AUTO_FREE char *long_name = repeat("", "n", 2 * MIB);
    AUTO_FREE char *too_much = xasprintf("%s = 1", long_name);

    (void)state;
    run_in(gate, context, texts);
    assert_true(session_context_size(context) < MIB);

    AUTO_VERDICT struct verdict kept =
        gate_check(gate, &(struct gate_request){.code = bytes_of("t.sleep"), .context = context});
    assert_int_equal(kept.findings.count, 1);
    AUTO_VERDICT struct verdict refused =
        gate_check(gate, &(struct gate_request){.code = bytes_of(too_much), .context = context});
    assert_non_null(strstr(refused.error.value.data, "too many global names"));
}

static void a_gate_that_gives_up_allows_nothing(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_FREE char *code = repeat("", "x%d = y\n", 2000);
    atomic_bool is_cancelled = true;
    const struct gate_request requests[] = {{.code = bytes_of(code), .give_up_at_us = 1},
                                            {.code = bytes_of(code), .is_cancelled = &is_cancelled}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        AUTO_VERDICT struct verdict verdict = gate_check(gate, &requests[i]);

        assert_true(verdict.gave_up);
        assert_false(verdict.allowed);
    }
    AUTO_VERDICT struct verdict afterwards = check(gate, code);
    assert_true(afterwards.allowed);
}

static void the_first_of_very_many_syntax_errors_is_found(void **state)
{
    AUTO_GATE struct gate *gate = new_gate();
    AUTO_FREE char *code = repeat("x = 1\n", "1 1\n", 200000);
    AUTO_VERDICT struct verdict verdict = check(gate, code);

    (void)state;
    assert_string_equal(verdict.error.name.data, "SyntaxError");
    assert_int_equal(verdict.findings.items[0].line, 2);
}

static void very_many_files_do_not_give_as_many_findings(void **state)
{
    enum {
        COUNT = 1000
    };
    AUTO_GATE struct gate *gate = new_gate();
    const char *names[COUNT];
    struct bytes files[COUNT];

    (void)state;
    for (size_t i = 0; i < COUNT; i++) {
        names[i] = "a.py";
        files[i] = bytes_of(i < 700 ? "from time import sleep" : "eval");
    }
    AUTO_VERDICT struct verdict verdict = gate_check(
        gate, &(struct gate_request){.code = bytes_of(""), .file_names = {names, COUNT}, .files = files});
    assert_false(verdict.allowed);
    assert_int_equal(verdict.findings.count, 600);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rejection_says_why_and_leaves_no_context),
        cmocka_unit_test(a_waiver_lasts_through_its_last_day_in_utc),
        cmocka_unit_test(a_warning_does_not_reject),
        cmocka_unit_test(code_that_does_not_parse_is_rejected_with_a_hint),
        cmocka_unit_test(files_are_checked_too_and_nothing_is_listed_twice),
        cmocka_unit_test(a_gate_that_is_off_only_normalises),
        cmocka_unit_test(a_change_does_not_grow_with_the_session),
        cmocka_unit_test(a_full_context_loses_its_texts_and_then_takes_no_more),
        cmocka_unit_test(a_gate_that_gives_up_allows_nothing),
        cmocka_unit_test(the_first_of_very_many_syntax_errors_is_found),
        cmocka_unit_test(very_many_files_do_not_give_as_many_findings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
