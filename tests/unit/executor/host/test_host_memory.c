#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>

#include "executor/host/memory.h"

#define MEMINFO "MemTotal:  8388608 kB\nMemFree:  1024 kB\nMemAvailable:  4194304 kB\n"

/* Reads the cgroup a/b, among files that are given as a path and a text each. */
static struct memory_message read_from(bool unified, const char *const *files)
{
    char folder[] = "/tmp/lockgate-test-XXXXXX";
    AUTO_CLOSE int dir_fd = open(mkdtemp(folder), O_PATH | O_CLOEXEC);
    AUTO_FREE char *meminfo = xasprintf("%s/meminfo", folder);
    AUTO_FREE char *cgroup = xasprintf("%s/a/b", folder);

    io_make_folders(dir_fd, "a/b", 0700, IGNORE_ERROR);
    io_create_file(dir_fd, "a/cgroup.procs", bytes_of(""), 0600, IGNORE_ERROR);
    io_create_file(dir_fd, "a/b/cgroup.procs", bytes_of(""), 0600, IGNORE_ERROR);
    for (; *files; files += 2)
        assert_int_equal(io_create_file(dir_fd, files[0], bytes_of(files[1]), 0600, IGNORE_ERROR), 0);
    struct host_memory *host = host_memory_open_at(meminfo, cgroup, unified);
    io_remove_tree(folder);

    struct memory_message figures = host_memory_read(host);
    host_memory_close(host);
    return figures;
}

static void without_a_limit_it_is_the_hosts_less_the_reserve(void **state)
{
    struct memory_message figures = read_from(true, WORDS("meminfo", MEMINFO, "a/b/memory.max", "max\n"));

    (void)state;
    assert_int_equal(figures.total_mib, 8192);
    assert_int_equal(figures.available_mib, 4096 - 512);
    assert_int_equal(read_from(true, WORDS("other", "")).total_mib, 0);
}

static void a_fuller_cgroup_further_up_counts_and_its_cache_is_available(void **state)
{
    struct memory_message figures =
        read_from(true, WORDS("meminfo", MEMINFO, "a/b/memory.high", "838860800\n", "a/b/memory.current",
                              "0\n", "a/memory.max", "1048576000\n", "a/memory.current", "943718400\n",
                              "a/memory.stat", "anon 1\ninactive_file 104857600\nactive_file 52428800\n"));

    (void)state;
    assert_int_equal(figures.total_mib, 800);
    assert_int_equal(figures.available_mib, 1000 - 900 + 150 - 100);
}

static void cgroup_v1_is_read_too_and_nothing_is_below_zero(void **state)
{
    struct memory_message figures = read_from(
        false, WORDS("meminfo", MEMINFO, "a/memory.limit_in_bytes", "9223372036854771712\n",
                     "a/b/memory.limit_in_bytes", "838860800\n", "a/b/memory.usage_in_bytes", "838860800\n",
                     "a/b/memory.stat", "cache 1\ninactive_file 838860800\ntotal_inactive_file 1048576\n"));

    (void)state;
    assert_int_equal(figures.total_mib, 800);
    assert_int_equal(figures.available_mib, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_limit_it_is_the_hosts_less_the_reserve),
        cmocka_unit_test(a_fuller_cgroup_further_up_counts_and_its_cache_is_available),
        cmocka_unit_test(cgroup_v1_is_read_too_and_nothing_is_below_zero),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
