/* These describe the sandbox and not the host, since libraries size themselves by them. */
#include "executor/backends/machine_root.h"

#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/backends/net_databases.h"
#include "executor/backends/workspace_root.h"
#include "executor/guest/jail/spec.h"

#define CGROUP "/sys/fs/cgroup"

enum {
    CPU_PERIOD_US = 100000, /* the kernel's default */
    LAST_LINKED_PID = 255,
};

// clang-format off
static const struct root_item made_up[] = {
    {ITEM_FOLDER, "/tmp", ""},
    {ITEM_FOLDER, SANDBOX_WORKSPACE_DIR, ""},
    {ITEM_FOLDER, SANDBOX_SCRATCH_DIR, ""},
    {ITEM_FOLDER, SANDBOX_PROCESS_DIR, ""},
    {ITEM_LINK, SANDBOX_USER_DIR, SANDBOX_WORKSPACE_DIR}, /* where programs written for E2B look */
    {ITEM_DEVICE, "/dev/null", ""},
    {ITEM_DEVICE, "/dev/zero", ""},
    {ITEM_DEVICE, "/dev/random", ""},
    {ITEM_DEVICE, "/dev/urandom", ""},
    {ITEM_LINK, "/proc/self", SANDBOX_PROCESS_DIR "/self"},
    {ITEM_LINK, "/proc/thread-self", SANDBOX_PROCESS_DIR "/thread-self"},
    {ITEM_LINK, SANDBOX_HOME_DIR, SANDBOX_SCRATCH_DIR "/home"},
    {ITEM_LINK, SANDBOX_DATA_DIR, SANDBOX_WORKSPACE_DIR},
    {ITEM_LINK, "/var/tmp", "/tmp"},
    {ITEM_LINK, "/dev/shm", SANDBOX_SCRATCH_DIR "/shm"},
    {ITEM_LINK, "/dev/fd", "/proc/self/fd"},
    {ITEM_LINK, "/dev/stdin", "/proc/self/fd/0"},
    {ITEM_LINK, "/dev/stdout", "/proc/self/fd/1"},
    {ITEM_LINK, "/dev/stderr", "/proc/self/fd/2"},
    {ITEM_FILE, "/etc/passwd", "sandbox:x:1000:1000:sandbox:" SANDBOX_HOME_DIR ":/nonexistent\n"},
    {ITEM_FILE, "/etc/group", "sandbox:x:1000:\n"},
    {ITEM_FILE, "/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {ITEM_FILE, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nservices: files\n"
                                      "protocols: files\n"},
    {ITEM_FILE, "/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"},
    {ITEM_FILE, "/proc/vmstat", "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n"},
    {ITEM_LINK, "/proc/meminfo", SANDBOX_MEMINFO},
    /* /proc/self/cgroup has the host's version, and a library may know only one, so both are here. */
    {ITEM_FILE, CGROUP "/cgroup.controllers", "cpu memory pids\n"},
    {ITEM_LINK, CGROUP "/memory.max", SANDBOX_MEMORY_MAX},
    {ITEM_FILE, CGROUP "/memory.high", "max\n"},
    {ITEM_FILE, CGROUP "/memory.swap.max", "0\n"},
    {ITEM_LINK, CGROUP "/memory/memory.limit_in_bytes", SANDBOX_MEMORY_MAX},
    {ITEM_LINK, CGROUP "/memory/memory.memsw.limit_in_bytes", SANDBOX_MEMORY_MAX},
    /* Usage is not shown. Some libraries ignore a limit that comes without it. */
    {ITEM_FILE, CGROUP "/memory.current", "0\n"},
    {ITEM_FILE, CGROUP "/memory.stat", "anon 0\nfile 0\ninactive_file 0\n"},
    {ITEM_FILE, CGROUP "/memory/memory.usage_in_bytes", "0\n"},
    {ITEM_FILE, CGROUP "/memory/memory.stat", "total_rss 0\ntotal_cache 0\ntotal_inactive_file 0\n"},
};
// clang-format on

struct listing {
    struct root_items *items;
    struct arena *memory;
};

static void add(struct listing *root, struct root_item item)
{
    *ARENA_APPEND(root->memory, root->items) = item;
}

static void add_file(struct listing *root, const char *path, const char *content)
{
    add(root, (struct root_item){ITEM_FILE, path, content});
}

static void add_number(struct listing *root, const char *path, long long number)
{
    add_file(root, path, arena_printf(root->memory, "%lld\n", number));
}

static void add_processors(struct listing *root, double cpus)
{
    AUTO_BUFFER struct buffer text = {0};
    int shown = MAX((int)ceil(cpus), MIN_SHOWN_CPUS);
    /* Allocators index tables by the number of the core that they run on. */
    long possible = MAX(sysconf(_SC_NPROCESSORS_CONF), shown);

    for (int i = 0; i < shown; i++)
        buffer_printf(&text, "processor\t: %d\nphysical id\t: 0\ncpu cores\t: %d\n\n", i, shown);
    add_file(root, "/proc/cpuinfo", arena_take(root->memory, buffer_take(&text)));
    add_file(root, "/sys/devices/system/cpu/online", arena_printf(root->memory, "0-%d\n", shown - 1));
    add_file(root, "/sys/devices/system/cpu/possible", arena_printf(root->memory, "0-%ld\n", possible - 1));
}

/* No request can lower these. */
static void add_fixed_limits(struct listing *root, const struct limits *limits)
{
    long long quota_us = llround(limits->cpus * CPU_PERIOD_US);

    add_file(root, CGROUP "/cpu.max", arena_printf(root->memory, "%lld %d\n", quota_us, CPU_PERIOD_US));
    add_number(root, CGROUP "/cpu/cpu.cfs_quota_us", quota_us);
    add_number(root, CGROUP "/cpu/cpu.cfs_period_us", CPU_PERIOD_US);
    add(root, (struct root_item){ITEM_LINK, CGROUP "/cpu,cpuacct", "cpu"});
    add_number(root, CGROUP "/pids.max", limits->processes);
    add_number(root, CGROUP "/pids/pids.max", limits->processes);
}

/* A workspace has listed the host's or its image's already, if there is one. */
static void add_database(struct listing *root, const struct profile *profile, const char *path,
                         const char *otherwise)
{
    if (!profile->workspace)
        add(root, (struct root_item){ITEM_HOST, path, ""});
    add_file(root, path, otherwise);
}

/* psutil, and so each of joblib's workers, looks for its process under /proc by number. */
static void link_first_processes(struct listing *root)
{
    for (int pid = JOB_PID; pid <= LAST_LINKED_PID; pid++)
        add(root, (struct root_item){ITEM_LINK, arena_printf(root->memory, "/proc/%d", pid),
                                     arena_printf(root->memory, SANDBOX_PROCESS_DIR "/%d", pid)});
}

void machine_root_add(struct root_items *items, const struct profile *profile, struct arena *memory)
{
    struct listing root = {items, memory};

    for (size_t i = 0; i < COUNT_OF(made_up); i++)
        add(&root, made_up[i]);
    add_processors(&root, profile->limits.cpus);
    add_fixed_limits(&root, &profile->limits);
    add_database(&root, profile, "/etc/services", net_databases_services(memory));
    add_database(&root, profile, "/etc/protocols", net_databases_protocols(memory));
    if (profile->workspace)
        return;
    workspace_root_add_processors(items, profile->limits.cpus, memory);
    link_first_processes(&root);
    /* Not for a workspace's programs: those built with a sanitizer refuse to start behind any library. */
    if (!backend_is_vm(profile->backend))
        add_file(&root, "/etc/ld.so.preload", SANDBOX_SYSINFO_LIBRARY "\n");
}
