#include "executor/shim/shim.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/io.h"

/* More than a usual snapshot takes. The audit log is in the same folder, and no job runs without it. */
#define LEAST_ROOM_BYTES (512 * MIB)

int shim_check_room(size_t mapped_bytes, struct error *err)
{
    struct statfs disk;

    if (fstatfs(SHIM_FD_SNAPSHOT, &disk) < 0)
        return error_system(err, "examine the state folder");
    size_t needed_bytes = LEAST_ROOM_BYTES + (disk.f_type == TMPFS_MAGIC ? mapped_bytes : 0);
    size_t free_bytes = disk.f_bavail * (size_t)disk.f_frsize;

    /* One that has no limit counts no blocks. */
    if (disk.f_blocks > 0 && free_bytes < needed_bytes)
        return error_set(err, "the state folder has %zu MiB free, and a snapshot needs %zu", free_bytes / MIB,
                         needed_bytes / MIB);
    return 0;
}

int shim_await_save(struct error *err)
{
    char word;

    return read(SHIM_FD_CONTROL, &word, 1) == 1 ? 0 : error_set(err, "the snapshot is no longer wanted");
}

int shim_report_saved(struct error *err)
{
    return io_write_all(SHIM_FD_CONTROL, bytes_of("."), err);
}

char *shim_path_of(int fd)
{
    return xasprintf("/proc/self/fd/%d", fd);
}

int shim_execute(const struct shim *shim, const char *const *const *lists, struct error *err)
{
    size_t count = 1;

    for (const char *const *const *list = lists; *list; list++)
        for (const char *const *word = *list; *word; word++)
            count++;
    AUTO_FREE const char **command = xcalloc(count + 1, sizeof(*command));
    const char **next = command;

    *next++ = shim->program;
    for (const char *const *const *list = lists; *list; list++)
        for (const char *const *word = *list; *word; word++)
            *next++ = *word;
    execv(shim->program, (char *const *)command);
    return error_system(err, "start %s (every user must be able to run it)", shim->program);
}
