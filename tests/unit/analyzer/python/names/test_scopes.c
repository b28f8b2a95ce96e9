#include "tests/unit/analyzer/python/names/resolve.h"

static void a_local_hides_a_builtin_only_in_its_function(void **state)
{
    (void)state;
    assert_calls("def f(eval): eval()\neval()", "2:1 builtins.eval");
    assert_calls("def f():\n    eval()\n    eval = 1", "");
}

static void a_global_or_a_class_variable_hides_no_builtin(void **state)
{
    (void)state;
    assert_calls("eval = 1\neval()", "2:1 builtins.eval");
    assert_calls("class C:\n    eval = 1\n    eval()", "3:5 builtins.eval");
}

static void an_inner_function_sees_the_outer_ones_variables(void **state)
{
    (void)state;
    assert_calls("def f():\n    m = eval\n    def g(): m()\nm()", "3:14 builtins.eval");
}

static void a_method_does_not_see_its_class_variables(void **state)
{
    (void)state;
    assert_calls("class C:\n    m = eval\n    m()\n    def f(self): m()", "3:5 builtins.eval");
}

static void global_sends_a_binding_to_the_module(void **state)
{
    (void)state;
    assert_calls("def f():\n    global m\n    m = eval\nm()", "4:1 builtins.eval");
}

static void nonlocal_sends_a_binding_to_the_outer_function(void **state)
{
    (void)state;
    assert_calls("def f():\n    m = 1\n    def g():\n        nonlocal m\n        m = eval\n    m()\nm()",
                 "6:5 builtins.eval");
}

static void defaults_and_a_first_iterable_are_read_outside(void **state)
{
    (void)state;
    assert_calls("def f(eval=eval()): pass", "1:12 builtins.eval");
    assert_calls("[eval() for eval in eval()]", "1:21 builtins.eval");
}

static void a_walrus_binds_outside_its_comprehension(void **state)
{
    (void)state;
    assert_calls("[(m := eval) for n in [exec]]\nm()\nn()", "2:1 builtins.eval");
}

static void private_names_are_mangled_in_a_class(void **state)
{
    (void)state;
    assert_calls("_C__m = eval\n__m = exec\nclass C:\n    def f(self): __m()", "4:18 builtins.eval");
}

static void keywords_and_attributes_are_not_variables(void **state)
{
    (void)state;
    assert_names("f(eval=1).exec", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_local_hides_a_builtin_only_in_its_function),
        cmocka_unit_test(a_global_or_a_class_variable_hides_no_builtin),
        cmocka_unit_test(an_inner_function_sees_the_outer_ones_variables),
        cmocka_unit_test(a_method_does_not_see_its_class_variables),
        cmocka_unit_test(global_sends_a_binding_to_the_module),
        cmocka_unit_test(nonlocal_sends_a_binding_to_the_outer_function),
        cmocka_unit_test(defaults_and_a_first_iterable_are_read_outside),
        cmocka_unit_test(a_walrus_binds_outside_its_comprehension),
        cmocka_unit_test(private_names_are_mangled_in_a_class),
        cmocka_unit_test(keywords_and_attributes_are_not_variables),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
