#include "executor/launcher/cgroup_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/io.h"

#define TREE_PREFIX "lockgate-"

enum {
    REMOVAL_TIMEOUT_US = 3 * US_PER_SECOND,
    REMOVAL_PAUSE_US = 500,
    CREATION_ATTEMPTS = 3,
    MAX_NESTING = 8,
    V1_DEFAULT_SHARES = 1024,
    V2_DEFAULT_WEIGHT = 100,
    MAX_CPU_WEIGHT = 100,
    /* All roles together may count as one process. On two cores, they must clearly outweigh the tree. */
    LOWERED_WEIGHT_DIVISOR = 8,
};

static const struct {
    const char *v1_name;
    const char *v2_file; /* present in a cgroup that has the controller */
} controllers[CGROUP_CONTROLLER_COUNT] = {
    [CGROUP_MEMORY] = {"memory", "memory.max"},
    [CGROUP_PIDS] = {"pids", "pids.max"},
    [CGROUP_CPU] = {"cpu", "cpu.max"},
    [CGROUP_CPUACCT] = {"cpuacct", "cpu.stat"},
};

static bool list_has(const char *list, const char *word)
{
    static const char separators[] = ", \n";

    for (size_t length; *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, separators);
        if (bytes_equal((struct bytes){list, length}, bytes_of(word)))
            return true;
    }
    return false;
}

/* Lines are "id:controllers:path". A NULL `name` asks for cgroup v2. The caller frees the result. */
static char *find_membership(const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    char *rest = buffer_try_file(&text, AT_FDCWD, "/proc/self/cgroup");

    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *list = strsep(&line, ":");

        if (line && (name ? list_has(list, name) : !*list))
            return xstrdup(line);
    }
    return NULL;
}

/* A line is "id parent device root point options... - type source options". */
static bool match_mount(char *line, const char *name, const char *member, struct cgroup_place *place)
{
    const char *tail = strstr(line, name ? " - cgroup " : " - cgroup2 ");

    if (!tail || (name && !list_has(strrchr(tail, ' '), name)))
        return false;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    const char *root = strsep(&line, " ");
    const char *point = strsep(&line, " ");
    if (!root || !point)
        return false;
    size_t shared = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(member, root, shared) != 0 || (member[shared] != '/' && member[shared] != '\0'))
        return false;
    snprintf(place->path, sizeof(place->path), "%s%s", point, member + shared);
    return access(place->path, F_OK) == 0;
}

bool cgroup_place_find(enum cgroup_controller controller, struct cgroup_place *place)
{
    const char *name = controllers[controller].v1_name;
    AUTO_FREE char *member = find_membership(name);
    AUTO_BUFFER struct buffer mounts = {0};

    place->unified = !member;
    if (place->unified) {
        name = NULL;
        member = find_membership(NULL);
    }
    if (!member || !buffer_try_file(&mounts, AT_FDCWD, "/proc/self/mountinfo"))
        return false;
    char *last = strrchr(member, '/');
    if (place->unified && last && strcmp(last + 1, CGROUP_SERVICE_LEAF) == 0)
        last[last == member] = '\0';
    for (char *rest = mounts.data, *line; (line = strsep(&rest, "\n"));)
        if (match_mount(line, name, member, place))
            return true;
    return false;
}

int cgroup_enable_controllers(int dir_fd, struct error *err)
{
    AUTO_BUFFER struct buffer offered = {0};
    AUTO_BUFFER struct buffer wanted = {0};

    if (buffer_read_file(&offered, dir_fd, "cgroup.controllers", err) < 0)
        return -1;
    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++)
        if (list_has(buffer_bytes(&offered).data, controllers[i].v1_name))
            buffer_printf(&wanted, "+%s ", controllers[i].v1_name);
    return io_write_file(dir_fd, "cgroup.subtree_control", buffer_bytes(&wanted).data, err);
}

/* Others may pass through it: a runtime's user can mount its cgroup v2 only if it can reach that. */
static int make_locked_folder(const char *path)
{
    /* A sweep can take the folder between mkdir and flock. */
    for (int attempt = 0; attempt < CREATION_ATTEMPTS && mkdir(path, 0755) == 0; attempt++) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (fd >= 0 && flock(fd, LOCK_EX) == 0 && fchmod(fd, 0711) == 0 &&
            faccessat(fd, "cgroup.procs", W_OK, AT_EACCESS) == 0)
            return fd_take(&fd);
    }
    return -1;
}

static const struct cgroup_hierarchy *join_hierarchy(struct cgroup_tree *tree,
                                                     const struct cgroup_place *place, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", place->path, name);

    for (size_t i = 0; i < tree->count; i++)
        if (strcmp(tree->hierarchies[i].path, path) == 0)
            return &tree->hierarchies[i];
    int fd = make_locked_folder(path);
    if (fd < 0)
        return NULL;
    if (place->unified && cgroup_enable_controllers(fd, IGNORE_ERROR) < 0) {
        rmdir(path);
        close(fd);
        return NULL;
    }
    tree->hierarchies[tree->count] = (struct cgroup_hierarchy){place->unified, fd, xstrdup(path)};
    return &tree->hierarchies[tree->count++];
}

/* Without this, all jobs together would get the share of one process on a busy host. */
bool cgroup_tree_lower_weight(struct cgroup_tree *tree, bool lowered)
{
    const struct cgroup_hierarchy *cpu = tree->of[CGROUP_CPU];

    if (!cpu)
        return true;
    unsigned unit = tree->weight_unit = cpu->unified ? V2_DEFAULT_WEIGHT : V1_DEFAULT_SHARES;
    AUTO_FREE char *value = xasprintf("%u", unit * tree->cpu_weight / (lowered ? LOWERED_WEIGHT_DIVISOR : 1));
    return io_write_file(cpu->fd, cpu->unified ? "cpu.weight" : "cpu.shares", value, IGNORE_ERROR) == 0;
}

struct cgroup_tree *cgroup_tree_new(unsigned cpu_weight)
{
    struct cgroup_tree *tree = xcalloc(1, sizeof(*tree));
    /* The pid alone repeats across pid namespaces. */
    AUTO_FREE char *name =
        xasprintf(TREE_PREFIX "%d-%llx", getpid(), (unsigned long long)clock_monotonic_us());

    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++) {
        struct cgroup_place place;

        if (!cgroup_place_find((enum cgroup_controller)i, &place))
            continue;
        const struct cgroup_hierarchy *hierarchy = join_hierarchy(tree, &place, name);
        if (hierarchy && (!place.unified || faccessat(hierarchy->fd, controllers[i].v2_file, F_OK, 0) == 0))
            tree->of[i] = hierarchy;
    }
    tree->cpu_weight = MIN(cpu_weight, MAX_CPU_WEIGHT);
    cgroup_tree_lower_weight(tree, false);
    return tree;
}

static bool remove_recursively(int parent_fd, const char *name, int depth)
{
    if (unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return true;
    int fd = depth < MAX_NESTING ? openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        fd_close(&fd);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_type == DT_DIR && entry->d_name[0] != '.')
            remove_recursively(fd, entry->d_name, depth + 1);
    closedir(folder);
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY;
}

static bool remove_with_retries(int parent_fd, const char *name, int64_t deadline_us)
{
    while (!remove_recursively(parent_fd, name, 0)) {
        if (clock_monotonic_us() > deadline_us)
            return false;
        usleep(REMOVAL_PAUSE_US);
    }
    return true;
}

void cgroup_tree_delete(struct cgroup_tree *tree)
{
    int64_t deadline_us = clock_monotonic_us() + REMOVAL_TIMEOUT_US;

    for (size_t i = 0; tree && i < tree->count; i++) {
        remove_with_retries(AT_FDCWD, tree->hierarchies[i].path, deadline_us);
        fd_close(&tree->hierarchies[i].fd);
        free(tree->hierarchies[i].path);
    }
    free(tree);
}

static bool sweep_place(const struct cgroup_place *place, int64_t deadline_us)
{
    AUTO_DIR DIR *folder = opendir(place->path);
    bool clean = true;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, TREE_PREFIX, strlen(TREE_PREFIX)) != 0)
            continue;
        AUTO_CLOSE int fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        /* Only a folder named as cgroup_tree_new names them: a pid, a dash, a time. */
        const char *pid = entry->d_name + strlen(TREE_PREFIX);
        size_t digits = strspn(pid, "0123456789");

        if (digits > 0 && pid[digits] == '-' && fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            clean &= remove_with_retries(dirfd(folder), entry->d_name, deadline_us);
    }
    return clean;
}

bool cgroup_tree_sweep(void)
{
    int64_t deadline_us = clock_monotonic_us() + REMOVAL_TIMEOUT_US;
    bool clean = true;

    for (size_t i = 0; i < CGROUP_CONTROLLER_COUNT; i++) {
        struct cgroup_place place;

        if (cgroup_place_find((enum cgroup_controller)i, &place))
            clean &= sweep_place(&place, deadline_us);
    }
    return clean;
}
