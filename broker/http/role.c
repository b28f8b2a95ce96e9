#include "broker/role.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "broker/http/access.h"
#include "broker/http/http.h"
#include "broker/http/openapi.h"
#include "broker/lockdown.h"

enum {
    TICK_US = 100 * US_PER_MS,
    DRAIN_US = 2 * US_PER_SECOND,
    DRAIN_POLL_US = 2 * US_PER_MS
};

/* The link to the scheduler */

static void on_credit(struct http_frontend *frontend, const struct credit_message *credit)
{
    struct http_tenant *tenant = http_tenant_find(frontend, credit->tenant);

    if (!tenant)
        return;
    tenant->unsettled.count -= credit->count;
    tenant->unsettled.size -= credit->size;
    timer_fire_soon(tenant->wake);
}

static void on_message(void *context, struct message *received)
{
    struct http_frontend *frontend = context;
    AUTO_MESSAGE struct message *message = received;
    const struct reply_message *reply = MESSAGE_AS(message, reply_message);
    const struct credit_message *credit = MESSAGE_AS(message, credit_message);
    struct exchange *exchange = reply ? table_get(&frontend->pending_by_ref, TABLE_KEY(reply->ref)) : NULL;

    if (exchange)
        exchange_on_reply(exchange, reply, message);
    else if (credit)
        on_credit(frontend, credit);
}

static void on_close(void *context, const struct error *why)
{
    link_drop(&((struct http_frontend *)context)->scheduler, "scheduler", why);
}

static void http_attach(void *context, const char *peer, int fd)
{
    struct http_frontend *frontend = context;
    struct http_tenant *tenant;
    struct exchange *exchange;

    (void)peer; /* it has only the scheduler */
    link_delete(frontend->scheduler);
    frontend->scheduler = link_to_role(role_loop(frontend->role), fd, on_message, on_close, frontend);
    LIST_FOREACH (tenant, &frontend->tenants, next) {
        tenant->unsettled = (struct window){0};
        tenant->congested = false;
        timer_fire_soon(tenant->wake);
    }
    TAILQ_FOREACH (exchange, &frontend->exchanges, next)
        if (exchange->ref)
            submission_resume(
                &exchange->submission,
                (struct submission_route){frontend->scheduler, exchange->tenant->name, .ref = exchange->ref});
}

static void on_tick(void *context)
{
    struct http_frontend *frontend = context;
    int64_t now_us = clock_monotonic_us();
    struct http_tenant *tenant;
    struct exchange *exchange;

    TAILQ_FOREACH (exchange, &frontend->exchanges, next)
        exchange_tick(exchange, now_us);
    LIST_FOREACH (tenant, &frontend->tenants, next)
        exchange_update_congestion(tenant);
    if (!TAILQ_EMPTY(&frontend->exchanges))
        timer_start(frontend->tick, TICK_US);
}

/* The role's life */

static int http_reload(void *context, json_t *share, struct error *err)
{
    struct http_frontend *frontend = context;
    AUTO_SETTINGS struct settings *settings = settings_read(share, err);
    struct exchange *exchange;

    if (!settings || http_ports_configure(frontend, settings, err) < 0)
        return -1;
    openapi_configure(frontend->openapi, settings);
    TAILQ_FOREACH (exchange, &frontend->exchanges, next)
        if (!access_admits(exchange->tenant->settings, exchange->token))
            exchange_cut(exchange);
    return 0;
}

static void http_stop(void *context)
{
    struct http_frontend *frontend = context;

    http_ports_delete(frontend);
    openapi_delete(frontend->openapi);
    link_delete(frontend->scheduler);
    timer_free(frontend->tick);
    timer_free(frontend->drain_timer);
    settings_release(&frontend->settings);
    free(frontend);
}

static void *http_start(struct role *role, json_t *share, struct error *err)
{
    struct http_frontend *frontend = xmalloc(sizeof(*frontend));
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    *frontend = (struct http_frontend){
        .role = role, .max_fds = files.rlim_cur, .tick = timer_new(role_loop(role), on_tick, frontend)};
    TAILQ_INIT(&frontend->exchanges);
    frontend->openapi = openapi_load(err);
    if (!frontend->openapi || microhttpd_load(&frontend->library, err) < 0 ||
        lockdown_for_sockets(USER_HTTP, SOCKETS_SERVE_HTTP, err) < 0 ||
        http_reload(frontend, share, err) < 0) {
        http_stop(frontend);
        return NULL;
    }
    role_ready(role);
    return frontend;
}

/* The scheduler has exited, but its last replies may still be on the link, and then on their way to clients.
 */
static void on_drain_timer(void *context)
{
    struct http_frontend *frontend = context;
    struct http_tenant *tenant;
    struct exchange *exchange;

    TAILQ_FOREACH (exchange, &frontend->exchanges, next)
        if (exchange->ref && !frontend->scheduler)
            exchange_refuse(exchange, submission_abandoned());
    LIST_FOREACH (tenant, &frontend->tenants, next)
        timer_fire_soon(tenant->wake);
    if (!TAILQ_EMPTY(&frontend->exchanges) && clock_monotonic_us() < frontend->drain_until_us)
        timer_start(frontend->drain_timer, DRAIN_POLL_US);
    else
        role_exit(frontend->role);
}

static void http_drain(void *context)
{
    struct http_frontend *frontend = context;
    struct http_tenant *tenant;
    struct http_port *port;

    if (frontend->drain_timer)
        return;
    LIST_FOREACH (tenant, &frontend->tenants, next)
        LIST_FOREACH (port, &tenant->ports, next)
            http_server_stop_listening(port->server);
    frontend->drain_until_us = clock_monotonic_us() + DRAIN_US;
    frontend->drain_timer = timer_new(role_loop(frontend->role), on_drain_timer, frontend);
    timer_start(frontend->drain_timer, 0);
}

const struct role_type http_role = {
    .name = "http",
    .start = http_start,
    .reload = http_reload,
    .attach = http_attach,
    .drain = http_drain,
    .stop = http_stop,
};
