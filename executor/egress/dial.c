#include "executor/egress/dial.h"

#include <errno.h>
#include <stdlib.h>

#include "executor/egress/allow_list.h"

enum {
    MAX_ADDRESSES = 16,
    /* An address that drops packets, as IPv6 often does, must leave the job time for the next one. */
    PATIENCE_SECONDS = 3,
    LAST_PATIENCE_SECONDS = 20
};

struct dial {
    struct proxy *proxy;
    struct journal_entry *entry;
    struct address addresses[MAX_ADDRESSES];
    size_t count;
    size_t tried;
    enum verdict failure; /* the answer if no address works */
    int fd;
    dial_answer *answer;
    void *context;
};

static void conclude(struct dial *dial, enum verdict verdict)
{
    dial->answer(dial->context, verdict, dial->fd);
    free(dial);
}

static void on_progress(evutil_socket_t fd, short events, void *context);

static bool connect_to_next(struct dial *dial)
{
    const struct address *address = &dial->addresses[dial->tried++];
    struct timeval patience = {.tv_sec =
                                   dial->tried < dial->count ? PATIENCE_SECONDS : LAST_PATIENCE_SECONDS};
    union socket_address target;
    socklen_t size = address_to_socket(address, dial->entry->destination.port, &target);

    address_format(address, dial->entry->address);
    dial->fd = socket(target.any.sa_family, PROXY_SOCKET_TYPE, 0);
    return dial->fd >= 0 && (connect(dial->fd, &target.any, size) == 0 || errno == EINPROGRESS) &&
           event_base_once(dial->proxy->loop, dial->fd, EV_WRITE, on_progress, dial, &patience) == 0;
}

static void on_progress(evutil_socket_t fd, short events, void *context)
{
    struct dial *dial = context;
    int failure = 0;
    socklen_t size = sizeof(failure);

    if ((events & EV_WRITE) && getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure == 0) {
        conclude(dial, VERDICT_ALLOWED);
        return;
    }
    for (fd_close(&dial->fd); dial->tried < dial->count; fd_close(&dial->fd))
        if (connect_to_next(dial))
            return;
    conclude(dial, dial->failure);
}

static void consider(struct dial *dial, const struct address *address)
{
    if (dial->count < MAX_ADDRESSES &&
        allow_list_may_dial(dial->proxy->network, address, dial->entry->destination.port))
        dial->addresses[dial->count++] = *address;
    dial->failure = dial->count > 0 ? VERDICT_UNREACHABLE : VERDICT_PRIVATE_ADDRESS;
}

static void begin_soon(struct dial *dial)
{
    event_base_once(dial->proxy->loop, -1, EV_TIMEOUT, on_progress, dial, NULL);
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

void dial_start(struct proxy *proxy, struct journal_entry *entry, dial_answer *answer, void *context)
{
    const struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    struct dial *dial = xmalloc(sizeof(*dial));
    struct address address;

    *dial = (struct dial){
        .proxy = proxy,
        .entry = entry,
        .failure = VERDICT_UNKNOWN_HOST,
        .fd = -1,
        .answer = answer,
        .context = context,
    };
    if (address_parse(entry->destination.host, &address)) {
        consider(dial, &address);
        begin_soon(dial);
    } else {
        evdns_getaddrinfo(proxy->resolver, entry->destination.host, NULL, &hints, on_resolved, dial);
    }
}
