#include "executor/guest/jail/scratch.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* An inode costs kernel memory that the size does not count. */
enum {
    BYTES_PER_INODE = 4096,
    SPARE_INODES = 64
};

/* The root reaches those without a mount point by a symbolic link. */
static const struct {
    const char *path;
    const char *mount_point;
} folders[] = {
    {SANDBOX_SCRATCH_DIR SANDBOX_WORKSPACE_DIR, SANDBOX_WORKSPACE_DIR},
    {SANDBOX_SCRATCH_DIR "/tmp", "/tmp"},
    {SANDBOX_SCRATCH_DIR "/home", NULL},
    {SANDBOX_SCRATCH_DIR "/shm", NULL},
};

/* A virtual environment under /tmp would vanish behind the new /tmp. It stays read-only, like its source. */
static int carry(const char *path, struct error *err)
{
    AUTO_FREE char *target = xasprintf(SANDBOX_SCRATCH_DIR "%s", path);

    if (mkdir(target, 0755) < 0 || mount(path, target, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_system(err, "keep %s in sight", path);
    return 0;
}

int scratch_mount(const struct scratch_spec *spec, uint32_t uid, struct error *err)
{
    unsigned long long size = spec->size_bytes;
    AUTO_FREE char *options = xasprintf("size=%llu,nr_inodes=%llu,mode=755,uid=%u,gid=%u", size,
                                        size / BYTES_PER_INODE + SPARE_INODES, uid, uid);

    if (mount("scratch", SANDBOX_SCRATCH_DIR, "tmpfs", INERT, options) < 0)
        return error_system(err, "mount the scratch space");
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdir(folders[i].path, 0755) < 0)
            return error_system(err, "make %s", folders[i].path);
    for (const char *path = spec->carried; *path; path += strlen(path) + 1)
        if (carry(path, err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (folders[i].mount_point &&
            mount(folders[i].path, folders[i].mount_point, NULL, MS_BIND | MS_REC, NULL) < 0)
            return error_system(err, "mount %s", folders[i].mount_point);
    return chdir(SANDBOX_WORKSPACE_DIR) < 0 ? error_system(err, "enter the workspace") : 0;
}

int scratch_mount_processes(const char *path, struct error *err)
{
    if (mount("proc", path, "proc", INERT, "subset=pid,hidepid=ptraceable") < 0)
        return error_system(err, "mount a fresh /proc");
    return 0;
}
