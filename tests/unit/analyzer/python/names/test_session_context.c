#include "tests/unit/analyzer/python/names/resolve.h"

static void run_block(json_t *context, const char *code)
{
    free(list_references(context, NULL, REFERENCE_NAME, "", code));
}

static void a_global_keeps_its_names_in_later_blocks(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "import os as m");
    run_block(context, "run = m.system");
    assert_references(context, REFERENCE_CALL, "*", "run()", "1:1 os.system");
    assert_calls("run()", "");
}

static void a_local_is_not_remembered(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "def f():\n    m = eval");
    assert_references(context, REFERENCE_CALL, "*", "m()", "");
}

static void a_later_assignment_takes_no_name_away(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "m = eval");
    run_block(context, "m = exec");
    assert_references(context, REFERENCE_CALL, "*", "m()", "1:1 builtins.eval, 1:1 builtins.exec");
}

static void star_imports_are_remembered(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "from os import *");
    assert_references(context, REFERENCE_CALL, "*", "system()", "1:1 os.system");
}

static void texts_are_remembered(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "import os\nname = 'sys'");
    assert_references(context, REFERENCE_NAME, "os.*", "getattr(os, name + 'tem')", "1:13 os.system");
}

static void a_later_binding_meets_what_an_earlier_function_reads(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "def f(): o.system()\np.popen()");
    assert_references(context, REFERENCE_NAME, "os.*", "import os as o, os as p", "1:14 os.system");
}

static void a_later_binding_escapes_through_an_earlier_function(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    run_block(context, "def f(): return o");
    assert_references(context, REFERENCE_ESCAPE, "*", "import os as o", "1:14 os");
}

static void a_block_sees_the_globals_of_an_uploaded_file(void **state)
{
    AUTO_JSON json_t *context = json_object();

    (void)state;
    free(list_references(context, "lib/helper.py", REFERENCE_NAME, "", "from os import system as go"));
    assert_references(context, REFERENCE_CALL, "*", "import helper\nhelper.go()",
                      "2:1 helper.go, 2:1 os.system");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_global_keeps_its_names_in_later_blocks),
        cmocka_unit_test(a_local_is_not_remembered),
        cmocka_unit_test(a_later_assignment_takes_no_name_away),
        cmocka_unit_test(star_imports_are_remembered),
        cmocka_unit_test(texts_are_remembered),
        cmocka_unit_test(a_later_binding_meets_what_an_earlier_function_reads),
        cmocka_unit_test(a_later_binding_escapes_through_an_earlier_function),
        cmocka_unit_test(a_block_sees_the_globals_of_an_uploaded_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
