#include "tests/unit/unit.h"

#include <string.h>

#include "replay/namespace/isolation.h"

static const struct isolation_facts host = {
    {1, 2, 3, 4, 5, 6}, .root_device = 1, .has_other_interface = true};
static const struct isolation_facts isolated = {
    {11, 12, 13, 14, 15, 16}, .root_device = 2, .root_is_tmpfs = true};

static void assert_refused(const struct isolation_facts *inside, const char *reason)
{
    struct error err;

    assert_int_equal(isolation_check(inside, &host, &err), -1);
    assert_non_null(strstr(err.message, reason));
}

static void a_whole_test_namespace_is_accepted(void **state)
{
    struct error err;

    (void)state;
    assert_int_equal(isolation_check(&isolated, &host, &err), 0);
}

static void any_shared_namespace_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < ISOLATION_NAMESPACE_COUNT; i++) {
        struct isolation_facts inside = isolated;

        inside.namespaces[i] = host.namespaces[i];
        assert_refused(&inside, "namespace");
    }
}

static void a_real_root_a_way_out_or_real_privilege_is_refused(void **state)
{
    struct isolation_facts inside[] = {isolated, isolated, isolated, isolated};

    (void)state;
    inside[0].root_device = host.root_device;
    assert_refused(&inside[0], "root folder");
    inside[1].root_is_tmpfs = false;
    assert_refused(&inside[1], "root folder");
    inside[2].has_other_interface = true;
    assert_refused(&inside[2], "interface");
    inside[3].is_machine_root = true;
    assert_refused(&inside[3], "machine's root");
}

static void this_process_is_not_apart_from_itself(void **state)
{
    struct isolation_facts first;
    struct isolation_facts second;
    struct error err;

    (void)state;
    assert_int_equal(isolation_read(&first, &err), 0);
    assert_int_equal(isolation_read(&second, &err), 0);
    assert_int_equal(isolation_check(&first, &second, &err), -1);
    assert_non_null(strstr(err.message, "mnt namespace"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_test_namespace_is_accepted),
        cmocka_unit_test(any_shared_namespace_is_refused),
        cmocka_unit_test(a_real_root_a_way_out_or_real_privilege_is_refused),
        cmocka_unit_test(this_process_is_not_apart_from_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
