#include "service/socket_files.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/log.h"
#include "common/table.h"
#include "protocol/role.h"

int socket_files_check(const struct settings *settings, struct error *err)
{
    struct stat st;

    FOR_EACH_ENDPOINT (tenant, endpoint, settings) {
        const char *path = endpoint_path(*endpoint);

        if (path && endpoint_check(*endpoint, false, err) < 0)
            return error_prefix(err,
                                "use a shorter --state, or name the tenant's endpoints in a config file");
        if (path && lstat(path, &st) == 0 && !S_ISSOCK(st.st_mode))
            return error_set(err, "%s exists and is not a socket", path);
    }
    return 0;
}

static int bind_file(struct socket_file *file, struct error *err)
{
    struct stat st;

    if (endpoint_prepare(file->endpoint, err) < 0 ||
        (file->fd = endpoint_listen(file->endpoint, false, err)) < 0)
        return -1;
    if (lstat(endpoint_path(file->endpoint), &st) == 0) {
        file->device = st.st_dev;
        file->inode = st.st_ino;
    }
    return 0;
}

/* In this order: while the socket is open, no other file can have its inode. */
static void unbind_file(struct socket_file *file)
{
    const char *path = endpoint_path(file->endpoint);
    struct stat st;

    if (file->fd >= 0 && lstat(path, &st) == 0 && st.st_dev == file->device && st.st_ino == file->inode &&
        unlink(path) < 0)
        log_warning("cannot remove the old socket %s: %s", path, strerror(errno));
    fd_close(&file->fd);
}

int socket_files_listen(struct socket_files *files, const struct settings *settings, struct error *err)
{
    CLEANUP(table_clear) struct table bound = {0};

    FOR_EACH (file, *files)
        table_put(&bound, bytes_of(file->endpoint), file->endpoint);
    FOR_EACH_ENDPOINT (tenant, endpoint, settings) {
        if (!endpoint_path(*endpoint) || table_get(&bound, bytes_of(*endpoint)))
            continue;
        files->items = xreallocarray(files->items, files->count + 1, sizeof(*files->items));
        files->items[files->count] = (struct socket_file){xstrdup(*endpoint), .fd = -1};
        if (bind_file(&files->items[files->count++], err) < 0)
            return error_prefix(err, "tenant %s", tenant->name);
    }
    return 0;
}

void socket_files_renew(struct socket_files *files)
{
    struct error err;

    FOR_EACH (file, *files) {
        unbind_file(file);
        if (bind_file(file, &err) < 0)
            log_error("%s", err.message);
    }
}

void socket_files_send(const struct socket_files *files, struct link *broker)
{
    FOR_EACH (file, *files) {
        struct fd_list copy = {{fcntl(file->fd, F_DUPFD_CLOEXEC, 0)}, 1};

        if (copy.fds[0] >= 0) /* or the broker says which one it lacks */
            link_send_fds(broker, HEADER(listener_message, file->endpoint), &copy);
    }
}

/* Through a descriptor, since others may be able to put a link in the socket's place. */
static int share(const char *path, const char *group_name, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *held = xasprintf("/proc/self/fd/%d", fd);
    const struct group *group = group_name ? getgrnam(group_name) : NULL;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || !S_ISSOCK(st.st_mode) || st.st_uid != geteuid())
        return 0;
    if (group && chown(held, (uid_t)-1, group->gr_gid) < 0)
        return error_system(err, "give %s to the group %s", path, group_name);
    if (chmod(held, S_IRUSR | S_IWUSR | (group ? S_IRGRP | S_IWGRP : 0)) < 0)
        return error_system(err, "set the mode of %s", path);
    return 0;
}

void socket_files_share(const struct settings *settings)
{
    struct error err;

    FOR_EACH_ENDPOINT (tenant, endpoint, settings)
        if (endpoint_path(*endpoint) && share(endpoint_path(*endpoint), tenant->socket_group, &err) < 0)
            log_error("%s", err.message);
}

void socket_files_remove(struct socket_files *files, const struct settings *kept)
{
    CLEANUP(table_clear) struct table in_use = {0};
    size_t left = 0;

    FOR_EACH_ENDPOINT (tenant, endpoint, kept)
        table_put(&in_use, bytes_of(*endpoint), tenant);
    FOR_EACH (file, *files) {
        if (table_get(&in_use, bytes_of(file->endpoint))) {
            files->items[left++] = *file;
        } else {
            unbind_file(file);
            free(file->endpoint);
        }
    }
    files->count = left;
    if (left == 0) {
        free(files->items);
        files->items = NULL;
    }
}
