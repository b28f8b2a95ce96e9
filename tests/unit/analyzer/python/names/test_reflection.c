#include "tests/unit/analyzer/python/names/resolve.h"

static void getattr_reads_a_constant_name(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_NAME, "os.*", "import os\nname = 'sys' + 'tem'\ngetattr(os, name)",
                      "3:13 os.system");
    assert_references(NULL, REFERENCE_NAME, "os.*", "import os\nhasattr(os, 'system')", "");
}

static void getattr_is_known_by_any_alias(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_CALL, "os.*", "import os\ng = getattr\ng(os, 'system')()",
                      "3:1 os.system");
}

static void getattr_may_give_its_default(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_CALL, "*.eval", "getattr(x, 'y', eval)()", "1:1 builtins.eval");
}

static void an_object_escapes_only_if_the_name_is_not_known(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_ESCAPE, "os", "import os\ngetattr(os, name)", "2:9 os");
    assert_references(NULL, REFERENCE_ESCAPE, "os", "import os\ngetattr(os, 'sep')", "");
}

static void operator_getters_read_their_paths(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_NAME, "os.*",
                      "import os, operator\noperator.attrgetter('path.join')(os)",
                      "2:21 os.path, 2:21 os.path.join");
    assert_references(NULL, REFERENCE_NAME, "os.*",
                      "import os, operator\noperator.methodcaller('system', 'popen')(os)", "2:23 os.system");
}

static void a_key_of_a_namespace_is_an_attribute(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_NAME, "os.s*",
                      "import os\nos.__dict__['system']\nvars(os).get('spawnl')",
                      "2:13 os.system, 3:14 os.spawnl");
}

static void a_key_of_globals_is_a_variable(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_CALL, "os.*", "import os as m\nglobals()['m'].system()",
                      "2:1 os.system");
}

static void format_fields_read_attributes(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_NAME, "os.*", "import os\n'{0.environ}'.format(os)", "2:1 os.environ");
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "'{x.__class__}'.format_map(y)", "1:1 __class__");
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "'{{x.__class__}}'.format(y)", "");
}

static void a_class_pattern_reads_attributes(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "match f:\n    case object(__globals__=g): pass",
                      "2:17 __globals__");
}

static void a_dunder_string_counts_only_in_code_that_reads_unknown_names(void **state)
{
    (void)state;
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "a = ['__globals__']\ngetattr(f, name)",
                      "1:6 __globals__");
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "a = ['__globals__']", "");
    assert_references(NULL, REFERENCE_ATTRIBUTE, "__*__", "a == '__globals__'\ngetattr(f, name)", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(getattr_reads_a_constant_name),
        cmocka_unit_test(getattr_is_known_by_any_alias),
        cmocka_unit_test(getattr_may_give_its_default),
        cmocka_unit_test(an_object_escapes_only_if_the_name_is_not_known),
        cmocka_unit_test(operator_getters_read_their_paths),
        cmocka_unit_test(a_key_of_a_namespace_is_an_attribute),
        cmocka_unit_test(a_key_of_globals_is_a_variable),
        cmocka_unit_test(format_fields_read_attributes),
        cmocka_unit_test(a_class_pattern_reads_attributes),
        cmocka_unit_test(a_dunder_string_counts_only_in_code_that_reads_unknown_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
