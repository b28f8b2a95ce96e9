#include "common/inlet.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zmq.h>

#define PAIR_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

/* Written once. In any other process, accept4 is only the system call. */
static atomic_bool has_inlets;

/* libzmq asserts that a failure is one of a few, so every one is EAGAIN. */
static int take_named_fd(int inlet_fd)
{
    int fd;

    if (read(inlet_fd, &fd, sizeof(fd)) == (ssize_t)sizeof(fd))
        return fd;
    errno = EAGAIN;
    return -1;
}

/* Only a socket that does not listen fails with EINVAL, and only libzmq is ever given one. */
int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *restrict addr_len, int flags)
{
    int accepted = (int)syscall(SYS_accept4, fd, addr.__sockaddr__, addr_len, flags);

    return accepted < 0 && errno == EINVAL && has_inlets ? take_named_fd(fd) : accepted;
}

int inlet_open(struct inlet *inlet, void *socket, struct error *err)
{
    int pair[2] = {-1, -1};
    bool paired = socketpair(AF_UNIX, PAIR_TYPE, 0, pair) == 0;
    AUTO_CLOSE int copy = paired ? fcntl(pair[1], F_DUPFD_CLOEXEC, 0) : -1;

    has_inlets = true;
    *inlet = (struct inlet){pair[0], pair[1]};
    /* With ZMQ_USE_FD the endpoint is only a label. libzmq closes what it is given. */
    if (copy < 0 || zmq_setsockopt(socket, ZMQ_USE_FD, &copy, sizeof(copy)) < 0 ||
        zmq_bind(socket, "ipc://inlet") < 0)
        return error_system(err, "prepare a ZeroMQ socket for connections");
    fd_take(&copy);
    return 0;
}

int inlet_connect(const struct inlet *inlet, const struct table *taken_fds, int *far_fd)
{
    int pair[2];

    if (socketpair(AF_UNIX, PAIR_TYPE, 0, pair) < 0)
        return -1;
    AUTO_CLOSE int near = pair[0];
    AUTO_CLOSE int far = pair[1];

    while (far >= 0 && table_get(taken_fds, TABLE_KEY(far))) {
        AUTO_CLOSE int lower = far;

        far = fcntl(lower, F_DUPFD_CLOEXEC, lower + 1);
    }
    if (far < 0 || write(inlet->ours, &far, sizeof(far)) != (ssize_t)sizeof(far))
        return -1;
    *far_fd = fd_take(&far);
    return fd_take(&near);
}

void inlet_close(struct inlet *inlet)
{
    for (int fd; (fd = take_named_fd(inlet->theirs)) >= 0;)
        close(fd);
    fd_close(&inlet->ours);
    fd_close(&inlet->theirs);
}
