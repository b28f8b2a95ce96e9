#include "executor/egress/upstream.h"

#include <errno.h>
#include <stdlib.h>

#include "executor/egress/allow_list.h"

enum {
    MAX_ADDRESSES = 16,
    /* An address that drops packets, as IPv6 often does, must leave the job time for the next one. */
    TIMEOUT_SECONDS = 3,
    LAST_TIMEOUT_SECONDS = 20
};

struct upstream {
    struct proxy *proxy;
    struct journal_entry *entry;
    struct address addresses[MAX_ADDRESSES];
    size_t count;
    size_t tried;
    enum egress_outcome failure; /* the answer if no address works */
    int fd;
    upstream_callback *answer;
    void *context;
};

static void conclude(struct upstream *upstream, enum egress_outcome outcome)
{
    upstream->answer(upstream->context, outcome, upstream->fd);
    free(upstream);
}

static void on_progress(evutil_socket_t fd, short events, void *context);

static bool connect_to_next(struct upstream *upstream)
{
    const struct address *address = &upstream->addresses[upstream->tried++];
    struct timeval timeout = {.tv_sec =
                                  upstream->tried < upstream->count ? TIMEOUT_SECONDS : LAST_TIMEOUT_SECONDS};
    union socket_address target;
    socklen_t size = address_to_socket(address, upstream->entry->destination.port, &target);

    address_format(address, upstream->entry->address);
    upstream->fd = socket(target.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return upstream->fd >= 0 && (connect(upstream->fd, &target.any, size) == 0 || errno == EINPROGRESS) &&
           event_base_once(upstream->proxy->loop, upstream->fd, EV_WRITE, on_progress, upstream, &timeout) ==
               0;
}

static void on_progress(evutil_socket_t fd, short events, void *context)
{
    struct upstream *upstream = context;
    int failure = 0;
    socklen_t size = sizeof(failure);

    if ((events & EV_WRITE) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure == 0) {
        conclude(upstream, EGRESS_ALLOWED);
        return;
    }
    for (fd_close(&upstream->fd); upstream->tried < upstream->count; fd_close(&upstream->fd))
        if (connect_to_next(upstream))
            return;
    conclude(upstream, upstream->failure);
}

static void consider(struct upstream *upstream, const struct address *address)
{
    if (upstream->count < MAX_ADDRESSES &&
        allow_list_may_dial(&upstream->proxy->network, address, upstream->entry->destination.port))
        upstream->addresses[upstream->count++] = *address;
    upstream->failure = upstream->count > 0 ? EGRESS_UNREACHABLE : EGRESS_PRIVATE_ADDRESS;
}

static void begin_soon(struct upstream *upstream)
{
    event_base_once(upstream->proxy->loop, -1, EV_TIMEOUT, on_progress, upstream, NULL);
}

static void on_resolved(int result, struct evutil_addrinfo *found, void *context)
{
    struct address address;

    for (const struct evutil_addrinfo *each = result == 0 ? found : NULL; each; each = each->ai_next)
        if (address_from_socket(each->ai_addr, &address))
            consider(context, &address);
    if (found)
        evutil_freeaddrinfo(found);
    begin_soon(context);
}

void upstream_connect(struct proxy *proxy, struct journal_entry *entry, upstream_callback *answer,
                      void *context)
{
    const struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    struct upstream *upstream = xmalloc(sizeof(*upstream));
    struct address address;

    *upstream = (struct upstream){
        .proxy = proxy,
        .entry = entry,
        .failure = EGRESS_UNKNOWN_HOST,
        .fd = -1,
        .answer = answer,
        .context = context,
    };
    if (address_parse(entry->destination.host, &address)) {
        consider(upstream, &address);
        begin_soon(upstream);
    } else {
        evdns_getaddrinfo(proxy->resolver, entry->destination.host, NULL, &hints, on_resolved, upstream);
    }
}
