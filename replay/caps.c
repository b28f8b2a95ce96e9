#include "replay/caps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"

#define MOUNT_FOLDER "/sys/fs/cgroup"

enum {
    FOLDER_MODE = 0755
};

static const char *const v1_names[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = "memory",
    [CGROUP_PIDS] = "pids",
    [CGROUP_CPU] = "cpu",
    [CGROUP_CPUACCT] = "cpuacct",
};

static const char *memory_limit_file(const struct cgroup_hierarchy *memory)
{
    return memory->unified ? "memory.max" : "memory.limit_in_bytes";
}

static int write_number(const struct cgroup_hierarchy *hierarchy, const char *file, int64_t value,
                        struct error *err)
{
    AUTO_FREE char *text = xasprintf("%lld", (long long)value);

    return io_write_file(hierarchy->fd, file, text, err);
}

static int set_limits(const struct caps *caps, struct error *err)
{
    const struct cgroup_hierarchy *memory = caps->tree->of[CGROUP_MEMORY];
    const struct cgroup_hierarchy *pids = caps->tree->of[CGROUP_PIDS];
    int64_t bytes = caps->limits.memory_mib * (int64_t)MIB;

    if (pids && write_number(pids, "pids.max", caps->limits.processes, err) < 0)
        return -1;
    if (!memory)
        return 0;
    if (write_number(memory, memory_limit_file(memory), bytes, err) < 0)
        return -1;
    int swap = memory->unified ? write_number(memory, "memory.swap.max", 0, err)
                               : write_number(memory, "memory.memsw.limit_in_bytes", bytes, err);
    /* A kernel without swap accounting has no such file. */
    return swap < 0 && err->number != ENOENT ? -1 : 0;
}

/* Returns the file through which a process joins the new cgroup. */
static int make_child(const struct cgroup_hierarchy *hierarchy, const char *name, struct error *err)
{
    AUTO_FREE char *entrance = xasprintf("%s/%s", name, hierarchy->unified ? "cgroup.procs" : "tasks");
    int fd = mkdirat(hierarchy->fd, name, FOLDER_MODE) < 0
                 ? -1
                 : openat(hierarchy->fd, entrance, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? error_system(err, "make the cgroup %s/%s", hierarchy->path, name) : fd;
}

static int delegate(const char *folder, const struct identity *owner, struct error *err)
{
    static const char *const files[] = {".", "tasks", "cgroup.procs", "cgroup.threads",
                                        "cgroup.subtree_control"};

    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, files[i]);

        if (chown(path, owner->uid, owner->gid) < 0 && errno != ENOENT)
            return error_system(err, "hand %s to the service", path);
    }
    return 0;
}

static char *mount_point_of(const struct cgroup_tree *tree, const struct cgroup_hierarchy *hierarchy)
{
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT && !hierarchy->unified; i++)
        if (tree->of[i] == hierarchy)
            return xasprintf(MOUNT_FOLDER "/%s", v1_names[i]);
    return xstrdup(tree->count == 1 ? MOUNT_FOLDER : MOUNT_FOLDER "/unified");
}

int caps_make(struct caps *caps, bool with_service, const struct identity *owner, struct error *err)
{
    caps->tree = cgroup_tree_new(1);
    if (set_limits(caps, err) < 0)
        return error_prefix(err, "set the caps");
    while (caps->count < caps->tree->count) {
        const struct cgroup_hierarchy *hierarchy = &caps->tree->hierarchies[caps->count];
        struct cap *cap = &caps->items[caps->count++];

        *cap =
            (struct cap){.control_entrance = make_child(hierarchy, "control", err), .service_entrance = -1};
        if (cap->control_entrance < 0)
            return -1;
        if (!with_service)
            continue;
        cap->service_entrance = make_child(hierarchy, "service", err);
        cap->delegated = xasprintf("%s/service", hierarchy->path);
        cap->mount_point = mount_point_of(caps->tree, hierarchy);
        if (cap->service_entrance < 0 || delegate(cap->delegated, owner, err) < 0)
            return -1;
    }
    return 0;
}

static bool reads_as(const struct cgroup_hierarchy *hierarchy, const char *file, int64_t value)
{
    AUTO_FREE char *expected = xasprintf("%lld\n", (long long)value);
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;

    return buffer_read_file(&text, hierarchy->fd, file, &ignored) == 0 &&
           bytes_equal(buffer_bytes(&text), bytes_of(expected));
}

int caps_check(const struct caps *caps, struct error *err)
{
    const struct cgroup_hierarchy *memory = caps->tree->of[CGROUP_MEMORY];
    const struct cgroup_hierarchy *pids = caps->tree->of[CGROUP_PIDS];

    if (memory && reads_as(memory, memory_limit_file(memory), caps->limits.memory_mib * (int64_t)MIB) &&
        pids && reads_as(pids, "pids.max", caps->limits.processes))
        return 0;
    return error_set(err, "no cgroup can cap its memory and processes, and no case runs without that. Run as "
                          "root, or as `systemd-run --user --scope -p Delegate=yes lockgate replay ...`");
}

bool caps_join(const struct caps *caps, bool as_service)
{
    for (const struct cap *cap = caps->items; cap < caps->items + caps->count; cap++)
        if (write(as_service ? cap->service_entrance : cap->control_entrance, "0", 1) != 1)
            return false;
    return true;
}

void caps_remove(struct caps *caps)
{
    for (struct cap *cap = caps->items; cap < caps->items + caps->count; cap++) {
        fd_close(&cap->control_entrance);
        fd_close(&cap->service_entrance);
        free(cap->delegated);
        free(cap->mount_point);
    }
    cgroup_tree_delete(caps->tree);
    *caps = (struct caps){0};
}
