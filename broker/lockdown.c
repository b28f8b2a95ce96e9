#include "broker/lockdown.h"

#include <sodium.h>
#include <sys/resource.h>

#include "common/confinement/confine.h"
#include "common/libzmq.h"

#define ZEROMQ_SYSCALLS                                                                                \
    "getsockname", "getpeername", "getsockopt", "setsockopt", "recvfrom", "eventfd2", "epoll_create1", \
        "sched_getparam", "sched_getscheduler", "sched_setscheduler"

static const char *const listening_syscalls[] = {ZEROMQ_SYSCALLS, "bind", "listen", "accept4", NULL};
static const struct syscall_rule listening_rules[] = {{"prlimit64", 2, .value = 0}, {0}}; /* only to read */
static const char *const connecting_syscalls[] = {ZEROMQ_SYSCALLS, "connect", NULL};
static const char *const http_syscalls[] = {"bind",       "listen",   "accept4",       "getsockopt",
                                            "setsockopt", "recvfrom", "epoll_create1", NULL};
static const char *const *const syscalls[] = {
    [SOCKETS_LISTEN] = listening_syscalls,
    [SOCKETS_CONNECT] = connecting_syscalls,
    [SOCKETS_SERVE_HTTP] = http_syscalls,
};

int lockdown_for_sockets(enum role_user user, enum socket_use use, struct error *err)
{
    const struct confinement confinement = {
        .user = users_role_uid(user),
        .syscalls = syscalls[use],
        .syscall_rules = use == SOCKETS_LISTEN ? listening_rules : NULL,
        .socket_pairs = use == SOCKETS_LISTEN,
        .tcp_sockets = true,
        .threads = true,
    };

    if (use != SOCKETS_SERVE_HTTP)
        libzmq_load();
    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    /* A core file would hold a secret key and the clients' code. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_system(err, "turn off core files");
    return confine_self(&confinement, err);
}
