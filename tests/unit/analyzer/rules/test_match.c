#include "analyzer/rules/rule_set.h"
#include "tests/unit/unit.h"

/* `matchers` is the YAML of one rule. `wanted` is its findings, as "LINE:COLUMN NAME, ...". */
#define assert_fires(matchers, code, wanted)                   \
    do {                                                       \
        AUTO_FREE char *found = list_findings(matchers, code); \
        assert_string_equal(found, wanted);                    \
    } while (0)

static char *list_findings(const char *matchers, const char *code)
{
    AUTO_FREE char *yaml = xasprintf("rules: [{id: tested, %s}]", matchers);
    struct buffer list = {0};
    struct error err;
    AUTO_JSON json_t *set = rule_set_parse("rules.yaml", bytes_of(yaml), &err);
    AUTO_GATE struct gate *gate = set ? gate_new(set, &err) : NULL;

    if (!gate)
        fail_msg("%s", err.message);
    AUTO_VERDICT struct verdict verdict = gate_check(gate, &(struct gate_request){.code = bytes_of(code)});
    FOR_EACH (finding, verdict.findings) {
        assert_string_equal(finding->rule, "tested");
        buffer_printf(&list, "%s%lld:%lld%s%s", list.length > 0 ? ", " : "", (long long)finding->line,
                      (long long)finding->column, finding->name ? " " : "",
                      finding->name ? finding->name : "");
    }
    return buffer_take(&list);
}

static void names_fires_on_any_reference_called_or_not(void **state)
{
    const char *rule = "names: os.system";

    (void)state;
    assert_fires(rule, "import os\nrun = os.system\nrun()", "2:7 os.system, 3:1 os.system");
    assert_fires(rule, "import os\nos.systems\nsystem()\nx.system()", "");
}

static void names_fires_on_importing_the_name(void **state)
{
    const char *rule = "names: os.system";

    (void)state;
    assert_fires(rule, "from os import sep, system", "1:21 os.system");
    assert_fires(rule, "import os", "");
}

static void a_result_stands_for_its_elements_too(void **state)
{
    const char *rule = "names: 'a.find().load'";

    (void)state;
    assert_fires(rule, "import a\nfor each in a.find():\n    each.load", "3:5 a.find().load");
    assert_fires(rule, "import a\nlist(a.find())[0].load", "2:1 a.find().load");
    assert_fires(rule, "import a\nlen(a.find()).load\nother[a.find()].load", "");
}

static void a_star_may_be_in_the_first_part_of_a_name(void **state)
{
    (void)state;
    assert_fires("names: ['a*.x', a.y]", "import a, ab\na.x, ab.x, a.y, ab.y", "2:1 a.x, 2:6 ab.x, 2:12 a.y");
}

static void a_star_in_a_name_spans_dots(void **state)
{
    const char *rule = "names: 'os.*n'";

    (void)state;
    assert_fires(rule, "import os\nos.path.join\nos.sep", "2:1 os.path.join");
}

static void a_guessed_module_counts_only_for_a_named_member(void **state)
{
    (void)state;
    assert_fires("names: os.system", "row.os.system", "1:1 os.system");
    assert_fires("names: 'os.*'", "row.os.system", "");
}

static void imports_fires_on_a_module_and_those_beneath_it(void **state)
{
    const char *rule = "imports: http";

    (void)state;
    assert_fires(rule, "import json, http.client\nfrom http import server",
                 "1:14 http.client, 2:18 http.server");
    assert_fires(rule, "import httpx\nfrom . import http\nhttp = 1", "");
}

static void imports_fires_on_a_submodule_reached_as_an_attribute(void **state)
{
    const char *rule = "imports: urllib.request";

    (void)state;
    assert_fires(rule, "import urllib\nurllib.request.urlopen", "2:1 urllib.request");
    assert_fires(rule, "import urllib\nurllib.parse.quote", "");
    assert_fires(rule, "import urllib.request\nurllib.request.urlopen", "1:8 urllib.request");
}

static void attributes_fires_on_any_object(void **state)
{
    const char *rule = "attributes: __globals__";

    (void)state;
    assert_fires(rule, "f().__globals__\ngetattr(f, '__globals__')", "1:5 __globals__, 2:12 __globals__");
    assert_fires(rule, "__globals__\nf(__globals__=1)\n'__globals__'", "");
}

static void escapes_fires_where_a_value_leaves_sight(void **state)
{
    const char *rule = "escapes: os";

    (void)state;
    assert_fires(rule, "import os\nf(os)\nos.__dict__", "2:3 os, 3:1 os");
    assert_fires(rule, "from os import *", "1:6 os");
    assert_fires(rule, "import os\nm = os\nm.sep\nf(row.os)", "");
}

static void calls_with_only_a_name_needs_a_call(void **state)
{
    const char *rule = "calls: {name: builtins.open}";

    (void)state;
    assert_fires(rule, "f = open\nf()", "2:1 builtins.open");
    assert_fires(rule, "f = open\ng(open, 'x')", "");
}

static void calls_may_ask_only_that_an_argument_is_given(void **state)
{
    const char *rule = "calls: {name: builtins.open, keyword: opener}";

    (void)state;
    assert_fires(rule, "open(a, opener=f)", "1:1 builtins.open");
    assert_fires(rule, "open(a, f)", "");
}

static void calls_matches_an_argument_by_position_or_keyword(void **state)
{
    const char *rule = "calls: {name: builtins.open, position: 0, keyword: file, matches: '/etc/*'}";

    (void)state;
    assert_fires(rule, "open('/etc/' + a)\nopen(file='/etc/a')", "1:1 builtins.open, 2:1 builtins.open");
    assert_fires(rule, "open(*['/etc/a'])\nopen(**{'file': '/etc/a'})",
                 "1:1 builtins.open, 2:1 builtins.open");
    assert_fires(rule, "open('/tmp/a', '/etc/a')\nopen(a)", "");
}

static void calls_follows_a_function_that_is_handed_on_with_its_arguments(void **state)
{
    const char *rule = "calls: {name: builtins.open, position: 0, matches: '/etc/*'}";

    (void)state;
    assert_fires(rule, "partial(open, '/etc/a')", "1:9 builtins.open");
    assert_fires(rule, "partial(open, '/tmp/a')", "");
}

static void calls_equals_compares_as_python_does(void **state)
{
    (void)state;
    assert_fires("calls: {name: '*.run', keyword: shell, equals: true}",
                 "a.run(shell=True)\na.run(shell=1)\na.run(shell=False)\na.run(shell='True')",
                 "1:1 .run, 2:1 .run");
    assert_fires("calls: {name: '*.chmod', position: 0, equals: 0o777}", "a.chmod(511)\na.chmod(777)",
                 "1:1 .chmod");
    assert_fires("calls: {name: '*.wait', position: 0, equals: None}", "a.wait(0)\na.wait(None)",
                 "2:1 .wait");
    assert_fires("calls: {name: '*.open', position: 0, equals: w}", "a.open('wb')\na.open('w')", "2:1 .open");
}

static void calls_is_string_fires_on_any_text(void **state)
{
    const char *rule = "calls: {name: '*.query', position: 0, is: string}";

    (void)state;
    assert_fires(rule, "a.query('x')\na.query(f'{x}')", "1:1 .query, 2:1 .query");
    assert_fires(rule, "a.query(1)\na.query(x)\nquery('x')", "");
}

static void calls_is_computed_fires_unless_the_value_is_known(void **state)
{
    const char *rule = "calls: {name: builtins.open, position: 0, is: computed}";

    (void)state;
    assert_fires(rule, "open(a)\nopen(*a)\nf(open)",
                 "1:1 builtins.open, 2:1 builtins.open, 3:3 builtins.open");
    assert_fires(rule, "a = 'x'\nopen(a + 'y')\nopen()", "");
}

static void query_fires_at_the_captured_node(void **state)
{
    const char *rule = "query: '(while_statement condition: (true) @match)'";

    (void)state;
    assert_fires(rule, "while x: pass\nwhile True: pass", "2:7");
    assert_fires(rule, "'while True: pass'", "");
}

static void query_predicates_compare_the_real_text(void **state)
{
    (void)state;
    assert_fires("query: '((identifier) @match (#eq? @match \"ab\"))'", "ab, a1, c", "1:1");
    assert_fires("query: '((identifier) @match (#not-eq? @match \"ab\"))'", "ab, a1, c", "1:5, 1:9");
    assert_fires("query: '((identifier) @match (#not-eq? @match \"\"))'", "a if b else c", "1:1, 1:6, 1:13");
    assert_fires("query: '((identifier) @match (#match? @match \"^a[0-9]\"))'", "ab, a1, c", "1:5");
    assert_fires("query: '((identifier) @match (#not-match? @match \"^a\"))'", "ab, a1, c", "1:9");
    assert_fires("query: '((identifier) @match (#any-of? @match \"ab\" \"c\"))'", "ab, a1, c", "1:1, 1:9");
    assert_fires("query: '((identifier) @match (#not-any-of? @match \"ab\" \"c\"))'", "ab, a1, c", "1:5");
}

static void except_turns_imports_into_an_allow_list(void **state)
{
    const char *rule = "imports: '*', except: [math, 'num*']";

    (void)state;
    assert_fires(rule, "import math, numpy.linalg, os", "1:28 os");
}

static void except_spares_the_whole_of_a_dotted_name(void **state)
{
    const char *rule = "names: 'os.*', except: os.path.join";

    (void)state;
    assert_fires(rule, "import os\nos.path.join\nos.path.isdir", "3:1 os.path.isdir");
}

static void a_rule_fires_once_at_a_place_however_many_matchers_fit(void **state)
{
    const char *rule = "names: builtins.eval, calls: {name: builtins.eval}";

    (void)state;
    assert_fires(rule, "eval(x)", "1:1 builtins.eval");
}

static void a_position_is_in_the_submitted_text(void **state)
{
    const char *rule = "names: builtins.eval";

    (void)state;
    assert_fires(rule, "```python\n    é = eval\n```", "2:9 builtins.eval");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_fires_on_any_reference_called_or_not),
        cmocka_unit_test(names_fires_on_importing_the_name),
        cmocka_unit_test(a_result_stands_for_its_elements_too),
        cmocka_unit_test(a_star_may_be_in_the_first_part_of_a_name),
        cmocka_unit_test(a_star_in_a_name_spans_dots),
        cmocka_unit_test(a_guessed_module_counts_only_for_a_named_member),
        cmocka_unit_test(imports_fires_on_a_module_and_those_beneath_it),
        cmocka_unit_test(imports_fires_on_a_submodule_reached_as_an_attribute),
        cmocka_unit_test(attributes_fires_on_any_object),
        cmocka_unit_test(escapes_fires_where_a_value_leaves_sight),
        cmocka_unit_test(calls_with_only_a_name_needs_a_call),
        cmocka_unit_test(calls_may_ask_only_that_an_argument_is_given),
        cmocka_unit_test(calls_matches_an_argument_by_position_or_keyword),
        cmocka_unit_test(calls_follows_a_function_that_is_handed_on_with_its_arguments),
        cmocka_unit_test(calls_equals_compares_as_python_does),
        cmocka_unit_test(calls_is_string_fires_on_any_text),
        cmocka_unit_test(calls_is_computed_fires_unless_the_value_is_known),
        cmocka_unit_test(query_fires_at_the_captured_node),
        cmocka_unit_test(query_predicates_compare_the_real_text),
        cmocka_unit_test(except_turns_imports_into_an_allow_list),
        cmocka_unit_test(except_spares_the_whole_of_a_dotted_name),
        cmocka_unit_test(a_rule_fires_once_at_a_place_however_many_matchers_fit),
        cmocka_unit_test(a_position_is_in_the_submitted_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
