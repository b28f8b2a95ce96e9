#include "executor/launcher/root.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/io.h"
#include "executor/guest/jail/scratch.h"

static const uint64_t bind_attributes[] = {
    [ROOT_BIND] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
    [ROOT_BIND_IMAGE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY,
    [ROOT_BIND_DEVICE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY,
    [ROOT_BIND_WRITABLE] = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
};

/* By steps, since systemd's RestrictSUIDSGID forbids openat2. */
static int open_without_links(const char *absolute, bool may_be_file)
{
    AUTO_FREE char *steps = xstrdup(absolute);
    char *rest = steps;
    int fd = open("/", O_PATH | O_CLOEXEC);

    for (const char *step; fd >= 0 && (step = strtok_r(NULL, "/", &rest));) {
        AUTO_CLOSE int above = fd;

        fd = openat(above, step, O_PATH | (may_be_file && !*rest ? 0 : O_DIRECTORY) | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd;
}

static int detach_copy(const struct root_entry *entry, struct error *err)
{
    struct mount_attr attributes = {.attr_set = bind_attributes[entry->kind], .propagation = MS_PRIVATE};
    bool is_foreign = entry->content.length > 0;
    const char *source = is_foreign ? entry->content.data : entry->path;
    /* Packages are in folders of the executor's, which could put a link to anywhere on the way. */
    AUTO_CLOSE int place = is_foreign ? open_without_links(source, entry->kind == ROOT_BIND_IMAGE)
                                      : open(source, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int fd =
        place < 0 ? -1
                  : open_tree(place, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | AT_RECURSIVE | OPEN_TREE_CLOEXEC);

    if (fd < 0 || mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof(attributes)) < 0)
        return error_system(err, "take a read-only copy of %s", source);
    return fd_take(&fd);
}

static int attach_copy(int source, const char *path, struct error *err)
{
    struct stat st;

    if (fstat(source, &st) < 0)
        return error_system(err, "stat %s", path);
    if (S_ISDIR(st.st_mode) ? io_make_folders(AT_FDCWD, path, 0755, err) < 0
                            : io_create_file(AT_FDCWD, path, bytes_of(""), 0644, err) < 0)
        return -1;
    if (move_mount(source, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_system(err, "mount %s", path);
    return 0;
}

/* The plan puts nothing beneath a link or a bind, so these relative paths stay inside the new root. */
static int make_entry(const struct root_entry *entry, int source, struct error *err)
{
    AUTO_FREE char *path = xasprintf(".%s%s", entry->is_nested ? SANDBOX_IMAGE_DIR : "", entry->path);
    AUTO_FREE char *copy = xstrdup(path);
    bool is_runners = strncmp(entry->path, SANDBOX_RUNNER_DIR, strlen(SANDBOX_RUNNER_DIR)) == 0;

    if (io_make_folders(AT_FDCWD, entry->kind == ROOT_FOLDER ? path : dirname(copy), 0755, err) < 0)
        return -1;
    if (entry->kind == ROOT_LINK)
        return symlink(entry->content.data, path) < 0 ? error_system(err, "link %s", path) : 0;
    if (entry->kind == ROOT_FILE)
        return io_create_file(AT_FDCWD, path, buffer_bytes(&entry->content), is_runners ? 0755 : 0644, err);
    return entry->kind == ROOT_FOLDER ? 0 : attach_copy(source, path, err);
}

int root_build(const struct root_plan *plan, const char *folder, struct error *err)
{
    AUTO_FREE int *sources = xcalloc(plan->count, sizeof(int));

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_system(err, "make the mounts private");
    for (size_t i = 0; i < plan->count; i++)
        if (plan->entries[i].kind >= ROOT_BIND && (sources[i] = detach_copy(&plan->entries[i], err)) < 0)
            return -1;
    if (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
        return error_system(err, "become root of the user namespace");
    if (mount("root", folder, "tmpfs", MS_NOSUID | MS_NODEV,
              plan->writable ? "mode=1777,size=64m" : "mode=755") < 0 ||
        chdir(folder) < 0)
        return error_system(err, "mount the root");
    for (size_t i = 0; i < plan->count; i++)
        if (make_entry(&plan->entries[i], sources[i], err) < 0)
            return -1;
    return 0;
}

int root_enter(const struct root_plan *plan, struct error *err)
{
    umask(S_IWGRP | S_IWOTH);
    /* The kernel allows a new /proc only while the host's is still in sight. */
    if (root_build(plan, BUILD_DIR, err) < 0 ||
        scratch_mount_processes("." SANDBOX_PROCESS_DIR, plan->scratch.is_workspace, err) < 0)
        return -1;
    /* This stacks the old root on the new one, from where it can be detached. */
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_system(err, "enter the root");
    if (!plan->writable &&
        mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_system(err, "make the root read-only");
    /* Libraries write caches as they load. Each job covers this with scratch space of its own. */
    return scratch_mount(&plan->scratch, 0, err);
}
