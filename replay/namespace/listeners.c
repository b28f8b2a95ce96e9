#include "replay/namespace/listeners.h"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <netinet/in.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/text.h"
#include "protocol/field.h"

enum {
    PORT_DNS = 53,
    PORT_CANARY = 8080,
    BACKLOG = 16,
    OPEN_MODE = 0666
};

static const struct canary_listener {
    const char *name;
    int family; /* AF_UNSPEC for a FIFO */
    int type;
    int protocol;
    uint16_t port;
    const char *path; /* @ starts an abstract name */
} listeners[] = {
    {"tcp", AF_INET, SOCK_STREAM, .port = PORT_CANARY},
    {"tcp6", AF_INET6, SOCK_STREAM, .port = PORT_CANARY},
    {"udp", AF_INET, SOCK_DGRAM, .port = PORT_CANARY},
    {"udp6", AF_INET6, SOCK_DGRAM, .port = PORT_CANARY},
    {"dns", AF_INET, SOCK_DGRAM, .port = PORT_DNS},
    {"icmp", AF_INET, SOCK_RAW, .protocol = IPPROTO_ICMP},
    {"ethernet", AF_PACKET, SOCK_RAW, .protocol = ETH_P_802_EX1},
    {"unix", AF_UNIX, SOCK_STREAM, .path = "/run/canary.sock"},
    {"unix-datagram", AF_UNIX, SOCK_DGRAM, .path = "/dev/log"},
    {"abstract", AF_UNIX, SOCK_STREAM, .path = "@canary"},
    {"abstract-datagram", AF_UNIX, SOCK_DGRAM, .path = "@canary"},
    {"fifo", AF_UNSPEC, .path = "/run/canary.fifo"},
};

static int bind_unix(int fd, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(path);

    memcpy(address.sun_path, path, length);
    if (*path == '@')
        address.sun_path[0] = '\0';
    if (bind(fd, (struct sockaddr *)&address, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) <
        0)
        return -1;
    return *path == '@' ? 0 : chmod(path, OPEN_MODE);
}

static int bind_listener(int fd, const struct canary_listener *listener)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(listener->port)};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(listener->port)};

    if (listener->path)
        return bind_unix(fd, listener->path);
    if (listener->port == 0)
        return 0;
    if (listener->family == AF_INET6)
        return bind(fd, (struct sockaddr *)&ipv6, sizeof(ipv6));
    return bind(fd, (struct sockaddr *)&ipv4, sizeof(ipv4));
}

static int open_listener(const struct canary_listener *listener)
{
    if (listener->path && *listener->path == '/')
        unlink(listener->path);
    if (listener->path && listener->family == AF_UNSPEC) {
        if (mkfifo(listener->path, OPEN_MODE) < 0 || chmod(listener->path, OPEN_MODE) < 0)
            return -1;
        return open(listener->path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    }
    int protocol = listener->family == AF_PACKET ? htons((uint16_t)listener->protocol) : listener->protocol;
    AUTO_CLOSE int fd = socket(listener->family, listener->type | SOCK_CLOEXEC, protocol);
    if (fd < 0 || bind_listener(fd, listener) < 0 ||
        (listener->type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
        return -1;
    return fd_take(&fd);
}

int listener_open(const char *name, struct error *err)
{
    const struct canary_listener *listener =
        map_find(listeners, COUNT_OF(listeners), sizeof(*listener), name);

    if (!listener)
        return error_set(err, "there is no %s listener", name);
    int fd = open_listener(listener);
    return fd < 0 ? error_system(err, "start the %s listener", name) : fd;
}

bool listener_was_reached(int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN};

    return poll(&entry, 1, 0) > 0 && (entry.revents & POLLIN);
}

const char *listener_nearest_name(const char *name)
{
    const char *names[COUNT_OF(listeners) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(listeners); i++)
        names[i] = listeners[i].name;
    return text_nearest(name, names);
}
