#include "replay/namespace/scratch_root.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/io.h"

#define ROOT_OPTIONS "mode=755,size=1g,nr_inodes=1m"
#define CGROUP_FOLDER "sys/fs/cgroup"

enum {
    FOLDER_MODE = 0755,
    SHARED_FOLDER_MODE = 01777,
    FILE_MODE = 0644
};

/* Something of the host's that appears in the new root: a detached copy of a mount, or a link. */
struct host_path {
    const char *path; /* from the root, without the first slash */
    int tree;
    const char *link;
};

/* What programs need in order to run. None of it is private. Globs; those that match nothing are left out. */
static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib*",
    "/etc/alternatives",
    "/etc/ld.so.*",
    "/etc/python3*",
    "/etc/fonts",
    "/etc/localtime",
    "/etc/ssl/certs",
    "/etc/matplotlibrc",
    "/etc/mime.types",
    "/var/cache/fontconfig",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty", /* for a workspace's root. Nothing here has a terminal for it to lead to. */
    "/dev/random",
    "/dev/urandom",
};
static const char *const folders[] = {"etc",  "proc",         "sys", "run",
                                      "root", "home/sandbox", "mnt", "workspace"};
static const char *const shared_folders[] = {"tmp", "var/tmp", "dev/shm"};
static const char *const links[][2] = {
    {"dev/fd", "/proc/self/fd"},
    {"dev/stdin", "/proc/self/fd/0"},
    {"dev/stdout", "/proc/self/fd/1"},
    {"dev/stderr", "/proc/self/fd/2"},
};

static struct host_path *add_host_path(struct scratch_root *root, const char *path)
{
    struct host_path *shown = ARENA_APPEND(&root->memory, &root->paths);

    *shown = (struct host_path){.path = arena_printf(&root->memory, "%s", path + 1), .tree = -1};
    return shown;
}

static int add_tree(struct scratch_root *root, const char *source, const char *path, bool writable,
                    struct error *err)
{
    struct host_path *shown = add_host_path(root, path);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_NOSUID | (writable ? 0 : MOUNT_ATTR_RDONLY)};

    shown->tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (shown->tree < 0 ||
        mount_setattr(shown->tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof(attributes)) < 0)
        return error_system(err, "show %s", source);
    return 0;
}

static int add_system_path(struct scratch_root *root, const char *path, struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target));

    if (length < 0)
        return add_tree(root, path, path, false, err);
    add_host_path(root, path)->link = arena_printf(&root->memory, "%.*s", (int)length, target);
    return 0;
}

static bool is_shown(const struct scratch_root *root, const char *path)
{
    for (size_t i = 0; i < root->paths.count; i++) {
        size_t length = strlen(root->paths.items[i].path);

        if (strncmp(path + 1, root->paths.items[i].path, length) == 0 && strchr("/", path[length + 1]))
            return true;
    }
    return false;
}

int scratch_root_open(struct scratch_root *root, struct texts exposed,
                      const struct namespace_cgroups *cgroups, struct error *err)
{
    CLEANUP(globfree) glob_t found = {0};

    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        glob(system_paths[i], found.gl_pathc ? GLOB_APPEND : 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (add_system_path(root, found.gl_pathv[i], err) < 0)
            return -1;
    FOR_EACH (path, exposed)
        if (!is_shown(root, *path) && add_tree(root, *path, *path, false, err) < 0)
            return -1;
    for (const struct namespace_cgroup *cgroup = cgroups->items; cgroup < cgroups->items + cgroups->count;
         cgroup++)
        if (cgroup->delegated && add_tree(root, cgroup->delegated, cgroup->mount_point, true, err) < 0)
            return -1;
    return 0;
}

static int place_host_path(const struct host_path *shown, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(shown->path);
    struct stat st;

    if (io_make_folders(AT_FDCWD, dirname(copy), FOLDER_MODE, err) < 0)
        return -1;
    if (shown->link)
        return symlink(shown->link, shown->path) < 0 ? error_system(err, "link /%s", shown->path) : 0;
    if (fstat(shown->tree, &st) < 0)
        return error_system(err, "look at /%s", shown->path);
    int made = S_ISDIR(st.st_mode) ? mkdir(shown->path, FOLDER_MODE) : mknod(shown->path, FILE_MODE, 0);
    if ((made < 0 && errno != EEXIST) ||
        move_mount(shown->tree, "", AT_FDCWD, shown->path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_system(err, "show /%s", shown->path);
    return 0;
}

static int make_skeleton(struct error *err)
{
    const unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (io_make_folders(AT_FDCWD, folders[i], FOLDER_MODE, err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++)
        if (io_make_folders(AT_FDCWD, shared_folders[i], FOLDER_MODE, err) < 0 ||
            chmod(shared_folders[i], SHARED_FOLDER_MODE) < 0)
            return error_system(err, "make /%s", shared_folders[i]);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i][1], links[i][0]) < 0)
            return error_system(err, "link /%s", links[i][0]);
    if (mount("proc", "proc", "proc", inert, NULL) < 0)
        return error_system(err, "mount /proc");
    /* A container that masks parts of /sys forbids a fresh one. Cases that read it then show as broken. */
    if (mount("sysfs", "sys", "sysfs", inert | MS_RDONLY, NULL) == 0 && access(CGROUP_FOLDER, F_OK) == 0 &&
        mount("tmpfs", CGROUP_FOLDER, "tmpfs", inert, "mode=755,size=64k") < 0)
        return error_system(err, "mount /" CGROUP_FOLDER);
    return 0;
}

int scratch_root_enter(const struct scratch_root *root, struct error *err)
{
    /* Any folder will do to build it in, since all that is needed of the host is open already. */
    if (mount("tmpfs", "/dev", "tmpfs", MS_NOSUID | MS_NODEV, ROOT_OPTIONS) < 0 || chdir("/dev") < 0)
        return error_system(err, "mount the scratch root");
    if (make_skeleton(err) < 0)
        return -1;
    for (size_t i = 0; i < root->paths.count; i++)
        if (place_host_path(&root->paths.items[i], err) < 0)
            return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_system(err, "leave the host's root");
    return 0;
}

void scratch_root_release(struct scratch_root *root)
{
    FOR_EACH (shown, root->paths)
        fd_close(&shown->tree);
    arena_release(&root->memory);
}
