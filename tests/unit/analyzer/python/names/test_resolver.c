/* Imports, aliases, and values that leave the resolver's sight. */
#include "tests/unit/analyzer/python/names/resolve.h"

static void each_step_of_a_dotted_name_is_a_reference(void **state)
{
    (void)state;
    assert_names("import os\nos.path.join", "1:8 os, 2:1 os, 2:1 os.path, 2:1 os.path.join");
}

static void an_import_binds_its_alias(void **state)
{
    (void)state;
    assert_calls("import os.path as p\np.join()", "2:1 os.path.join");
    assert_calls("from os import system as run\nrun()", "2:1 os.system");
    assert_calls("import os as o\nos()", "");
}

static void a_from_import_counts_as_importing_the_submodule(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_IMPORT, "*", "import a.b\nfrom c import d, e as f",
                      "1:8 a.b, 2:15 c.d, 2:18 c.e");
    assert_references(NULL, REFERENCE_IMPORT, "*", "from . import d", "");
}

static void a_star_import_may_bind_any_global(void **state)
{
    (void)state;
    assert_calls("from os import *\nsystem()", "2:1 os.system");
    assert_calls("from os import *\nsystem = 1\nsystem()", "3:1 os.system (guess)");
}

static void an_alias_holds_whatever_the_order_of_statements(void **state)
{
    (void)state;
    assert_calls("b()\nb = a\na = eval", "1:1 builtins.eval");
}

static void unpacking_pairs_each_target_with_its_value(void **state)
{
    (void)state;
    assert_calls("a, (b, c) = len, (eval, abs)\nb()", "2:1 builtins.eval");
}

static void loops_defaults_walruses_and_patterns_bind_aliases(void **state)
{
    (void)state;
    assert_calls("for f in [eval]: f()", "1:18 builtins.eval");
    assert_calls("def g(f=eval): f()", "1:16 builtins.eval");
    assert_calls("(f := eval)\nf()", "2:1 builtins.eval");
    assert_calls("match eval:\n    case f: f()", "2:13 builtins.eval");
}

static void a_conditional_stands_for_both_values_and_not_its_condition(void **state)
{
    (void)state;
    assert_calls("f = eval if len else exec\nf()", "2:1 builtins.eval, 2:1 builtins.exec");
}

static void a_module_also_has_its_usual_name(void **state)
{
    (void)state;
    assert_calls("import posix\nposix.system()", "2:1 os.system, 2:1 posix.system");
}

static void a_module_is_found_as_an_attribute_with_less_and_less_certainty(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_CALL, "os.*", "import shutil\nshutil.os.system()",
                      "2:1 os.system, 2:1 os.system (guess)");
    assert_references(NULL, REFERENCE_CALL, "requests.*", "import lib\nlib.requests.get()",
                      "2:1 requests.get (likely)");
    assert_references(NULL, REFERENCE_CALL, "os.*", "row.os.system()", "1:1 os.system (guess)");
}

static void the_result_of_a_call_has_a_name_only_if_a_rule_mentions_it(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_CALL, "*.run", "import cProfile\ncProfile.Profile().run()",
                      "2:1 cProfile.Profile().run");
    assert_references(NULL, REFERENCE_CALL, "*.run", "import cProfile\ncProfile.Other().run()", "2:1 ?.run");
}

static void names_are_compared_after_nfkc(void **state)
{
    (void)state;
    assert_calls("é = 1; ｅval()", "1:8 builtins.eval");
}

static void a_value_escapes_when_it_is_passed_stored_or_returned(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_ESCAPE, "os", "import os\nf(os)\nx = [os]\ndef g(): return os",
                      "2:3 os, 3:6 os, 4:17 os");
}

static void a_value_that_is_only_looked_at_does_not_escape(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_ESCAPE, "os", "import os\nm = os\nprint(os)\nos is None\nos.sep", "");
    assert_references(NULL, REFERENCE_ESCAPE, "os", "import os\nprint = f\nprint(os)", "3:7 os");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_of_a_dotted_name_is_a_reference),
        cmocka_unit_test(an_import_binds_its_alias),
        cmocka_unit_test(a_from_import_counts_as_importing_the_submodule),
        cmocka_unit_test(a_star_import_may_bind_any_global),
        cmocka_unit_test(an_alias_holds_whatever_the_order_of_statements),
        cmocka_unit_test(unpacking_pairs_each_target_with_its_value),
        cmocka_unit_test(loops_defaults_walruses_and_patterns_bind_aliases),
        cmocka_unit_test(a_conditional_stands_for_both_values_and_not_its_condition),
        cmocka_unit_test(a_module_also_has_its_usual_name),
        cmocka_unit_test(a_module_is_found_as_an_attribute_with_less_and_less_certainty),
        cmocka_unit_test(the_result_of_a_call_has_a_name_only_if_a_rule_mentions_it),
        cmocka_unit_test(names_are_compared_after_nfkc),
        cmocka_unit_test(a_value_escapes_when_it_is_passed_stored_or_returned),
        cmocka_unit_test(a_value_that_is_only_looked_at_does_not_escape),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
