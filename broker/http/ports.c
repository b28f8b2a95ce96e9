#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/http/http.h"
#include "common/endpoint.h"

enum {
    /* Descriptors of the role itself, and of a server. */
    ROLE_FDS = 32,
    SERVER_FDS = 4
};

/* A port that has been opened for new settings, which may yet fail. */
struct new_port {
    struct http_tenant *tenant;
    struct http_port *port;
};
struct new_ports LIST_OF(struct new_port);

struct http_tenant *http_tenant_find(const struct http_frontend *frontend, const char *name)
{
    struct http_tenant *tenant;

    LIST_FOREACH (tenant, &frontend->tenants, next)
        if (strcmp(tenant->name, name) == 0)
            break;
    return tenant;
}

static struct http_tenant *add_tenant(struct http_frontend *frontend, const char *name)
{
    struct http_tenant *tenant = xmalloc(sizeof(*tenant));

    *tenant = (struct http_tenant){.frontend = frontend,
                                   .name = xstrdup(name),
                                   .wake = timer_new(role_loop(frontend->role), http_intake_advance, tenant)};
    TAILQ_INIT(&tenant->paused);
    TAILQ_INIT(&tenant->queue);
    LIST_INSERT_HEAD(&frontend->tenants, tenant, next);
    return tenant;
}

static struct http_port *find_listening(const struct http_tenant *tenant, const char *address)
{
    struct http_port *port;

    LIST_FOREACH (port, &tenant->ports, next)
        if (port->server->listener >= 0 && strcmp(port->address, address) == 0)
            break;
    return port;
}

static bool is_same_identity(const struct tls_identity *a, const struct tls_identity *b)
{
    return a && b ? strcmp(a->certificate, b->certificate) == 0 && strcmp(a->key, b->key) == 0 : a == b;
}

/* An address that is listened on already keeps its socket, so that no connection is refused meanwhile. */
static int listen_at(const struct http_frontend *frontend, const char *address, struct error *err)
{
    AUTO_FREE char *endpoint = xasprintf(TCP_SCHEME "%s", address);
    const struct http_tenant *tenant;

    LIST_FOREACH (tenant, &frontend->tenants, next) {
        const struct http_port *port = find_listening(tenant, address);
        int fd = port ? fcntl(port->server->listener, F_DUPFD_CLOEXEC, 0) : -1;

        if (fd >= 0)
            return fd;
    }
    return endpoint_listen(endpoint, true, err);
}

static struct http_port *open_port(struct http_tenant *tenant, struct settings *settings, const char *address,
                                   struct error *err)
{
    struct http_frontend *frontend = tenant->frontend;
    const struct tls_identity *identity = MAP_FIND(settings->tls_identities, tenant->name);
    const struct http_server_options options = {
        .library = &frontend->library,
        .loop = role_loop(frontend->role),
        .name = address,
        .certificate = identity ? identity->certificate : NULL,
        .key = identity ? identity->key : NULL,
        .handlers = &http_intake_handlers,
        .owner = tenant,
    };
    int listener = listen_at(frontend, address, err);
    struct http_server *server = listener < 0 ? NULL : http_server_new(&options, listener, err);

    if (!server)
        return NULL;

    struct http_port *port = xmalloc(sizeof(*port));
    *port = (struct http_port){.address = xstrdup(address), server, settings_hold(settings), identity};
    return port;
}

static void close_port(struct http_port *port)
{
    http_server_delete(port->server);
    settings_release(&port->settings);
    free(port->address);
    free(port);
}

static int open_new_ports(struct http_frontend *frontend, struct settings *settings, struct new_ports *opened,
                          struct arena *memory, struct error *err)
{
    FOR_EACH (wanted, settings->tenants) {
        struct http_tenant *tenant = http_tenant_find(frontend, wanted->name);

        if (!tenant)
            tenant = add_tenant(frontend, wanted->name);
        FOR_EACH (address, wanted->http) {
            struct http_port *port = find_listening(tenant, *address);

            if (port && is_same_identity(port->identity, MAP_FIND(settings->tls_identities, wanted->name)))
                continue;
            if (!(port = open_port(tenant, settings, *address, err)))
                return error_prefix(err, "tenant %s: http", wanted->name);
            *ARENA_APPEND(memory, opened) = (struct new_port){tenant, port};
        }
    }
    return 0;
}

/* With a new certificate, the old connections go on. Any other change ends them. */
static void close_old_ports(struct http_tenant *tenant, const struct settings *settings)
{
    const struct tls_identity *identity = MAP_FIND(settings->tls_identities, tenant->name);

    for (struct http_port *port = LIST_FIRST(&tenant->ports), *following; port; port = following) {
        bool stays = tenant->settings && texts_contain(tenant->settings->http, port->address) &&
                     !port->identity == !identity;

        following = LIST_NEXT(port, next);
        if (!is_same_identity(port->identity, identity))
            http_server_stop_listening(port->server);
        if (!stays || (port->server->listener < 0 && port->server->connections.count == 0)) {
            LIST_REMOVE(port, next);
            close_port(port);
        }
    }
}

static void share_descriptors(struct http_frontend *frontend)
{
    size_t count = 0;
    struct http_tenant *tenant;
    struct http_port *port;

    LIST_FOREACH (tenant, &frontend->tenants, next)
        LIST_FOREACH (port, &tenant->ports, next)
            count++;

    size_t fixed = ROLE_FDS + SERVER_FDS * count;
    size_t share = (MAX(frontend->max_fds, fixed) - fixed) / MAX(count, 1);
    LIST_FOREACH (tenant, &frontend->tenants, next)
        LIST_FOREACH (port, &tenant->ports, next)
            port->server->max_connections = MAX(MIN(share, (size_t)frontend->settings->queue.connections), 1);
}

int http_ports_configure(struct http_frontend *frontend, struct settings *settings, struct error *err)
{
    AUTO_ARENA struct arena memory = {0};
    struct new_ports opened = {0};
    struct http_tenant *tenant;

    if (open_new_ports(frontend, settings, &opened, &memory, err) < 0) {
        FOR_EACH (item, opened)
            close_port(item->port);
        return -1;
    }
    LIST_FOREACH (tenant, &frontend->tenants, next) {
        tenant->settings = MAP_FIND(settings->tenants, tenant->name);
        close_old_ports(tenant, settings);
    }
    FOR_EACH (item, opened)
        LIST_INSERT_HEAD(&item->tenant->ports, item->port, next);
    settings_release(&frontend->settings);
    frontend->settings = settings_hold(settings);
    share_descriptors(frontend);
    return 0;
}

void http_ports_delete(struct http_frontend *frontend)
{
    struct http_tenant *tenant;

    LIST_FOREACH (tenant, &frontend->tenants, next) {
        tenant->settings = NULL;
        close_old_ports(tenant, &(struct settings){0});
    }
    while (!TAILQ_EMPTY(&frontend->exchanges))
        exchange_delete(TAILQ_FIRST(&frontend->exchanges));
    while ((tenant = LIST_FIRST(&frontend->tenants))) {
        LIST_REMOVE(tenant, next);
        timer_free(tenant->wake);
        free(tenant->name);
        free(tenant);
    }
}
