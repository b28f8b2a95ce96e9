#include "broker/remote/dial.h"

#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "broker/remote/worker_protocol.h"
#include "common/endpoint.h"

#define EVENTS_ENDPOINT "inproc://events"

enum {
    HANDSHAKE_FAILURES = ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL,
    WATCHED_EVENTS = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | HANDSHAKE_FAILURES |
                     ZMQ_EVENT_DISCONNECTED,
    EVENT_FRAMES = 2
};

struct dial {
    struct dial_options options;
    void *zmq;
    void *socket;
    void *events;
    struct watch *signals[2];
    struct timer *again;
    bool broken;
};

char *dial_resolve(const char *endpoint, struct error *err)
{
    const char *port = strrchr(endpoint, ':');
    size_t scheme = strlen(TCP_SCHEME);

    if (strncmp(endpoint, TCP_SCHEME, scheme) != 0 || port < endpoint + scheme) {
        error_format(err, 0, "%s is not tcp://HOST:PORT", endpoint);
        return NULL;
    }
    if (endpoint[scheme] == '[')
        return endpoint_normalise(endpoint, "/", err);

    AUTO_FREE char *host = xmemdup((struct bytes){endpoint + scheme, (size_t)(port - endpoint) - scheme});
    struct addrinfo *found = NULL;
    char address[NI_MAXHOST];
    int failure = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    const struct addrinfo *best = found;

    /* IPv4 first, since that is what "*" listens on. */
    for (const struct addrinfo *other = found; other && best->ai_family != AF_INET; other = other->ai_next)
        best = other->ai_family == AF_INET ? other : best;
    if (best)
        failure =
            getnameinfo(best->ai_addr, best->ai_addrlen, address, sizeof(address), NULL, 0, NI_NUMERICHOST);
    if (found)
        freeaddrinfo(found);
    if (failure || !best) {
        error_format(err, 0, "cannot find the host %s: %s", host, gai_strerror(failure));
        return NULL;
    }
    AUTO_FREE char *numeric =
        xasprintf(strchr(address, ':') ? TCP_SCHEME "[%s]%s" : TCP_SCHEME "%s%s", address, port);
    return endpoint_normalise(numeric, "/", err);
}

static void read_event(struct dial *dial)
{
    AUTO_FRAMES struct frames frames = {0};
    uint16_t event = 0;

    if (frames_receive(dial->events, EVENT_FRAMES, &frames) && frames.items[0].length >= sizeof(event))
        memcpy(&event, frames.items[0].data, sizeof(event));
    dial->broken = event != ZMQ_EVENT_HANDSHAKE_SUCCEEDED;
    if (!dial->broken)
        dial->options.on_connect(dial->options.context);
    else if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)
        dial->options.on_break(dial->options.context, "this worker's key is not among its workers.keys");
    else if (event & HANDSHAKE_FAILURES)
        dial->options.on_break(
            dial->options.context,
            "the handshake failed: check --server-key, and that this is its workers.listen");
    else
        dial->options.on_break(dial->options.context, "the connection was cut");
}

/* Messages go first, so that the gateway's last words are heard before its connection closes. */
static void on_signal(void *context)
{
    struct dial *dial = context;

    for (int reads = 0; !dial->broken; reads++) {
        AUTO_FRAMES struct frames message = {0};

        if (reads == WORKER_READS_PER_TURN) {
            timer_start(dial->again, 0);
            return;
        }
        if (socket_events(dial->socket) & ZMQ_POLLIN &&
            frames_receive(dial->socket, MESSAGE_MAX_PARTS, &message))
            dial->options.on_message(dial->options.context, &message);
        else if (socket_events(dial->events) & ZMQ_POLLIN)
            read_event(dial);
        else
            return;
    }
}

void dial_send(struct dial *dial, json_t *header, const struct bytes *parts, size_t part_count)
{
    worker_protocol_send(dial->socket, NULL, header, parts, part_count);
    /* Any use of the socket can swallow its signal. */
    timer_fire_soon(dial->again);
}

static bool configure(void *socket, const struct dial_options *options)
{
    const struct {
        int option;
        const char *key;
    } keys[] = {{ZMQ_CURVE_SERVERKEY, options->keys->server},
                {ZMQ_CURVE_PUBLICKEY, options->keys->public},
                {ZMQ_CURVE_SECRETKEY, options->keys->secret}};
    /* No high-water mark for sending: the jobs' output limits and the timeout bound what can wait. */
    const int numbers[][2] = {
        {ZMQ_SNDHWM, 0}, {ZMQ_LINGER, 0}, {ZMQ_IPV6, strchr(options->endpoint, '[') != NULL}};

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (zmq_setsockopt(socket, keys[i].option, keys[i].key, strlen(keys[i].key) + 1) < 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (zmq_setsockopt(socket, numbers[i][0], &numbers[i][1], sizeof(int)) < 0)
            return false;
    return true;
}

struct dial *dial_new(struct event_base *loop, const struct dial_options *options, struct error *err)
{
    struct dial *dial = xmalloc(sizeof(*dial));

    *dial =
        (struct dial){.options = *options, .zmq = zmq_ctx_new(), .again = timer_new(loop, on_signal, dial)};
    zmq_ctx_set(dial->zmq, ZMQ_BLOCKY, false);
    dial->socket = zmq_socket(dial->zmq, ZMQ_DEALER);
    dial->events = zmq_socket(dial->zmq, ZMQ_PAIR);
    if (!dial->socket || !dial->events || !configure(dial->socket, options) ||
        zmq_socket_monitor(dial->socket, EVENTS_ENDPOINT, WATCHED_EVENTS) < 0 ||
        zmq_connect(dial->events, EVENTS_ENDPOINT) < 0 || zmq_connect(dial->socket, options->endpoint) < 0 ||
        !(dial->signals[0] = socket_watch(loop, dial->socket, on_signal, dial)) ||
        !(dial->signals[1] = socket_watch(loop, dial->events, on_signal, dial))) {
        error_format_system(err, "connect to %s", options->endpoint);
        dial_delete(dial);
        return NULL;
    }
    timer_fire_soon(dial->again);
    return dial;
}

void dial_delete(struct dial *dial)
{
    if (!dial)
        return;
    for (size_t i = 0; i < COUNT_OF(dial->signals); i++)
        watch_free(dial->signals[i]);
    timer_free(dial->again);
    zmq_socket_monitor(dial->socket, NULL, 0);
    zmq_close(dial->socket);
    zmq_close(dial->events);
    zmq_ctx_term(dial->zmq);
    free(dial);
}
