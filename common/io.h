/* Descriptors and files: whole writes, folders, and passing descriptors over Unix sockets. */
#pragma once

#include <dirent.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "common/error.h"

#define AUTO_DIR CLEANUP(dir_close)

enum {
    IO_MAX_FDS = 16
};

struct fd_list {
    int fds[IO_MAX_FDS];
    size_t count;
};

int io_write_all(int fd, struct bytes bytes, struct error *err);
/* Writes to a file that exists, such as one under /proc or a cgroup. */
int io_write_file(int dir_fd, const char *path, const char *text, struct error *err);
/* Makes a new file; fails if the name is taken. */
int io_create_file(int dir_fd, const char *path, struct bytes content, mode_t mode, struct error *err);
/* A new memory file with that content, to be read from its start; -1 on failure. */
int io_memory_file(const char *name, struct bytes content, struct error *err);
/* Like mkdir -p. For trusted paths: it follows links. */
int io_make_folders(int dir_fd, const char *path, mode_t mode, struct error *err);
/* Like rm -rf, as a best effort. It follows no link and enters no other mount. Accepts NULL. */
void io_remove_tree(const char *path);
void dir_close(DIR **folder);
int io_set_nonblocking(int fd, struct error *err);

/* sendmsg, without SIGPIPE. `fds` may be NULL, and stays the caller's. */
ssize_t io_send(int socket, const struct iovec *pieces, size_t piece_count, const struct fd_list *fds);
/* recvmsg. Descriptors are appended to `fds`; with NULL the kernel discards any that were sent. */
ssize_t io_receive(int socket, void *data, size_t size, struct fd_list *fds);
void fd_list_close(struct fd_list *list);
