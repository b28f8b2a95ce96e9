#include "replay/namespace/namespace_cgroups.h"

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

static int set_limits(const struct namespace_cgroups *cgroups, struct error *err)
{
    const struct cgroup_hierarchy *memory = cgroups->tree->of[CGROUP_MEMORY];
    const struct cgroup_hierarchy *pids = cgroups->tree->of[CGROUP_PIDS];
    int64_t bytes = cgroups->limits.memory_mib * (int64_t)MIB;

    if (pids && write_number(pids, "pids.max", cgroups->limits.processes, err) < 0)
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
    AUTO_FREE char *members = xasprintf("%s/%s", name, hierarchy->unified ? "cgroup.procs" : "tasks");
    int fd = mkdirat(hierarchy->fd, name, FOLDER_MODE) < 0
                 ? -1
                 : openat(hierarchy->fd, members, O_WRONLY | O_CLOEXEC);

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

int namespace_cgroups_make(struct namespace_cgroups *cgroups, bool with_service, const struct identity *owner,
                           struct error *err)
{
    cgroups->tree = cgroup_tree_new(1);
    if (set_limits(cgroups, err) < 0)
        return error_prefix(err, "set the limits");
    while (cgroups->count < cgroups->tree->count) {
        const struct cgroup_hierarchy *hierarchy = &cgroups->tree->hierarchies[cgroups->count];
        struct namespace_cgroup *cgroup = &cgroups->items[cgroups->count++];

        *cgroup =
            (struct namespace_cgroup){.control_fd = make_child(hierarchy, "control", err), .service_fd = -1};
        if (cgroup->control_fd < 0)
            return -1;
        if (!with_service)
            continue;
        cgroup->service_fd = make_child(hierarchy, "service", err);
        cgroup->delegated = xasprintf("%s/service", hierarchy->path);
        cgroup->mount_point = mount_point_of(cgroups->tree, hierarchy);
        if (cgroup->service_fd < 0 || delegate(cgroup->delegated, owner, err) < 0)
            return -1;
    }
    return 0;
}

static bool reads_as(const struct cgroup_hierarchy *hierarchy, const char *file, int64_t value)
{
    AUTO_FREE char *expected = xasprintf("%lld\n", (long long)value);
    AUTO_BUFFER struct buffer text = {0};

    return buffer_try_file(&text, hierarchy->fd, file) &&
           bytes_equal(buffer_bytes(&text), bytes_of(expected));
}

int namespace_cgroups_check(const struct namespace_cgroups *cgroups, struct error *err)
{
    const struct cgroup_hierarchy *memory = cgroups->tree->of[CGROUP_MEMORY];
    const struct cgroup_hierarchy *pids = cgroups->tree->of[CGROUP_PIDS];

    if (memory && reads_as(memory, memory_limit_file(memory), cgroups->limits.memory_mib * (int64_t)MIB) &&
        pids && reads_as(pids, "pids.max", cgroups->limits.processes))
        return 0;
    return error_set(err, "no cgroup can cap its memory and processes, and no case runs without that. Run as "
                          "root, or as `systemd-run --user --scope -p Delegate=yes lockgate replay ...`");
}

bool namespace_cgroups_join(const struct namespace_cgroups *cgroups, bool as_service)
{
    for (const struct namespace_cgroup *cgroup = cgroups->items; cgroup < cgroups->items + cgroups->count;
         cgroup++)
        if (write(as_service ? cgroup->service_fd : cgroup->control_fd, "0", 1) != 1)
            return false;
    return true;
}

void namespace_cgroups_remove(struct namespace_cgroups *cgroups)
{
    for (struct namespace_cgroup *cgroup = cgroups->items; cgroup < cgroups->items + cgroups->count;
         cgroup++) {
        fd_close(&cgroup->control_fd);
        fd_close(&cgroup->service_fd);
        free(cgroup->delegated);
        free(cgroup->mount_point);
    }
    cgroup_tree_delete(cgroups->tree);
    *cgroups = (struct namespace_cgroups){0};
}
