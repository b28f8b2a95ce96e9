#include "clients/c/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <zmq.h>

#include "clients/c/target.h"
#include "common/clock.h"
#include "protocol/token.h"

#define EVENTS_ENDPOINT "inproc://events"

enum {
    CONNECT_TIMEOUT_US = 5 * US_PER_SECOND,
    /* Long enough for a broker to be replaced. */
    RECONNECT_TIMEOUT_US = 15 * US_PER_SECOND,
    RECONNECT_INTERVAL_MS = 20,
    HEARTBEAT_INTERVAL_MS = 10 * MS_PER_SECOND,
    HEARTBEAT_TIMEOUT_MS = 30 * MS_PER_SECOND,
    WATCHED_EVENTS = ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED |
                     ZMQ_EVENT_HANDSHAKE_FAILED_AUTH | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL
};

enum poll_item {
    WATCH_MESSAGES,
    WATCH_EVENTS,
    WATCH_WAKE,
    WATCH_PRIVATE,
    WATCH_COUNT
};

/* A request that has no result yet. */
struct sent_request {
    json_t *id;
    struct LIST_OF(struct bytes) frames; /* the JSON, then the files */
    struct arena memory;
    TAILQ_ENTRY(sent_request) next;
};

struct client {
    struct client_target target;
    void *zmq;
    void *socket;
    void *events;
    int wake_fd;
    TAILQ_HEAD(, sent_request) pending;
    bool connected;
    bool was_cut;
    bool was_dropped;   /* in a handshake */
    int64_t give_up_us; /* while not connected */
};

void reply_set_header(struct reply *reply, json_t *header)
{
    struct result *result = &reply->result;

    reply->header = header;
    reply->is_result = strcmp(json_get_string(header, "type"), "result") == 0;
    result->error = (struct failure){bytes_of(""), bytes_of(""), bytes_of("")};
    /* Row by row, so that a word that only a newer service knows costs no other field. */
    for (const struct field *field = result_fields; field->name; field++)
        if (field_read(field, header, result, &result->memory, IGNORE_ERROR) < 0 &&
            field->names == status_names)
            result->status = STATUS_COUNT;
}

void reply_release(struct reply **reply)
{
    if (!*reply)
        return;
    json_decref((*reply)->header);
    arena_release(&(*reply)->result.memory);
    free(*reply);
    *reply = NULL;
}

static void forget(struct client *client, struct sent_request *pending)
{
    TAILQ_REMOVE(&client->pending, pending, next);
    json_decref(pending->id);
    arena_release(&pending->memory);
    free(pending);
}

static int set_options(void *socket, const struct client_target *target)
{
    /* No high-water marks: the caller bounds what is under way, and a send must never block. */
    static const int options[][2] = {
        {ZMQ_LINGER, 0},
        {ZMQ_SNDHWM, 0},
        {ZMQ_RCVHWM, 0},
        {ZMQ_RECONNECT_IVL, RECONNECT_INTERVAL_MS},
        {ZMQ_HEARTBEAT_IVL, HEARTBEAT_INTERVAL_MS},
        {ZMQ_HEARTBEAT_TIMEOUT, HEARTBEAT_TIMEOUT_MS},
    };
    const int ipv6 = strchr(target->endpoint, '[') != NULL;

    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (zmq_setsockopt(socket, options[i][0], &options[i][1], sizeof(int)) < 0)
            return -1;
    if (target->own.secret[0] &&
        (zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, target->server.public, KEY_LENGTH + 1) < 0 ||
         zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, target->own.public, KEY_LENGTH + 1) < 0 ||
         zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, target->own.secret, KEY_LENGTH + 1) < 0))
        return -1;
    return zmq_setsockopt(socket, ZMQ_IPV6, &ipv6, sizeof(ipv6));
}

static int connect_socket(struct client *client, struct error *err)
{
    client->zmq = zmq_ctx_new();
    client->socket = zmq_socket(client->zmq, ZMQ_DEALER);
    client->events = zmq_socket(client->zmq, ZMQ_PAIR);
    client->give_up_us = clock_monotonic_us() + CONNECT_TIMEOUT_US;
    if (!client->socket || !client->events || set_options(client->socket, &client->target) < 0 ||
        zmq_socket_monitor(client->socket, EVENTS_ENDPOINT, WATCHED_EVENTS) < 0 ||
        zmq_connect(client->events, EVENTS_ENDPOINT) < 0 ||
        zmq_connect(client->socket, client->target.endpoint) < 0)
        return error_system(err, "connect to %s", client->target.endpoint);
    return 0;
}

struct client *client_open(const struct client_options *options, struct error *err)
{
    struct client *client = xcalloc(1, sizeof(*client));

    client->wake_fd = -1;
    TAILQ_INIT(&client->pending);
    if (target_open(&client->target, options, err) < 0 || connect_socket(client, err) < 0)
        client_release(&client);
    return client;
}

void client_release(struct client **holder)
{
    struct client *client = *holder;

    if (!client)
        return;
    /* ZeroMQ's thread would block on an event that nobody can receive. */
    if (client->socket)
        zmq_socket_monitor(client->socket, NULL, 0);
    zmq_close(client->socket);
    zmq_close(client->events);
    if (client->zmq)
        TEMP_FAILURE_RETRY(zmq_ctx_term(client->zmq));
    target_close(&client->target);
    while (!TAILQ_EMPTY(&client->pending))
        forget(client, TAILQ_FIRST(&client->pending));
    free(client);
    *holder = NULL;
}

static int transmit(struct client *client, const struct sent_request *pending, struct error *err)
{
    for (size_t i = 0; i < pending->frames.count; i++) {
        int flags = ZMQ_DONTWAIT | (i + 1 < pending->frames.count ? ZMQ_SNDMORE : 0);

        if (TEMP_FAILURE_RETRY(zmq_send(client->socket, pending->frames.items[i].data,
                                        pending->frames.items[i].length, flags)) < 0)
            return error_system(err, "send to %s", client->target.endpoint);
    }
    return 0;
}

int client_send(struct client *client, json_t *request, const struct bytes *frames, size_t frame_count,
                struct error *err)
{
    struct sent_request *pending = xcalloc(1, sizeof(*pending));
    AUTO_BUFFER struct buffer text = {0};
    char id[TOKEN_SIZE];

    token_make(id);
    if (!json_object_get(request, "id"))
        json_object_set_new(request, "id", json_string(id));
    json_append(&text, request);
    pending->id = json_incref(json_object_get(request, "id"));
    *ARENA_APPEND(&pending->memory, &pending->frames) = arena_copy(&pending->memory, buffer_bytes(&text));
    for (size_t i = 0; i < frame_count; i++)
        *ARENA_APPEND(&pending->memory, &pending->frames) = arena_copy(&pending->memory, frames[i]);
    TAILQ_INSERT_TAIL(&client->pending, pending, next);

    int result = transmit(client, pending, err);
    if (result < 0 || strcmp(json_get_string(request, "op"), "tool_result") == 0) /* it gets no result */
        forget(client, pending);
    return result;
}

/* The next whole message, or NULL if none is waiting. Its first frame that is not empty becomes `text`. */
static struct reply *read_message(void *socket)
{
    struct reply *reply = NULL;
    zmq_msg_t frame;

    zmq_msg_init(&frame);
    for (bool more = true; more && TEMP_FAILURE_RETRY(zmq_msg_recv(&frame, socket, ZMQ_DONTWAIT)) >= 0;) {
        struct bytes content = {zmq_msg_data(&frame), zmq_msg_size(&frame)};

        more = zmq_msg_more(&frame);
        if (reply) {
            struct arena *memory = &reply->result.memory;

            *ARENA_APPEND(memory, &reply->frames) = arena_copy(memory, content);
        } else if (content.length > 0) {
            reply = xcalloc(1, sizeof(*reply));
            reply->text = arena_copy(&reply->result.memory, content);
        }
    }
    zmq_msg_close(&frame);
    return reply;
}

static int on_event(struct client *client, uint16_t event, struct error *err)
{
    const struct client_target *target = &client->target;
    const struct sent_request *pending;

    switch (event) {
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        client->connected = true;
        TAILQ_FOREACH (pending, &client->pending, next)
            if (client->was_cut && transmit(client, pending, err) < 0)
                return -1;
        return 0;
    case ZMQ_EVENT_DISCONNECTED:
        if (client->connected)
            client->give_up_us = clock_monotonic_us() + RECONNECT_TIMEOUT_US;
        client->was_cut |= client->connected;
        client->was_dropped = !client->connected;
        client->connected = false;
        return 0;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
        return error_set(err, "%s refused the key %s (is it among the tenant's client_keys?)",
                         target->endpoint, target->own.public);
    default:
        return error_set(err, "%s refused the handshake (%s)", target->endpoint,
                         target->own.secret[0] ? "does this tenant use keys?"
                                               : "does it need --key and --server-key?");
    }
}

static int read_events(struct client *client, struct error *err)
{
    for (struct reply *message; (message = read_message(client->events));) {
        uint16_t event;

        memcpy(&event, message->text.data, sizeof(event));
        reply_release(&message);
        if (on_event(client, event, err) < 0)
            return -1;
    }
    return 0;
}

/* A request so bad that its id was not read is answered without one. */
static bool answers(const struct reply *reply, const json_t *id)
{
    const json_t *own = json_object_get(reply->header, "id");

    return reply->is_result && (json_is_null(own) || json_equal(own, id));
}

/* False for a second result of a request that was sent twice. */
static bool match_request(struct client *client, const struct reply *reply)
{
    struct sent_request *pending;

    TAILQ_FOREACH (pending, &client->pending, next) {
        if (answers(reply, pending->id)) {
            forget(client, pending);
            return true;
        }
    }
    return !client->was_cut || !reply->is_result;
}

static int take_reply(struct client *client, struct reply **out, struct error *err)
{
    for (struct reply *reply; (reply = read_message(client->socket)); reply_release(&reply)) {
        reply_set_header(reply, json_parse(reply->text, err));
        if (!json_is_object(reply->header)) {
            reply_release(&reply);
            return error_set(err, "%s does not answer in lockgate's protocol", client->target.endpoint);
        }
        if (match_request(client, reply)) {
            *out = reply;
            return 1;
        }
    }
    return 0;
}

static int give_up(const struct client *client, struct error *err)
{
    const char *endpoint = client->target.endpoint;

    if (client->was_cut)
        return error_set(
            err, "the service at %s has gone, and the job may or may not have run (see `lockgate audit`)",
            endpoint);
    if (client->was_dropped)
        return error_set(err, "%s hangs up (is it a jobs socket, and are --key and --server-key right?)",
                         endpoint);
    return error_set(err, "no service answers at %s (start one with `lockgate serve`)", endpoint);
}

int client_receive(struct client *client, int timeout_ms, struct reply **reply, struct error *err)
{
    bool private = client->target.private.pid > 0;
    int64_t until_us = timeout_ms < 0 ? INT64_MAX : clock_monotonic_us() + (int64_t)timeout_ms * US_PER_MS;
    zmq_pollitem_t items[WATCH_COUNT] = {
        [WATCH_MESSAGES] = {.socket = client->socket, .events = ZMQ_POLLIN},
        [WATCH_EVENTS] = {.socket = client->events, .events = ZMQ_POLLIN},
        [WATCH_WAKE] = {.fd = client->wake_fd, .events = ZMQ_POLLIN},
        [WATCH_PRIVATE] = {.fd = private ? client->target.private.output : -1, .events = ZMQ_POLLIN},
    };

    for (;;) {
        /* A private service's end shows directly, so a slow host is never taken for it. */
        bool may_give_up = !client->connected && !private;
        int64_t end_us = may_give_up ? MIN(until_us, client->give_up_us) : until_us;
        long wait_ms =
            end_us == INT64_MAX ? -1 : (MAX(end_us - clock_monotonic_us(), 0) + US_PER_MS - 1) / US_PER_MS;

        if (zmq_poll(items, WATCH_COUNT, wait_ms) < 0 && errno != EINTR)
            return error_system(err, "wait for the service");
        if (items[WATCH_WAKE].revents)
            return 0;
        if (items[WATCH_EVENTS].revents && read_events(client, err) < 0)
            return -1;

        int taken = take_reply(client, reply, err);
        if (taken != 0)
            return taken;
        if (items[WATCH_PRIVATE].revents)
            return error_set(err, "the pipeline ended unexpectedly, and the job may or may not have run");
        if (!client->connected && !private && clock_monotonic_us() >= client->give_up_us)
            return give_up(client, err);
        if (clock_monotonic_us() >= until_us)
            return 0;
    }
}

struct reply *client_request(struct client *client, json_t *request, const struct bytes *frames,
                             size_t frame_count, struct error *err)
{
    struct reply *reply = NULL;
    int received;

    if (client_send(client, request, frames, frame_count, err) < 0)
        return NULL;
    while ((received = client_receive(client, CLIENT_NO_TIMEOUT, &reply, err)) > 0) {
        if (answers(reply, json_object_get(request, "id")))
            return reply;
        reply_release(&reply);
    }
    if (received == 0)
        error_format(err, EINTR, "interrupted");
    return NULL;
}

void client_wake_on(struct client *client, int fd)
{
    client->wake_fd = fd;
}

bool client_was_cut(const struct client *client)
{
    return client->was_cut;
}
