#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

union control_space {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(IO_MAX_FDS * sizeof(int))];
};

int io_write_all(int fd, struct bytes bytes, struct error *err)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data + done, bytes.length - done));

        if (count < 0)
            return error_system(err, "write");
        done += (size_t)count;
    }
    return 0;
}

int io_write_file(int dir_fd, const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return error_system(err, "open %s", path);
    if (io_write_all(fd, bytes_of(text), err) < 0)
        return error_prefix(err, "%s", path);
    return 0;
}

int io_create_file(int dir_fd, const char *path, struct bytes content, mode_t mode, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (fd < 0)
        return error_system(err, "create %s", path);
    if (io_write_all(fd, content, err) < 0)
        return error_prefix(err, "%s", path);
    return 0;
}

int io_memory_file(const char *name, struct bytes content, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);

    if (fd < 0)
        return error_system(err, "make a memory file");
    if (io_write_all(fd, content, err) < 0)
        return -1;
    return lseek(fd, 0, SEEK_SET) < 0 ? error_system(err, "rewind a memory file") : fd_take(&fd);
}

int io_make_folders(int dir_fd, const char *path, mode_t mode, struct error *err)
{
    AUTO_FREE char *partial = xstrdup(path);

    for (char *end = partial; *end;) {
        end = strchrnul(end + 1, '/');
        char saved = *end;

        *end = '\0';
        if (mkdirat(dir_fd, partial, mode) < 0 && errno != EEXIST)
            return error_system(err, "make the folder %s", partial);
        *end = saved;
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *position)
{
    (void)st;
    (void)kind;
    (void)position;
    remove(path);
    return 0;
}

void io_remove_tree(const char *path)
{
    enum {
        WALK_FD_COUNT = 16
    };

    if (path)
        nftw(path, remove_entry, WALK_FD_COUNT, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

void dir_close(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

int io_set_nonblocking(int fd, struct error *err)
{
    int flags = fcntl(fd, F_GETFL);

    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return error_system(err, "make a descriptor non-blocking");
    return 0;
}

ssize_t io_send(int socket, const struct iovec *pieces, size_t piece_count, const struct fd_list *fds)
{
    union control_space control = {0};
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = piece_count};

    if (fds && fds->count > 0) {
        size_t size = fds->count * sizeof(int);

        message.msg_control = control.bytes;
        message.msg_controllen = CMSG_SPACE(size);
        control.aligned.cmsg_len = CMSG_LEN(size);
        control.aligned.cmsg_level = SOL_SOCKET;
        control.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.aligned), fds->fds, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
}

static void keep_descriptors(struct cmsghdr *header, struct fd_list *fds)
{
    size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);

    for (size_t i = 0; i < count; i++) {
        int fd;

        memcpy(&fd, CMSG_DATA(header) + i * sizeof(int), sizeof(int));
        if (fds->count < IO_MAX_FDS)
            fds->fds[fds->count++] = fd;
        else
            close(fd);
    }
}

ssize_t io_receive(int socket, void *data, size_t size, struct fd_list *fds)
{
    union control_space control;
    struct iovec piece = {data, size};
    struct msghdr message = {.msg_iov = &piece, .msg_iovlen = 1};

    if (fds) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof(control.bytes);
    }
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (count < 0 || !fds)
        return count;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header))
        if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
            keep_descriptors(header, fds);
    return count;
}

void fd_list_close(struct fd_list *list)
{
    while (list->count > 0)
        fd_close(&list->fds[--list->count]);
}
