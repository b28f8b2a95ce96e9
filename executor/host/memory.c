#include "executor/host/memory.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/launcher/cgroup_tree.h"

enum {
    MAX_LEVELS = 16,
    TEXT_SIZE = 4096, /* what is wanted comes early in each file */
    /* For the roles to grow into: 1/N of the total, up to a fixed size. */
    RESERVED_SHARE = 8,
    MAX_RESERVE_MIB = 512,
};

#define UNKNOWN INT64_MAX

enum level_file {
    FILE_LIMIT,
    FILE_SOFT_LIMIT, /* past it, the kernel all but stops the cgroup's processes */
    FILE_USAGE,
    FILE_STATISTICS,
    FILE_COUNT
};

struct cgroup_version {
    const char *files[FILE_COUNT];
    const char *const *reclaimable; /* lines of the statistics */
};

static const struct cgroup_version v1 = {
    {"memory.limit_in_bytes", NULL, "memory.usage_in_bytes", "memory.stat"},
    WORDS("\ntotal_inactive_file ", "\ntotal_active_file "),
};
static const struct cgroup_version v2 = {
    {"memory.max", "memory.high", "memory.current", "memory.stat"},
    WORDS("\ninactive_file ", "\nactive_file ", "\nslab_reclaimable "),
};

struct host_memory {
    int meminfo_fd;
    const struct cgroup_version *version;
    int levels[MAX_LEVELS][FILE_COUNT];
    size_t level_count;
};

static void open_level(struct host_memory *memory, int dir_fd)
{
    int *fds = memory->levels[memory->level_count++];

    for (size_t i = 0; i < FILE_COUNT; i++) {
        const char *name = memory->version->files[i];

        fds[i] = name ? openat(dir_fd, name, O_RDONLY | O_CLOEXEC) : -1;
    }
}

struct host_memory *host_memory_open_at(const char *meminfo, const char *cgroup, bool unified)
{
    struct host_memory *memory = xmalloc(sizeof(*memory));
    AUTO_CLOSE int dir_fd = cgroup ? open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    *memory = (struct host_memory){open(meminfo, O_RDONLY | O_CLOEXEC), .version = unified ? &v2 : &v1};
    while (memory->level_count < MAX_LEVELS && faccessat(dir_fd, "cgroup.procs", F_OK, 0) == 0) {
        AUTO_CLOSE int child_fd = dir_fd;

        open_level(memory, child_fd);
        dir_fd = openat(child_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return memory;
}

struct host_memory *host_memory_open(void)
{
    struct cgroup_place place = {0};
    bool found = cgroup_place_find(CGROUP_MEMORY, &place);

    return host_memory_open_at("/proc/meminfo", found ? place.path : NULL, place.unified);
}

void host_memory_close(struct host_memory *memory)
{
    fd_close(&memory->meminfo_fd);
    for (size_t level = 0; level < memory->level_count; level++)
        for (size_t i = 0; i < FILE_COUNT; i++)
            fd_close(&memory->levels[level][i]);
    free(memory);
}

static void read_text(int fd, char text[TEXT_SIZE])
{
    ssize_t length = fd < 0 ? 0 : pread(fd, text, TEXT_SIZE - 1, 0);

    text[MAX(length, 0)] = '\0';
}

/* The number that follows `label`, in MiB. UNKNOWN if there is none, as in a limit of "max". */
static int64_t find_mib(const char *text, const char *label, size_t unit_bytes)
{
    const char *found = strstr(text, label);

    if (!found)
        return UNKNOWN;
    found += strlen(label);
    found += strspn(found, " ");
    return isdigit((unsigned char)*found) ? strtoll(found, NULL, DECIMAL) / (int64_t)(MIB / unit_bytes)
                                          : UNKNOWN;
}

static int64_t read_mib(int fd)
{
    char text[TEXT_SIZE];

    read_text(fd, text);
    return find_mib(text, "", 1);
}

static int64_t read_unreclaimable_mib(const struct cgroup_version *version, const int *fds)
{
    char text[TEXT_SIZE];
    int64_t used_mib = read_mib(fds[FILE_USAGE]);

    read_text(fds[FILE_STATISTICS], text);
    for (const char *const *label = version->reclaimable; *label; label++) {
        int64_t mib = find_mib(text, *label, 1);

        used_mib -= mib == UNKNOWN ? 0 : mib;
    }
    return MAX(used_mib, 0);
}

struct memory_message host_memory_read(const struct host_memory *memory)
{
    char text[TEXT_SIZE];

    read_text(memory->meminfo_fd, text);
    const int64_t host_mib = find_mib(text, "MemTotal:", KIB);
    int64_t total_mib = host_mib;
    int64_t available_mib = find_mib(text, "MemAvailable:", KIB);

    for (size_t level = 0; level < memory->level_count; level++) {
        const int *fds = memory->levels[level];
        int64_t hard_mib = read_mib(fds[FILE_LIMIT]);
        int64_t soft_mib = read_mib(fds[FILE_SOFT_LIMIT]);
        int64_t limit_mib = MIN(hard_mib, soft_mib);

        if (limit_mib >= host_mib)
            continue;
        int64_t left_mib = limit_mib - read_unreclaimable_mib(memory->version, fds);
        total_mib = MIN(total_mib, limit_mib);
        available_mib = MIN(available_mib, left_mib);
    }
    if (available_mib == UNKNOWN)
        return (struct memory_message){0};
    available_mib -= MIN(total_mib / RESERVED_SHARE, MAX_RESERVE_MIB);
    return (struct memory_message){total_mib, MAX(available_mib, 0)};
}
