#include "replay/namespace/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"
#include "protocol/users.h"

enum {
    NOBODY = 65534,
    FIRST_JOB_ID = FIRST_SANDBOX_UID,
    JOB_ID_COUNT = INT32_MAX - FIRST_JOB_ID,
    UNUSED_ID = FIRST_JOB_ID - 1,
    IMAGE_ID_COUNT = 65535,
    FIRST_IMAGE_ID = UNUSED_ID - IMAGE_ID_COUNT /* on the host */
};

/* A process that sits in new namespaces until they have been mapped and opened. */
struct holder {
    pid_t pid;
    int socket;
    int proc; /* its folder in /proc */
};

bool identity_can_map_image_ids(void)
{
    return users_can_map(FIRST_IMAGE_ID, INT32_MAX - FIRST_IMAGE_ID);
}

void identity_choose(struct identity *identity, bool with_image_ids)
{
    if (users_can_map(UNUSED_ID, 1UL + JOB_ID_COUNT))
        *identity = (struct identity){UNUSED_ID, UNUSED_ID, .privileged = true, .has_job_ids = true,
                                      .has_image_ids = with_image_ids};
    else if (users_can_map(NOBODY, 1))
        *identity = (struct identity){NOBODY, NOBODY, .privileged = true};
    else
        *identity = (struct identity){.uid = geteuid(), .gid = getegid()};
}

static void holder_release(struct holder *holder)
{
    fd_close(&holder->socket);
    fd_close(&holder->proc);
    if (holder->pid > 0)
        waitpid(holder->pid, NULL, 0);
}

static int holder_start(struct holder *holder, int namespaces, struct error *err)
{
    int pair[2];
    int number = ECHILD;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_system(err, "make a socket pair");
    holder->socket = pair[0];
    holder->pid = fork();
    if (holder->pid == 0) {
        close(pair[0]);
        number = unshare(namespaces) < 0 ? errno : 0;
        prctl(PR_SET_DUMPABLE, 1); /* or its parent could not write the maps */
        io_send(pair[1], &(struct iovec){&number, sizeof(number)}, 1, NULL);
        io_receive(pair[1], &number, sizeof(number), NULL);
        _exit(EXIT_SUCCESS);
    }
    close(pair[1]);
    io_receive(holder->socket, &number, sizeof(number), NULL);
    errno = number;
    if (number != 0)
        return error_system(err, "make a user namespace (`lockgate doctor` shows how to allow them)");

    AUTO_FREE char *path = xasprintf("/proc/%d", holder->pid);
    holder->proc = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return holder->proc < 0 ? error_system(err, "open %s", path) : 0;
}

static int write_map(const struct holder *holder, const char *name, unsigned root,
                     const struct identity *identity, struct error *err)
{
    AUTO_BUFFER struct buffer map = {0};

    buffer_printf(&map, "0 %u 1\n", root);
    if (identity->has_image_ids) /* the inner namespace, whose root is 0 outside too, keeps all numbers */
        buffer_printf(&map, "1 %d %d\n", root ? FIRST_IMAGE_ID : 1, IMAGE_ID_COUNT);
    if (identity->has_job_ids)
        buffer_printf(&map, "%d %d %d\n", FIRST_JOB_ID, FIRST_JOB_ID, JOB_ID_COUNT);
    return io_write_file(holder->proc, name, map.data, err);
}

static int write_maps(const struct holder *holder, const struct identity *identity, struct error *err)
{
    if (!identity->privileged && io_write_file(holder->proc, "setgroups", "deny", err) < 0)
        return -1;
    if (write_map(holder, "uid_map", identity->uid, identity, err) < 0)
        return -1;
    return write_map(holder, "gid_map", identity->gid, identity, err);
}

static int join(const struct holder *holder, const char *name, struct error *err)
{
    AUTO_CLOSE int fd = openat(holder->proc, name, O_RDONLY | O_CLOEXEC);

    return fd < 0 || setns(fd, 0) < 0 ? error_system(err, "enter %s", name) : 0;
}

int identity_enter_outer(const struct identity *identity, struct error *err)
{
    CLEANUP(holder_release) struct holder holder = {.socket = -1, .proc = -1};

    if (holder_start(&holder, CLONE_NEWUSER, err) < 0 || write_maps(&holder, identity, err) < 0)
        return -1;
    return join(&holder, "ns/user", err);
}

int identity_make_inner(const struct identity *identity, struct error *err)
{
    CLEANUP(holder_release) struct holder holder = {.socket = -1, .proc = -1};
    struct identity inner = *identity;

    inner.uid = inner.gid = 0;
    if (holder_start(&holder, CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS, err) < 0 ||
        write_maps(&holder, &inner, err) < 0)
        return -1;
    if (join(&holder, "ns/net", err) < 0 || join(&holder, "ns/ipc", err) < 0 ||
        join(&holder, "ns/uts", err) < 0)
        return -1;
    int fd = openat(holder.proc, "ns/user", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_system(err, "open the inner user namespace") : fd;
}
