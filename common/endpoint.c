#include "common/endpoint.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/io.h"

enum {
    SOCKET_FLAGS = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC
};

struct endpoint_address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
    bool on_this_host;
};

static int parse_ipc(const char *path, struct endpoint_address *out, struct error *err)
{
    size_t length = strlen(path);

    if (length == 0 || path[0] == '@' || path[0] == '*' || path[length - 1] == '/')
        return error_set(err, "an ipc endpoint needs the path of a file");
    if (length >= sizeof(out->local.sun_path))
        return error_set(err, "a socket's path can be at most %zu bytes long",
                         sizeof(out->local.sun_path) - 1);
    *out = (struct endpoint_address){
        .local.sun_family = AF_UNIX, .size = sizeof(out->local), .on_this_host = true};
    memcpy(out->local.sun_path, path, length + 1);
    return 0;
}

static int parse_host(char *host, uint16_t port, struct endpoint_address *out, struct error *err)
{
    size_t length = strlen(host);
    const char *v4 = strcmp(host, "*") == 0 ? "0.0.0.0" : strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;

    *out = (struct endpoint_address){.v4 = {.sin_family = AF_INET, .sin_port = htons(port)},
                                     .size = sizeof(out->v4)};
    if (inet_pton(AF_INET, v4, &out->v4.sin_addr) == 1) {
        out->on_this_host = ntohl(out->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
        return 0;
    }
    *out = (struct endpoint_address){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)},
                                     .size = sizeof(out->v6)};
    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        if (inet_pton(AF_INET6, host + 1, &out->v6.sin6_addr) == 1) {
            out->on_this_host = IN6_IS_ADDR_LOOPBACK(&out->v6.sin6_addr);
            return 0;
        }
    }
    return error_set(err, "the host must be an IPv4 address, an IPv6 address in brackets, localhost or *");
}

static int parse_tcp(const char *text, struct endpoint_address *out, struct error *err)
{
    AUTO_FREE char *host = xstrdup(text);
    char *colon = strrchr(host, ':');
    char *end = NULL;
    long port = colon ? strtol(colon + 1, &end, DECIMAL) : 0;

    if (port < 1 || port > UINT16_MAX || *end)
        return error_set(err, "a tcp endpoint needs a port from 1 to %d", UINT16_MAX);
    *colon = '\0';
    return parse_host(host, (uint16_t)port, out, err);
}

static int parse(const char *endpoint, bool encrypted, struct endpoint_address *out, struct error *err)
{
    int result;

    if (endpoint_path(endpoint))
        result = parse_ipc(endpoint_path(endpoint), out, err);
    else if (strncmp(endpoint, TCP_SCHEME, strlen(TCP_SCHEME)) == 0)
        result = parse_tcp(endpoint + strlen(TCP_SCHEME), out, err);
    else
        result = error_set(err, "an endpoint starts with " IPC_SCHEME " or " TCP_SCHEME);
    if (result == 0 && !encrypted && !out->on_this_host)
        result =
            error_set(err, "plain TCP is only allowed on loopback; set client_keys (see lockgate keygen)");
    return result < 0 ? error_prefix(err, "%s", endpoint) : 0;
}

const char *endpoint_path(const char *endpoint)
{
    return strncmp(endpoint, IPC_SCHEME, strlen(IPC_SCHEME)) == 0 ? endpoint + strlen(IPC_SCHEME) : NULL;
}

static char *normalise_ipc(const char *path, const char *folder)
{
    AUTO_FREE char *whole = path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", folder, path);
    AUTO_BUFFER struct buffer endpoint = {0};
    char *rest;

    buffer_append_string(&endpoint, IPC_SCHEME);
    for (char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        if (strcmp(part, ".") != 0)
            buffer_printf(&endpoint, "/%s", part);
    return buffer_take(&endpoint);
}

char *endpoint_normalise(const char *endpoint, const char *folder, struct error *err)
{
    const char *path = endpoint_path(endpoint);
    char host[INET6_ADDRSTRLEN];
    struct endpoint_address address;

    if (parse(endpoint, true, &address, err) < 0)
        return NULL;
    if (path)
        return normalise_ipc(path, folder);
    if (address.any.sa_family == AF_INET6)
        return xasprintf(TCP_SCHEME "[%s]:%u", inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof(host)),
                         ntohs(address.v6.sin6_port));
    return xasprintf(TCP_SCHEME "%s:%u", inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof(host)),
                     ntohs(address.v4.sin_port));
}

int endpoint_check(const char *endpoint, bool encrypted, struct error *err)
{
    struct endpoint_address address;

    return parse(endpoint, encrypted, &address, err);
}

int endpoint_listen(const char *endpoint, bool encrypted, struct error *err)
{
    struct endpoint_address address;
    const int on = 1;

    if (parse(endpoint, encrypted, &address, err) < 0)
        return -1;

    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCKET_FLAGS, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, &address.any, address.size) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_system(err, "listen on %s", endpoint);
    return fd_take(&fd);
}

static bool is_abandoned_socket(const struct endpoint_address *address)
{
    struct stat st;

    if (lstat(address->local.sun_path, &st) < 0 || !S_ISSOCK(st.st_mode))
        return false;

    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_FLAGS, 0);
    return probe >= 0 && connect(probe, &address->any, address->size) < 0 && errno == ECONNREFUSED;
}

int endpoint_remove_abandoned(const char *endpoint, struct error *err)
{
    struct endpoint_address address;

    if (parse(endpoint, true, &address, err) < 0)
        return -1;
    if (address.any.sa_family == AF_UNIX && is_abandoned_socket(&address) &&
        unlink(address.local.sun_path) < 0)
        return error_system(err, "remove the old socket %s", address.local.sun_path);
    return 0;
}

int endpoint_prepare(const char *endpoint, struct error *err)
{
    if (endpoint_remove_abandoned(endpoint, err) < 0)
        return -1;
    if (!endpoint_path(endpoint))
        return 0;

    AUTO_FREE char *folder = xstrdup(endpoint_path(endpoint));
    return io_make_folders(AT_FDCWD, dirname(folder), S_IRWXU, err);
}
