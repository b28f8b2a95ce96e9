#include "executor/launcher/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/clock.h"

enum {
    NAME_SIZE = 24,
    FILE_PATH_SIZE = 80,
    VALUE_SIZE = 512,
    CPU_PERIOD_US = 100000,
    IDLE_DIVISOR = 128,
    NS_PER_US = 1000
};

/* What a renewed cgroup may inherit: the kernel's caches and late frees, and a dent in the CPU quota. */
#define LEFTOVER_MEMORY_BYTES ((int64_t)MIB)
#define LIGHT_USE_US (CPU_PERIOD_US / 5.0)

#define STATE_LABEL "\nState:\t"

struct cgroup {
    const struct cgroup_tree *tree;
    char name[NAME_SIZE];
    size_t memory_bytes;
    struct cgroup_counters counters;
};

/* A file of one controller, by its names on v1 and v2; NULL where there is none. */
struct cgroup_file {
    enum cgroup_controller controller;
    const char *v1;
    const char *v2;
};

static const struct cgroup_file memory_limit = {CGROUP_MEMORY, "memory.limit_in_bytes", "memory.max"};
static const struct cgroup_file memory_and_swap_limit = {CGROUP_MEMORY, "memory.memsw.limit_in_bytes", NULL};
static const struct cgroup_file swap = {CGROUP_MEMORY, "memory.swappiness", "memory.swap.max"};
static const struct cgroup_file memory_peak = {CGROUP_MEMORY, "memory.max_usage_in_bytes", "memory.peak"};
static const struct cgroup_file memory_events = {CGROUP_MEMORY, "memory.oom_control", "memory.events"};
static const struct cgroup_file process_limit = {CGROUP_PIDS, "pids.max", "pids.max"};
static const struct cgroup_file process_count = {CGROUP_PIDS, "pids.current", "pids.current"};
static const struct cgroup_file process_events = {CGROUP_PIDS, "pids.events", "pids.events"};
static const struct cgroup_file cpu_quota = {CGROUP_CPU, "cpu.cfs_quota_us", "cpu.max"};
static const struct cgroup_file cpu_weight = {CGROUP_CPU, "cpu.shares", "cpu.weight"};
static const struct cgroup_file cpu_idle = {CGROUP_CPU, "cpu.idle", "cpu.idle"};
static const struct cgroup_file cpu_time = {CGROUP_CPUACCT, "cpuacct.usage", "cpu.stat"};
static const struct cgroup_file threads = {CGROUP_CPUACCT, "tasks", "cgroup.threads"};
/* cgroup v1 counts TCP's buffers only once this is set. */
static const struct cgroup_file tcp_limit = {CGROUP_MEMORY, "memory.kmem.tcp.limit_in_bytes", NULL};

static const struct cgroup_file *const counter_controls[COUNTER_COUNT] = {
    [COUNTER_CPU] = &cpu_time,
    [COUNTER_PEAK] = &memory_peak,
    [COUNTER_KILLS] = &memory_events,
    [COUNTER_FORKS] = &process_events,
};

/* The folder that `path` is relative to, or -1 if this host has no such file. */
static int locate(const struct cgroup *cgroup, const struct cgroup_file *control, char path[FILE_PATH_SIZE])
{
    const struct cgroup_hierarchy *hierarchy = cgroup->tree->of[control->controller];
    const char *file = !hierarchy ? NULL : hierarchy->unified ? control->v2 : control->v1;

    if (!file)
        return -1;
    snprintf(path, FILE_PATH_SIZE, "%s/%s", cgroup->name, file);
    return hierarchy->fd;
}

static int set(const struct cgroup *cgroup, const struct cgroup_file *control, int64_t value,
               struct error *err)
{
    char path[FILE_PATH_SIZE];
    char text[NAME_SIZE];
    int dir_fd = locate(cgroup, control, path);

    snprintf(text, sizeof(text), "%lld", (long long)value);
    return dir_fd < 0 ? 0 : io_write_file(dir_fd, path, text, err);
}

/* A kernel without swap accounting has no such files. */
static int set_if_present(const struct cgroup *cgroup, const struct cgroup_file *control, int64_t value,
                          struct error *err)
{
    return set(cgroup, control, value, err) < 0 && err->number != ENOENT ? -1 : 0;
}

static int open_control(const struct cgroup *cgroup, const struct cgroup_file *control)
{
    char path[FILE_PATH_SIZE];
    int dir_fd = locate(cgroup, control, path);

    return dir_fd < 0 ? -1 : openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
}

/* The number that follows `label` in the file. */
static int64_t read_number(int fd, const char *label)
{
    char text[VALUE_SIZE];
    ssize_t length = fd < 0 ? -1 : pread(fd, text, sizeof(text) - 1, 0);

    if (length < 0)
        return 0;
    text[length] = '\0';
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, DECIMAL) : 0;
}

static int64_t count_processes(const struct cgroup *cgroup)
{
    AUTO_CLOSE int fd = open_control(cgroup, &process_count);

    return read_number(fd, "");
}

int cgroup_limit_memory(struct cgroup *cgroup, size_t memory_bytes, struct error *err)
{
    int64_t value = (int64_t)memory_bytes;
    bool raising = memory_bytes > cgroup->memory_bytes;

    if (memory_bytes == cgroup->memory_bytes)
        return 0;
    /* On v1 the limit with swap may at no moment be the lower of the two. */
    if ((raising && set_if_present(cgroup, &memory_and_swap_limit, value, err) < 0) ||
        set(cgroup, &memory_limit, value, err) < 0)
        return -1;
    cgroup->memory_bytes = memory_bytes;
    return raising ? 0 : set_if_present(cgroup, &memory_and_swap_limit, value, err);
}

int cgroup_allow_processes(struct cgroup *cgroup, int64_t more, struct error *err)
{
    return set(cgroup, &process_limit, count_processes(cgroup) + more, err);
}

bool cgroup_is_asleep(const struct cgroup *cgroup)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_CLOSE int fd = open_control(cgroup, &threads);
    bool asleep = fd >= 0 && buffer_read_fd(&list, fd, IGNORE_ERROR) == 0;

    for (char *rest = list.data, *id; asleep && (id = strsep(&rest, "\n")) && *id;) {
        AUTO_BUFFER struct buffer status = {.cap = VALUE_SIZE};
        AUTO_FREE char *path = xasprintf("/proc/%s/status", id);

        /* Only its start fits. A thread's name stands there too, but with any newline escaped. */
        buffer_read_file(&status, AT_FDCWD, path, IGNORE_ERROR);
        const char *state = strstr(buffer_bytes(&status).data, STATE_LABEL);
        asleep = state && !strchr("RDT", state[strlen(STATE_LABEL)]); /* runnable, paging in, or stopped */
    }
    return asleep;
}

int cgroup_divide_weight(const struct cgroup *cgroup, uint64_t divisor, struct error *err)
{
    /* From Linux 5.15. An idle cgroup weighs as little, and any other that wakes takes its processor. */
    if (set(cgroup, &cpu_idle, divisor >= IDLE_DIVISOR, err) == 0 && divisor >= IDLE_DIVISOR)
        return 0;
    return set(cgroup, &cpu_weight, (int64_t)MAX(cgroup->tree->weight_unit / MAX(divisor, 1), 1), err);
}

static int set_cpus(const struct cgroup *cgroup, double cpus, struct error *err)
{
    /* EINVAL on v1: a cgroup above has a smaller quota, which then holds for this one too. */
    return set(cgroup, &cpu_quota, (int64_t)(cpus * CPU_PERIOD_US), err) < 0 && err->number != EINVAL ? -1
                                                                                                      : 0;
}

static int create(struct cgroup *cgroup, const struct cgroup_limits *limits, struct error *err)
{
    for (size_t i = 0; i < cgroup->tree->count; i++)
        if (mkdirat(cgroup->tree->hierarchies[i].fd, cgroup->name, 0755) < 0 ||
            fchmodat(cgroup->tree->hierarchies[i].fd, cgroup->name, 0755, 0) < 0) /* despite the umask */
            return error_system(err, "make a cgroup in %s", cgroup->tree->hierarchies[i].path);
    if (cgroup_limit_memory(cgroup, limits->memory_bytes, err) < 0 ||
        set_if_present(cgroup, &swap, 0, err) < 0 ||
        set(cgroup, &process_limit, limits->processes, err) < 0 || set_cpus(cgroup, limits->cpus, err) < 0)
        return error_prefix(err, "set a cgroup's limits");
    if (limits->has_tcp && set_if_present(cgroup, &tcp_limit, (int64_t)limits->memory_bytes, err) < 0)
        return error_prefix(err, "limit a cgroup's TCP buffers");
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        cgroup->counters.fds[i] = open_control(cgroup, counter_controls[i]);
    cgroup->counters.unified = cgroup->tree->of[CGROUP_CPUACCT] && cgroup->tree->of[CGROUP_CPUACCT]->unified;
    return 0;
}

struct cgroup *cgroup_new(const struct cgroup_tree *tree, const struct cgroup_limits *limits,
                          struct error *err)
{
    struct cgroup *cgroup = xmalloc(sizeof(*cgroup));

    *cgroup = (struct cgroup){.tree = tree, .memory_bytes = SIZE_MAX, .counters.fds = {-1, -1, -1, -1}};
    /* Unique, because making one takes longer than a tick of this clock. */
    snprintf(cgroup->name, sizeof(cgroup->name), "%llx", (unsigned long long)clock_monotonic_us());
    if (create(cgroup, limits, err) < 0) {
        cgroup_delete(cgroup);
        return NULL;
    }
    return cgroup;
}

/* cgroup v2 can reset neither counter, and its single folder costs less to make. */
bool cgroup_renew(struct cgroup *cgroup, const struct cgroup_limits *limits)
{
    struct cgroup_usage last = cgroup_counters_read(&cgroup->counters);

    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
        if (!cgroup->tree->of[i] || cgroup->tree->of[i]->unified)
            return false;
    return !limits->has_tcp && last.memory_kills == 0 && last.refused_forks == 0 &&
           (double)last.cpu_us < LIGHT_USE_US * limits->cpus && count_processes(cgroup) == 0 &&
           set(cgroup, &cpu_time, 0, IGNORE_ERROR) == 0 && set(cgroup, &memory_peak, 0, IGNORE_ERROR) == 0 &&
           read_number(cgroup->counters.fds[COUNTER_PEAK], "") <= LEFTOVER_MEMORY_BYTES &&
           cgroup_limit_memory(cgroup, limits->memory_bytes, IGNORE_ERROR) == 0;
}

void cgroup_delete(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    cgroup_counters_close(&cgroup->counters);
    for (size_t i = 0; i < cgroup->tree->count; i++)
        unlinkat(cgroup->tree->hierarchies[i].fd, cgroup->name, AT_REMOVEDIR);
    free(cgroup);
}

int cgroup_open_join_files(const struct cgroup *cgroup, struct fd_list *fds, struct error *err)
{
    for (size_t i = 0; i < cgroup->tree->count; i++) {
        const struct cgroup_hierarchy *hierarchy = &cgroup->tree->hierarchies[i];
        char path[FILE_PATH_SIZE];

        /* Moving one thread skips a lock that can hold cgroup.procs for milliseconds. */
        snprintf(path, sizeof(path), "%s/%s", cgroup->name, hierarchy->unified ? "cgroup.procs" : "tasks");
        int fd = openat(hierarchy->fd, path, O_WRONLY | O_CLOEXEC);
        /* Its last user may have been given the file. */
        if (fd < 0 && errno == EACCES && fchownat(hierarchy->fd, path, geteuid(), (gid_t)-1, 0) == 0)
            fd = openat(hierarchy->fd, path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_system(err, "open %s/%s", hierarchy->path, path);
        fds->fds[fds->count++] = fd;
    }
    return 0;
}

int cgroup_share_counters(const struct cgroup *cgroup, struct cgroup_counters *out, struct fd_list *fds,
                          struct error *err)
{
    out->unified = cgroup->counters.unified;
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        int fd = cgroup->counters.fds[i];

        out->fds[i] = fd < 0 ? -1 : (int)fds->count;
        if (fd >= 0 && (fds->fds[fds->count++] = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return error_system(err, "share a cgroup's counters");
    }
    return 0;
}

struct cgroup_usage cgroup_counters_read(const struct cgroup_counters *counters)
{
    const int *fds = counters->fds;

    return (struct cgroup_usage){
        .cpu_us = counters->unified ? read_number(fds[COUNTER_CPU], "usage_usec ")
                                    : read_number(fds[COUNTER_CPU], "") / NS_PER_US,
        .peak_memory_bytes = read_number(fds[COUNTER_PEAK], ""),
        .memory_kills = read_number(fds[COUNTER_KILLS], "oom_kill "),
        .refused_forks = read_number(fds[COUNTER_FORKS], "max "),
    };
}

void cgroup_counters_close(struct cgroup_counters *counters)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++)
        fd_close(&counters->fds[i]);
}
