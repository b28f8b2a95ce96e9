#include "executor/launcher/snapshot.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* No write, rename or chmod can leave the time of the last change as it was. */
static void add_stamp(struct buffer *stamp, const char *path)
{
    struct stat st = {0};

    stat(path, &st);
    buffer_printf(stamp, "%ju %jd %jd.%ld,", (uintmax_t)st.st_ino, (intmax_t)st.st_size,
                  (intmax_t)st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
}

void snapshot_init(struct snapshot *snapshot, const char *folder, struct texts sources)
{
    snapshot->folder = arena_printf(&snapshot->memory, "%s", folder);
    snapshot->paths = texts_copy(&snapshot->memory, sources);
    FOR_EACH (path, sources)
        add_stamp(&snapshot->stamp, *path);
}

void snapshot_release(struct snapshot *snapshot)
{
    fd_list_close(&snapshot->files);
    buffer_release(&snapshot->stamp);
    arena_release(&snapshot->memory);
}

int snapshot_check(const struct snapshot *snapshot, struct error *err)
{
    AUTO_BUFFER struct buffer stamp = {0};

    FOR_EACH (path, snapshot->paths)
        add_stamp(&stamp, *path);
    if (!bytes_equal(buffer_bytes(&stamp), buffer_bytes(&snapshot->stamp)))
        return error_set(err, "the image, the interpreter, the runtime or the snapshot has changed");
    return 0;
}

/* Runtimes open them again, as other users. Without a name, only a descriptor leads to one. */
static int create_files(struct snapshot *snapshot, struct error *err)
{
    struct statfs disk;

    snapshot->is_on_tmpfs = statfs(snapshot->folder, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
    while (snapshot->files.count < SNAPSHOT_FILE_COUNT) {
        AUTO_FREE char *path = xasprintf("%s/snapshot-XXXXXX", snapshot->folder);
        AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

        if (fd < 0 || unlink(path) < 0 || fchmod(fd, DEFFILEMODE) < 0)
            return error_system(err, "make a file in %s", snapshot->folder);
        snapshot->files.fds[snapshot->files.count++] = fd_take(&fd);
    }
    return 0;
}

static int make_final(struct snapshot *snapshot, struct error *err)
{
    for (size_t i = 0; i < SNAPSHOT_FILE_COUNT; i++) {
        const char *path = arena_printf(&snapshot->memory, "/proc/self/fd/%d", snapshot->files.fds[i]);

        if (chmod(path, S_IRUSR | S_IRGRP | S_IROTH) < 0)
            return error_system(err, "protect the snapshot");
        *ARENA_APPEND(&snapshot->memory, &snapshot->paths) = path;
        add_stamp(&snapshot->stamp, path);
    }
    snapshot->is_final = true;
    return 0;
}

int snapshot_lend(struct snapshot *snapshot, enum start_mode mode, struct fd_list *fds, struct error *err)
{
    if (mode != START_BOOT && snapshot->files.count != (mode == START_SAVE ? 0 : SNAPSHOT_FILE_COUNT))
        return error_set(err, "a snapshot is saved once, and before any copy");
    if (mode == START_BOOT && !snapshot->is_final)
        fd_list_close(&snapshot->files); /* saving failed, perhaps because it filled the disk */
    if ((mode == START_SAVE && create_files(snapshot, err) < 0) ||
        (mode == START_RESTORE && !snapshot->is_final && make_final(snapshot, err) < 0) ||
        (mode == START_RESTORE && snapshot_check(snapshot, err) < 0))
        return -1;
    for (size_t i = 0; i < SNAPSHOT_FILE_COUNT; i++) {
        AUTO_FREE char *path =
            mode == START_BOOT ? xstrdup("/dev/null") : xasprintf("/proc/self/fd/%d", snapshot->files.fds[i]);

        /* Not a duplicate, which would share its position. */
        if ((fds->fds[fds->count++] = open(path, (mode == START_SAVE ? O_RDWR : O_RDONLY) | O_CLOEXEC)) < 0)
            return error_system(err, "open the snapshot");
    }
    return 0;
}
