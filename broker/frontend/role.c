#include "broker/role.h"

#include <stdlib.h>

#include "broker/frontend/frontend.h"
#include "broker/lockdown.h"

enum {
    LINGER_MS = 1000,
    DRAIN_US = 2 * US_PER_SECOND,
    DRAIN_POLL_US = 2 * US_PER_MS
};

static bool allows_key(void *context, const char *domain, const char *key)
{
    const struct tenant_listener *listener = tenant_listener_find(context, domain);

    return listener && tenant_listener_lists_key(listener, key);
}

static int broker_reload(void *context, json_t *share, struct error *err)
{
    struct frontend *frontend = context;
    struct request_limits before = frontend->limits;
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);

    if (!settings)
        return -1;
    frontend->limits = submission_limits(settings);
    if (tenant_listeners_configure(frontend, settings, err) == 0)
        return 0;
    frontend->limits = before;
    return -1;
}

static void broker_stop(void *context)
{
    struct frontend *frontend = context;

    relay_abandon(frontend);
    tenant_listeners_delete(frontend, LINGER_MS);
    listeners_delete(frontend->listeners);
    timer_free(frontend->drain_timer);
    timer_free(frontend->parting_timer);
    settings_release(&frontend->settings);
    free(frontend);
}

static void *broker_start(struct role *role, json_t *share, struct error *err)
{
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);

    if (!settings || lockdown_for_sockets(USER_BROKER, SOCKETS_LISTEN, err) < 0)
        return NULL;

    struct frontend *frontend = xmalloc(sizeof(*frontend));
    *frontend = (struct frontend){.role = role, .on_request = relay_request};
    TAILQ_INIT(&frontend->pending);
    frontend->listeners = listeners_new(role, settings->tenants.count, allows_key, frontend, err);
    if (!frontend->listeners || broker_reload(frontend, share, err) < 0) {
        broker_stop(frontend);
        return NULL;
    }
    role_ready(role);
    return frontend;
}

static void broker_attach(void *context, const char *peer, int fd)
{
    (void)peer; /* it has only the scheduler */
    relay_attach(context, fd);
}

static bool owes_replies(const struct frontend *frontend)
{
    const struct tenant_listener *listener;

    LIST_FOREACH (listener, &frontend->tenants, next)
        if (tenant_listener_owes_replies(listener))
            return true;
    return false;
}

/* The scheduler has exited, but its last replies may still be on the link, and then on their way to clients.
 */
static void on_drain_timer(void *context)
{
    struct frontend *frontend = context;

    if (!frontend->scheduler)
        relay_abandon(frontend);
    if ((frontend->scheduler || owes_replies(frontend)) && clock_monotonic_us() < frontend->drain_until_us)
        timer_start(frontend->drain_timer, DRAIN_POLL_US);
    else
        role_exit(frontend->role);
}

static void broker_drain(void *context)
{
    struct frontend *frontend = context;
    struct tenant_listener *listener;

    if (frontend->drain_timer)
        return;
    frontend->drain_until_us = clock_monotonic_us() + DRAIN_US;
    frontend->drain_timer = timer_new(role_loop(frontend->role), on_drain_timer, frontend);
    LIST_FOREACH (listener, &frontend->tenants, next)
        for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++)
            port_wake(listener->sockets[kind].port, 0);
    timer_start(frontend->drain_timer, 0);
}

const struct role_type broker_role = {
    .name = "broker",
    .start = broker_start,
    .reload = broker_reload,
    .attach = broker_attach,
    .drain = broker_drain,
    .stop = broker_stop,
};
