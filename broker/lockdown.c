#include "broker/lockdown.h"

#include <sodium.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "common/confinement/confine.h"
#include "common/libzmq.h"

enum {
    /* A request or result is in memory a few times on its way: as frames, as a message, in a queue. */
    COPIES_IN_FLIGHT = 8
};

#define BASE_MEMORY_CAP (1536 * MIB)
#define ZEROMQ_SYSCALLS                                                                                \
    "getsockname", "getpeername", "getsockopt", "setsockopt", "recvfrom", "eventfd2", "epoll_create1", \
        "sched_getparam", "sched_getscheduler", "sched_setscheduler"

static const char *const listening_syscalls[] = {ZEROMQ_SYSCALLS, "bind",   "listen",
                                                 "accept4",       "accept", NULL};
static const char *const connecting_syscalls[] = {ZEROMQ_SYSCALLS, "connect", NULL};

struct limits largest_sizes(const struct settings *settings)
{
    struct limits largest = {0};

    FOR_EACH (profile, settings->profiles) {
        largest.code_kib = MAX(largest.code_kib, profile->limits.code_kib);
        largest.files_mib = MAX(largest.files_mib, profile->limits.files_mib);
        largest.output_kib = MAX(largest.output_kib, profile->limits.output_kib);
    }
    return largest;
}

/*
 * ZeroMQ stores all of a multipart message before it shows any, so only this cap ends an endless one. It is
 * left off under AddressSanitizer, whose shadow memory counts against it.
 */
static int set_resource_limits(size_t message_size, struct error *err)
{
    /* A core file would hold a secret key and the clients' code. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_system(err, "turn off core files");
#ifdef LOCKGATE_SANITIZED
    (void)message_size;
#else
    rlim_t cap = BASE_MEMORY_CAP + COPIES_IN_FLIGHT * message_size;
    struct rlimit memory;

    if (getrlimit(RLIMIT_DATA, &memory) < 0 ||
        (memory.rlim_cur > cap && setrlimit(RLIMIT_DATA, &(struct rlimit){cap, cap}) < 0))
        return error_system(err, "cap this process's memory");
#endif
    return 0;
}

int lockdown_for_sockets(enum role_user user, enum socket_use use, size_t message_size, struct error *err)
{
    const struct confinement confinement = {
        .user = users_role_uid(user),
        .syscalls = use == SOCKETS_LISTEN ? listening_syscalls : connecting_syscalls,
        .tcp_sockets = true,
        .threads = true,
    };

    libzmq_load();
    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    return set_resource_limits(message_size, err) < 0 ? -1 : confine_self(&confinement, err);
}
