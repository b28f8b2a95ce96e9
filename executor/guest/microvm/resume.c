#include "executor/guest/microvm/resume.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>
// clang-format off: these need <sys/socket.h> first
#include <linux/random.h>
#include <linux/vm_sockets.h>
// clang-format on

#include "common/clock.h"
#include "common/io.h"
#include "executor/guest/microvm/contract.h"

enum {
    BITS_PER_BYTE = 8,
    RETRY_PAUSE_US = 2000,
    RETRIES = 10000,
};

static int dial_host(void)
{
    struct sockaddr_vm host = {AF_VSOCK, .svm_port = GUEST_VSOCK_PORT, .svm_cid = VMADDR_CID_HOST};
    AUTO_CLOSE int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd < 0 || connect(fd, (struct sockaddr *)&host, sizeof(host)) < 0 ? -1 : fd_take(&fd);
}

/* Drivers find their devices in the background. Until the host's end is connected, a port reads as ended. */
int device_open(const char *name, int flags, struct error *err)
{
    struct pollfd line = {.fd = -1};

    for (int i = 0; i < RETRIES; i++, usleep(RETRY_PAUSE_US)) {
        if (line.fd < 0)
            line.fd = strcmp(name, GUEST_VSOCK) == 0 ? dial_host() : open(name, flags | O_NOCTTY | O_CLOEXEC);
        if (line.fd >= 0 && poll(&line, 1, 0) == 0)
            return line.fd;
    }
    fd_close(&line.fd);
    return error_system(err, "open %s", name);
}

static int receive(int line, void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(line, (char *)data + done, size - done);

        if (count <= 0)
            return error_set(err, "the host hung up");
        done += (size_t)count;
    }
    return 0;
}

/* Writing to the pool is not enough: the generator would take no notice for up to a minute. */
static int renew_entropy(int line, int random_fd, struct error *err)
{
    struct {
        int bits;
        int size;
        char bytes[GUEST_ENTROPY_SIZE];
    } entropy = {GUEST_ENTROPY_SIZE * BITS_PER_BYTE, .size = GUEST_ENTROPY_SIZE};

    if (receive(line, entropy.bytes, sizeof(entropy.bytes), err) < 0)
        return -1;
    if (ioctl(random_fd, RNDADDENTROPY, &entropy) < 0 || ioctl(random_fd, RNDRESEEDCRNG) < 0)
        return error_system(err, "reseed the kernel");
    return io_write_all(line, bytes_of("."), err);
}

static int set_clock(int line, struct error *err)
{
    for (int64_t now_us = -1; now_us != 0;) {
        if (receive(line, &now_us, sizeof(now_us), err) < 0)
            return -1;
        if (now_us != 0 &&
            settimeofday(&(struct timeval){now_us / US_PER_SECOND, now_us % US_PER_SECOND}, NULL) < 0)
            return error_system(err, "set the clock");
        if (io_write_all(line, bytes_of("."), err) < 0)
            return -1;
    }
    return 0;
}

/* `port` is -1 on vsock. */
static int resume(int port, int random_fd, int relay_fd, struct error *err)
{
    struct pollfd old_stream = {STDIN_FILENO, .events = POLLRDHUP};

    if (port < 0 && poll(&old_stream, 1, -1) < 0)
        return error_system(err, "wait for the restore");
    int line = port < 0 ? device_open(GUEST_VSOCK, O_RDWR, err) : port;
    if (line < 0 || renew_entropy(line, random_fd, err) < 0 || set_clock(line, err) < 0)
        return -1;
    if (io_send(relay_fd, &(struct iovec){".", 1}, 1, &(struct fd_list){{line}, port < 0}) < 0)
        return error_system(err, "wake the relay");
    return 0;
}

int resume_prepare(const char *line_name, struct error *err)
{
    bool has_port = strcmp(line_name, GUEST_VSOCK) != 0;
    AUTO_CLOSE int port = has_port ? device_open(line_name, O_RDWR, err) : -1;
    AUTO_CLOSE int random_fd = open("/dev/urandom", O_RDWR | O_CLOEXEC);
    int ends[2];

    if (has_port && port < 0)
        return -1;
    if (random_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, "prepare for a snapshot");
    AUTO_CLOSE int near = ends[0];
    AUTO_CLOSE int far = ends[1];
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? error_system(err, "fork") : fd_take(&near);
    if (resume(port, random_fd, far, err) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "the guest cannot resume: %s\n", err->message);
    _exit(EXIT_FAILURE);
}
