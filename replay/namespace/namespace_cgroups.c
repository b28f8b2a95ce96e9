#include "replay/namespace/namespace_cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"

#define MOUNT_FOLDER "/sys/fs/cgroup"
#define DEVICES_LABEL ":devices:"

enum {
    FOLDER_MODE = 0755
};

static const char *const member_names[MEMBER_COUNT] = {"control", "service", "engine"};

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
            return error_system(err, "hand over %s", path);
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

/* It has the name of the others, and is likewise beneath the caller's. */
static int make_devices(struct namespace_cgroups *cgroups, const struct identity *owner, struct error *err)
{
    AUTO_BUFFER struct buffer membership = {0};

    buffer_try_file(&membership, AT_FDCWD, "/proc/self/cgroup");
    const char *own = strstr(buffer_bytes(&membership).data, DEVICES_LABEL);
    if (!own || cgroups->count == 0)
        return 0;
    own += strlen(DEVICES_LABEL);
    AUTO_FREE char *path = xasprintf(MOUNT_FOLDER "/devices%.*s%s", (int)strcspn(own, "\n"), own,
                                     strrchr(cgroups->tree->hierarchies[0].path, '/'));
    AUTO_FREE char *members = xasprintf("%s/tasks", path);
    if (mkdir(path, FOLDER_MODE) < 0)
        return error_system(err, "make the cgroup %s", path);
    cgroups->devices = xstrdup(path);
    cgroups->devices_fd = open(members, O_WRONLY | O_CLOEXEC);
    return cgroups->devices_fd < 0 ? error_system(err, "open %s", members) : delegate(path, owner, err);
}

int namespace_cgroups_make(struct namespace_cgroups *cgroups, enum namespace_member last,
                           const struct identity *owner, struct error *err)
{
    cgroups->tree = cgroup_tree_new(1);
    if (set_limits(cgroups, err) < 0)
        return error_prefix(err, "set the limits");
    while (cgroups->count < cgroups->tree->count) {
        const struct cgroup_hierarchy *hierarchy = &cgroups->tree->hierarchies[cgroups->count];
        struct namespace_cgroup *cgroup = &cgroups->items[cgroups->count++];

        *cgroup = (struct namespace_cgroup){.join_fds = {-1, -1, -1}};
        for (enum namespace_member member = 0; member <= last && member < MEMBER_COUNT; member++) {
            AUTO_FREE char *path = xasprintf("%s/%s", hierarchy->path, member_names[member]);

            cgroup->join_fds[member] = make_child(hierarchy, member_names[member], err);
            if (cgroup->join_fds[member] < 0 || (member != MEMBER_CONTROL && delegate(path, owner, err) < 0))
                return -1;
            if (member == MEMBER_SERVICE) {
                cgroup->delegated = xstrdup(path);
                cgroup->mount_point = mount_point_of(cgroups->tree, hierarchy);
            }
        }
    }
    return last == MEMBER_ENGINE ? make_devices(cgroups, owner, err) : 0;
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

bool namespace_cgroups_join(const struct namespace_cgroups *cgroups, enum namespace_member member)
{
    for (const struct namespace_cgroup *cgroup = cgroups->items; cgroup < cgroups->items + cgroups->count;
         cgroup++)
        if (write(cgroup->join_fds[member], "0", 1) != 1)
            return false;
    return member != MEMBER_ENGINE || !cgroups->devices || write(cgroups->devices_fd, "0", 1) == 1;
}

void namespace_cgroups_remove(struct namespace_cgroups *cgroups)
{
    for (struct namespace_cgroup *cgroup = cgroups->items; cgroup < cgroups->items + cgroups->count;
         cgroup++) {
        for (enum namespace_member member = 0; member < MEMBER_COUNT; member++)
            fd_close(&cgroup->join_fds[member]);
        free(cgroup->delegated);
        free(cgroup->mount_point);
    }
    cgroup_tree_delete(cgroups->tree); /* which waits for dying processes */
    if (cgroups->devices)
        fd_close(&cgroups->devices_fd);
    io_remove_tree(cgroups->devices);
    free(cgroups->devices);
    *cgroups = (struct namespace_cgroups){0};
}
