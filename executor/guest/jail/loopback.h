/* Inline, since programs that share no library need it: the launcher, a zygote and a microVM's init. */
#pragma once

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/io.h"

/* Of the caller's network namespace. */
static inline int loopback_raise(struct error *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0 ? error_system(err, "bring the loopback up") : 0;
}
