#include "broker/role.h"

#include <stdlib.h>

#include "broker/frontend/frontend.h"
#include "broker/lockdown.h"
#include "common/clock.h"
#include "common/endpoint.h"

enum {
    MAX_SOCKETS = 16384,
    LINGER_MS = 1000,
    DRAIN_US = 2 * US_PER_SECOND,
    DRAIN_POLL_US = 2 * US_PER_MS
};

static struct request_limits largest_limits(const json_t *settings)
{
    json_t *profiles = json_object_get(settings, "profiles");

    return (struct request_limits){.code_size = (size_t)(profiles_largest_limit(profiles, "code_kib") * KIB),
                                   .files_size =
                                       (size_t)(profiles_largest_limit(profiles, "files_mib") * MIB)};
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
    struct request_limits limits = largest_limits(settings);

    if (endpoints_prepare(json_object_get(settings, "tenants"), err) < 0 ||
        lockdown_for_sockets(SOCKETS_LISTEN, limits.code_size + limits.files_size, err) < 0)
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
