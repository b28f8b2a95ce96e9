#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "common/io.h"
#include "doctor/advice.h"
#include "tests/unit/unit.h"

#define APPARMOR "proc/sys/kernel/apparmor_restrict_unprivileged_userns"

/* The advice for a host that has only this file; "" for none. */
static const char *advice_on_host(const char *topic, const char *path, const char *content)
{
    char root[] = "/tmp/lockgate-test-XXXXXX";
    AUTO_CLOSE int root_fd = mkdtemp(root) ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_FREE char *copy = xstrdup(path);
    struct error err;

    assert_int_equal(io_make_folders(root_fd, dirname(copy), 0700, &err), 0);
    assert_int_equal(io_create_file(root_fd, path, bytes_of(content), 0600, &err), 0);
    const char *text = advice_find(topic, root_fd);
    io_remove_tree(root);
    return text ? text : "";
}

static void ubuntu_is_told_about_apparmor_only_while_it_restricts(void **state)
{
    (void)state;
    assert_non_null(strstr(advice_on_host(ADVICE_START, APPARMOR, "1\n"), "apparmor_parser"));
    assert_string_equal(advice_on_host(ADVICE_START, APPARMOR, "0\n"), "");
}

static void a_container_is_told_its_flags(void **state)
{
    (void)state;
    assert_non_null(strstr(advice_on_host(ADVICE_START, ".dockerenv", ""), "systempaths=unconfined"));
    assert_non_null(strstr(advice_on_host("cgroups", "run/.containerenv", ""), "--cgroupns=private"));
}

static void the_fix_for_cgroups_depends_on_their_version(void **state)
{
    (void)state;
    assert_non_null(
        strstr(advice_on_host("cgroups", "sys/fs/cgroup/cgroup.controllers", ""), "Delegate=yes"));
    assert_non_null(strstr(advice_on_host("cgroups", "sys/fs/cgroup/memory/tasks", ""), "cgroup v1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ubuntu_is_told_about_apparmor_only_while_it_restricts),
        cmocka_unit_test(a_container_is_told_its_flags),
        cmocka_unit_test(the_fix_for_cgroups_depends_on_their_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
