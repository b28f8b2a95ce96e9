/* Inline, since programs that share no library need it: the launcher, a zygote and a microVM's init. */
#pragma once

#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/io.h"

/*
 * What a workspace's network namespace gets in net.ipv4, to bound the memory that no cgroup counts: the data
 * on a connection that is not accepted yet, and the traces of closed ones. With Fast Open, sendto could
 * connect. executor/backends/seccomp_notify.h bounds the number of sockets.
 */
#define WORKSPACE_TCP_SETTINGS "tcp_rmem=4096 65536 65536", "tcp_max_tw_buckets=4096", "tcp_fastopen=0"

/* Of the caller's network namespace. */
static inline int loopback_raise(struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0 ? error_system(err, "bring the loopback up") : 0;
}

/* Applies those settings too. */
static inline int loopback_raise_for_workspace(const char *proc_dir, struct error *err)
{
    AUTO_FREE char *packet_copies = xasprintf("%s/sys/net/core/tstamp_allow_data", proc_dir);

    for (const char *const *setting = WORDS(WORKSPACE_TCP_SETTINGS); *setting; setting++) {
        size_t name_length = strcspn(*setting, "=");
        AUTO_FREE char *path = xasprintf("%s/sys/net/ipv4/%.*s", proc_dir, (int)name_length, *setting);

        if (io_write_file(AT_FDCWD, path, *setting + name_length + 1, err) < 0)
            return -1;
    }
    /* sendmsg can ask for these, out of the filter's sight. Older kernels have no such setting here. */
    io_write_file(AT_FDCWD, packet_copies, "0", IGNORE_ERROR);
    return loopback_raise(err);
}
