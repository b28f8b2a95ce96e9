#include "broker/role.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "broker/front/front.h"
#include "common/clock.h"
#include "common/confine.h"
#include "common/endpoint.h"

enum {
    MAX_SOCKETS = 16384,
    LINGER_MS = 1000,
    DRAIN_US = 2 * US_PER_SECOND,
    DRAIN_POLL_US = 2 * US_PER_MS,
    /* A request or result is in memory a few times on its way: as frames, as a message, in a queue. */
    COPIES_IN_FLIGHT = 8
};

#define BASE_MEMORY_CAP (1536 * MIB)

/* It can make sockets, which a reload needs, but not open, remove or connect to anything. */
static const char *const broker_syscalls[] = {
    "socket",
    "bind",
    "listen",
    "accept4",
    "accept",
    "getsockname",
    "getpeername",
    "getsockopt",
    "setsockopt",
    "recvfrom",
    "sendto",
    "eventfd2",
    "epoll_create1",
    "sched_getparam",
    "sched_getscheduler",
    "sched_setscheduler",
    NULL,
};

static struct request_limits largest_limits(const json_t *settings)
{
    struct request_limits largest = {0};
    const char *name;
    json_t *profile;

    json_object_foreach (json_object_get(settings, "profiles"), name, profile) {
        const json_t *limits = json_object_get(profile, "limits");

        largest.code_size = MAX(largest.code_size, (size_t)(json_get_number(limits, "code_kib") * KIB));
        largest.files_size = MAX(largest.files_size, (size_t)(json_get_number(limits, "files_mib") * MIB));
    }
    return largest;
}

/*
 * ZeroMQ stores all of a multipart message before it shows any, so only this cap ends an endless one. It is
 * left off under AddressSanitizer, whose shadow memory counts against it.
 */
static int set_resource_limits(const struct request_limits *limits, struct error *err)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* A core file would hold the server's key and the clients' code. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) < 0)
        return error_system(err, "turn off core files");
#ifdef LOCKGATE_SANITIZED
    (void)limits;
#else
    rlim_t cap = BASE_MEMORY_CAP + COPIES_IN_FLIGHT * (limits->code_size + limits->files_size);
    struct rlimit memory;

    if (getrlimit(RLIMIT_DATA, &memory) < 0 ||
        (memory.rlim_cur > cap && setrlimit(RLIMIT_DATA, &(struct rlimit){cap, cap}) < 0))
        return error_system(err, "cap the broker's memory");
#endif
    return 0;
}

static int confine(const json_t *settings, struct error *err)
{
    /* Landlock counts making a socket file as writing, and a reload may ask for one anywhere. */
    static const struct path_rule anywhere = {"/", PATH_WRITE};
    const struct confinement confinement = {
        .syscalls = broker_syscalls, .threads = true, .paths = &anywhere, .path_count = 1};
    struct request_limits limits = largest_limits(settings);

    if (sodium_init() < 0)
        return error_set(err, "cannot start libsodium");
    if (endpoints_prepare(json_object_get(settings, "tenants"), err) < 0 ||
        set_resource_limits(&limits, err) < 0)
        return -1;
    return confine_self(&confinement, err);
}

static bool allows_key(void *context, const char *domain, const char *key)
{
    const struct entrance *entrance = entrance_find(context, domain);

    return entrance && entrance_lists_key(entrance, key);
}

static int broker_reload(void *context, json_t *settings, struct error *err)
{
    struct front *front = context;
    struct request_limits before = front->limits;

    front->limits = largest_limits(settings);
    if (entrances_configure(front, settings, err) < 0) {
        front->limits = before;
        return -1;
    }
    json_decref(front->settings);
    front->settings = json_incref(settings);
    return 0;
}

static void broker_stop(void *context)
{
    struct front *front = context;

    relay_abandon(front);
    entrances_delete(front, LINGER_MS);
    listeners_delete(front->listeners);
    zap_delete(front->zap);
    zmq_ctx_term(front->zmq);
    if (front->drain_timer)
        event_free(front->drain_timer);
    json_decref(front->settings);
    free(front);
}

static void *broker_start(struct role *role, json_t *settings, struct error *err)
{
    if (confine(settings, err) < 0)
        return NULL;

    struct front *front = xmalloc(sizeof(*front));
    *front = (struct front){.role = role, .zmq = zmq_ctx_new(), .listeners = listeners_new()};
    TAILQ_INIT(&front->pending);
    zmq_ctx_set(front->zmq, ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    zmq_ctx_set(front->zmq, ZMQ_BLOCKY, false);
    front->zap = zap_new(role_loop(role), front->zmq, allows_key, front, err);
    if (!front->zap || broker_reload(front, settings, err) < 0) {
        broker_stop(front);
        return NULL;
    }
    role_ready(role);
    return front;
}

static void broker_attach(void *context, const char *peer, int fd)
{
    (void)peer; /* it has only the scheduler */
    relay_attach(context, fd);
}

static bool owes_replies(const struct front *front)
{
    const struct entrance *entrance;

    LIST_FOREACH (entrance, &front->entrances, next)
        if (entrance->doors[DOOR_JOBS].backlog.size > 0 ||
            (entrance->doors[DOOR_RESULTS].backlog.size > 0 && entrance->consumer_ready))
            return true;
    return false;
}

/* The scheduler has exited, but its last replies may still be on the link, and then in backlogs. */
static void on_drain_timer(evutil_socket_t fd, short events, void *context)
{
    struct front *front = context;
    struct timeval pause = clock_timeval(DRAIN_POLL_US);

    (void)fd;
    (void)events;
    if (!front->scheduler)
        relay_abandon(front);
    if ((front->scheduler || owes_replies(front)) && clock_monotonic_us() < front->drain_until_us)
        evtimer_add(front->drain_timer, &pause);
    else
        role_exit(front->role);
}

static void broker_drain(void *context)
{
    struct front *front = context;
    struct entrance *entrance;

    if (front->drain_timer)
        return;
    front->drain_until_us = clock_monotonic_us() + DRAIN_US;
    front->drain_timer = evtimer_new(role_loop(front->role), on_drain_timer, front);
    LIST_FOREACH (entrance, &front->entrances, next)
        for (size_t kind = 0; kind < DOOR_COUNT; kind++)
            port_wake(entrance->doors[kind].port, 0);
    evtimer_add(front->drain_timer, &(struct timeval){0});
}

const struct role_type broker_role = {
    .name = "broker",
    .start = broker_start,
    .reload = broker_reload,
    .attach = broker_attach,
    .drain = broker_drain,
    .stop = broker_stop,
};
