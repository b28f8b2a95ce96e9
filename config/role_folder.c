#include "config/role_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/confinement/privileges.h"
#include "common/io.h"

enum {
    MAX_DEPTH = 600 /* beyond that of any package's files */
};

static int adopt_entries(const struct role_folder *folder, int fd, uid_t owner, int depth, struct error *err);

/* A folder changes hands after all that is in it, so one that is the user's needs no second look. */
static int adopt(const struct role_folder *folder, int fd, const struct stat *st, int depth,
                 struct error *err)
{
    AUTO_FREE char *held = xasprintf("/proc/self/fd/%d", fd);

    if (S_ISDIR(st->st_mode)) {
        if (adopt_entries(folder, fd, st->st_uid, depth, err) < 0)
            return -1;
        if (st->st_uid == 0 && chmod(held, (st->st_mode & ACCESSPERMS) | folder->open_modes) < 0)
            return error_system(err, "set the mode");
    }
    return fchownat(fd, "", folder->user, folder->user, AT_EMPTY_PATH) < 0
               ? error_system(err, "change the owner")
               : 0;
}

/* Unless the folder's `owner` is root, a role that was taken over may have filled it, and may be at it still.
 */
static int adopt_entry(const struct role_folder *folder, int parent_fd, uid_t owner, const char *name,
                       int depth, struct error *err)
{
    AUTO_CLOSE int fd = openat(parent_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? 0 : error_system(err, "open it");
    if (st.st_uid == folder->user || !(S_ISREG(st.st_mode) || S_ISFIFO(st.st_mode) || S_ISDIR(st.st_mode)))
        return 0;
    if (!S_ISDIR(st.st_mode) && st.st_nlink > 1 && owner != 0 && st.st_uid != owner)
        return error_set(err,
                         "it is a hard link to a file that may have other uses (put a copy in its place)");
    return depth < MAX_DEPTH ? adopt(folder, fd, &st, depth + 1, err) : error_set(err, "it is too deep");
}

static int adopt_entries(const struct role_folder *folder, int fd, uid_t owner, int depth, struct error *err)
{
    AUTO_FREE char *held = xasprintf("/proc/self/fd/%d", fd);
    AUTO_DIR DIR *listing = opendir(held);

    /* Root may lack the capability to look into a folder that is the user's already. */
    if (!listing)
        return errno == EACCES && owner == folder->user ? 0 : error_system(err, "list it");
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            adopt_entry(folder, fd, owner, entry->d_name, depth, err) < 0)
            return error_prefix(err, "%s", entry->d_name);
    return 0;
}

static int adopt_folder(const struct role_folder *folder, int fd, struct error *err)
{
    /* Pipelines that start together take turns. No role can open the folder above, and so none can hold this.
     */
    AUTO_FREE char *above =
        xasprintf("%.*s/", (int)(strrchr(folder->path, '/') - folder->path), folder->path);
    AUTO_CLOSE int turn = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;

    if (turn < 0 || flock(turn, LOCK_EX) < 0 || fstat(fd, &st) < 0)
        return error_system(err, "lock %s", above);
    if (st.st_uid != folder->user)
        return adopt(folder, fd, &st, 0, err);
    return folder->user == 0 ? 0 : adopt_entries(folder, fd, st.st_uid, 0, err);
}

int role_folder_open(const struct role_folder *folder, struct error *err)
{
    if (io_make_folders(AT_FDCWD, folder->path, S_IRWXU, err) < 0)
        return -1;

    AUTO_CLOSE int fd = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_system(err, "open %s", folder->path);
    if (geteuid() == 0 && adopt_folder(folder, fd, err) < 0)
        return error_prefix(err, "give %s to the user %u", folder->path, folder->user);
    return fd_take(&fd);
}

int role_folder_enter(const struct role_folder *folder, struct error *err)
{
    AUTO_CLOSE int fd = role_folder_open(folder, err);

    if (fd < 0 || privileges_become(folder->user, err) < 0)
        return -1;
    return fchdir(fd) < 0 ? error_system(err, "enter %s", folder->path) : 0;
}
