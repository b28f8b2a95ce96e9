/*
 * The gateway role. It admits workers by key and numbers them; to the scheduler, its link looks like that of
 * many executors, with `worker` in each header and `gone {worker}` as each one's last message.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "broker/lockdown.h"
#include "broker/port.h"
#include "broker/remote/offer.h"
#include "broker/remote/worker_protocol.h"
#include "broker/role.h"
#include "broker/zap.h"
#include "common/log.h"
#include "common/table.h"

enum {
    FRAME_ROUTE,
    FRAME_HEADER,
    FRAME_FIRST_PART
};

enum {
    MAX_NAME_LENGTH = 128,
    LINGER_MS = 200
};

struct peer {
    LIST_ENTRY(peer) next;
    int64_t number;
    struct buffer route;
    char *key;
    char *name;
    json_t *offer; /* its last `slots` */
    unsigned silent_pings;
};

struct gateway {
    struct role *role;
    json_t *settings;
    void *zmq;
    struct zap *zap;
    struct listeners *listeners;
    struct port *port; /* NULL while no endpoint is configured */
    struct event *pings;
    struct link *scheduler;
    LIST_HEAD(, peer) peers;
    struct table by_route;
    struct table by_number;
    int64_t last_number;
};

static json_t *section(const json_t *settings, const char *key)
{
    return json_object_get(json_object_get(settings, "workers"), key);
}

static bool allows_key(void *context, const char *domain, const char *key)
{
    (void)domain;
    return json_has_string(section(((const struct gateway *)context)->settings, "keys"), key);
}

static bool send_to(struct gateway *gateway, struct bytes route, json_t *header, const struct bytes *parts,
                    size_t part_count)
{
    port_wake(gateway->port, 0);
    return trunk_send(port_socket(gateway->port), &route, header, parts, part_count);
}

static void dismiss(struct gateway *gateway, struct bytes route, const char *why)
{
    send_to(gateway, route, json_pack("{ss ss?}", "type", "dismiss", "message", why), NULL, 0);
}

/* `why` is NULL for a worker that asked to leave. */
static void drop(struct gateway *gateway, struct peer *peer, const char *why)
{
    if (why)
        log_warning("worker %s is dropped: %s", peer->name, why);
    else
        log_info("worker %s has left", peer->name);
    dismiss(gateway, buffer_bytes(&peer->route), why);
    link_send(gateway->scheduler, json_pack("{ss sI}", "type", "gone", "worker", (json_int_t)peer->number),
              NULL, 0);
    LIST_REMOVE(peer, next);
    table_remove(&gateway->by_route, buffer_bytes(&peer->route));
    table_remove(&gateway->by_number, TABLE_KEY(peer->number));
    buffer_release(&peer->route);
    json_decref(peer->offer);
    free(peer->key);
    free(peer->name);
    free(peer);
}

static void drop_all(struct gateway *gateway, const char *why)
{
    for (struct peer *peer = LIST_FIRST(&gateway->peers), *following; peer; peer = following) {
        following = LIST_NEXT(peer, next);
        drop(gateway, peer, why);
    }
}

static void welcome(struct gateway *gateway, const struct peer *peer)
{
    send_to(gateway, buffer_bytes(&peer->route),
            json_pack("{ss sO}", "type", "welcome", "timeout", section(gateway->settings, "timeout")), NULL,
            0);
}

static void admit(struct gateway *gateway, struct bytes route, const char *key, const json_t *hello)
{
    if (!trunk_type_is(hello, TYPES("hello"))) {
        dismiss(gateway, route, "the service has given this connection up");
        return;
    }
    if (json_get_integer(hello, "protocol") != TRUNK_PROTOCOL) {
        dismiss(gateway, route, "the service runs another version, " LOCKGATE_VERSION);
        return;
    }
    struct peer *peer = xmalloc(sizeof(*peer));
    *peer = (struct peer){.number = ++gateway->last_number,
                          .key = xstrdup(key),
                          .name = xasprintf("%.*s", MAX_NAME_LENGTH, json_get_string(hello, "name"))};
    buffer_append(&peer->route, route.data, route.length);
    LIST_INSERT_HEAD(&gateway->peers, peer, next);
    table_put(&gateway->by_route, route, peer);
    table_put(&gateway->by_number, TABLE_KEY(peer->number), peer);
    log_info("worker %s has joined with the key %s", peer->name, key);
    welcome(gateway, peer);
}

static void pass_offer_on(struct gateway *gateway, const struct peer *peer)
{
    const json_t *ours = json_object_get(gateway->settings, "profiles");
    json_t *names = json_array();
    const char *name;
    json_t *profile;
    struct error err;

    json_object_foreach (json_object_get(peer->offer, "profiles"), name, profile) {
        if (offer_check(json_object_get(ours, name), profile, &err) == 0) {
            json_array_append_new(names, json_string(name));
            continue;
        }
        error_format_prefix(&err, "worker %s gets no jobs of the profile %s", peer->name, name);
        log_warning("%s", err.message);
        send_to(gateway, buffer_bytes(&peer->route),
                json_pack("{ss so}", "type", "declined", "message", json_text(bytes_of(err.message))), NULL,
                0);
    }
    link_send(gateway->scheduler,
              json_pack("{ss sI so sI sb sb so}", "type", "slots", "worker", (json_int_t)peer->number, "name",
                        json_text(bytes_of(peer->name)), "count",
                        (json_int_t)json_get_integer(peer->offer, "count"), "leaving",
                        json_get_bool(peer->offer, "leaving"), "overdue",
                        json_get_bool(peer->offer, "overdue"), "profiles", names),
              NULL, 0);
}

static void take(struct gateway *gateway, struct peer *peer, json_t *header, const struct frames *message)
{
    peer->silent_pings = 0;
    if (trunk_type_is(header, TYPES("slots"))) {
        json_decref(peer->offer);
        peer->offer = json_incref(header);
        pass_offer_on(gateway, peer);
    } else if (trunk_type_is(header, TYPES("result", "output", "tool_call", "session_ended"))) {
        json_object_set_new(header, "worker", json_integer(peer->number));
        link_send(gateway->scheduler, json_incref(header), message->items + FRAME_FIRST_PART,
                  message->count - FRAME_FIRST_PART);
    } else if (!trunk_type_is(header, TYPES("ping"))) {
        drop(gateway, peer, "it sent a malformed or unexpected message");
    }
}

static void read_message(struct gateway *gateway)
{
    AUTO_FRAMES struct frames message = {0};

    if (!frames_receive(port_socket(gateway->port), TRUNK_MAX_FRAMES, &message))
        return;
    const char *key = frames_property(&message, "User-Id");
    if (!allows_key(gateway, "", key))
        return;

    AUTO_JSON json_t *header = trunk_header(&message, FRAME_HEADER);
    struct peer *peer = table_get(&gateway->by_route, message.items[FRAME_ROUTE]);
    /* A client can choose its route, and so take over that of a worker that has just vanished. */
    if (peer && strcmp(peer->key, key) != 0)
        drop(gateway, peer, "another key has taken its route");
    else if (peer)
        take(gateway, peer, header, &message);
    else
        admit(gateway, message.items[FRAME_ROUTE], key, header);
}

static void on_wake(void *context)
{
    struct gateway *gateway = context;

    for (int reads = 0; socket_events(port_socket(gateway->port)) & ZMQ_POLLIN && gateway->scheduler;
         reads++) {
        if (reads == TRUNK_READS_PER_TURN) {
            port_wake(gateway->port, 0);
            break;
        }
        read_message(gateway);
    }
}

static void on_pings(evutil_socket_t fd, short events, void *context)
{
    struct gateway *gateway = context;

    (void)fd;
    (void)events;
    for (struct peer *peer = LIST_FIRST(&gateway->peers), *following; peer; peer = following) {
        following = LIST_NEXT(peer, next);
        if (++peer->silent_pings > TRUNK_PINGS_PER_TIMEOUT)
            drop(gateway, peer, "it has gone silent");
        else if (!send_to(gateway, buffer_bytes(&peer->route), json_pack("{ss}", "type", "ping"), NULL, 0))
            drop(gateway, peer, "its connection has closed");
    }
}

static void on_scheduler_message(void *context, struct message *received)
{
    struct gateway *gateway = context;
    AUTO_MESSAGE struct message *message = received;
    int64_t number = json_get_integer(message->header, "worker");
    struct peer *peer = table_get(&gateway->by_number, TABLE_KEY(number));

    if (peer && message_is(message, "dismiss"))
        drop(gateway, peer, NULL);
    else if (peer && !send_to(gateway, buffer_bytes(&peer->route), json_incref(message->header),
                              message->parts, message->part_count))
        drop(gateway, peer, "its connection has closed");
}

static void on_scheduler_close(void *context, const struct error *why)
{
    struct gateway *gateway = context;

    (void)why;
    link_delete(gateway->scheduler);
    gateway->scheduler = NULL;
    drop_all(gateway, "the service is stopping or restarting");
}

static void gateway_attach(void *context, const char *peer, int fd)
{
    struct gateway *gateway = context;
    struct link_options options = {LINK_TRUSTED_SIZE, .on_message = on_scheduler_message,
                                   .on_close = on_scheduler_close, .context = gateway};

    (void)peer; /* it has only the scheduler */
    on_scheduler_close(gateway, NULL);
    gateway->scheduler = link_new(role_loop(gateway->role), fd, &options);
    port_wake(gateway->port, 0);
}

static const char *secret_key(const json_t *settings)
{
    return json_get_string(json_object_get(settings, "curve"), "secret");
}

static int replace_port(struct gateway *gateway, const json_t *settings, struct error *err)
{
    struct port_options options = {
        .type = ZMQ_ROUTER,
        .endpoints = section(settings, "listen"),
        .domain = "workers",
        .secret_key = secret_key(settings),
        .max_frame_size = LINK_TRUSTED_SIZE,
        .queue_all_sends = true, /* slots and the timeout bound them */
        .on_wake = on_wake,
        .context = gateway,
    };
    struct port *port = NULL;

    if (json_array_size(options.endpoints) > 0 &&
        (listeners_open(gateway->listeners, options.endpoints, true, err) < 0 ||
         !(port = port_new(role_loop(gateway->role), gateway->zmq, gateway->listeners, &options, err)))) {
        listeners_prune(gateway->listeners);
        return error_prefix(err, "workers");
    }
    drop_all(gateway, "the service's address or key has changed");
    port_delete(gateway->port, 0);
    gateway->port = port;
    listeners_prune(gateway->listeners);
    return 0;
}

static int gateway_reload(void *context, json_t *settings, struct error *err)
{
    struct gateway *gateway = context;
    bool moves = !json_equal(section(settings, "listen"), section(gateway->settings, "listen")) ||
                 strcmp(secret_key(settings), secret_key(gateway->settings)) != 0;

    if (moves && replace_port(gateway, settings, err) < 0)
        return -1;
    json_decref(gateway->settings);
    gateway->settings = json_incref(settings);
    for (struct peer *peer = LIST_FIRST(&gateway->peers), *following; peer; peer = following) {
        following = LIST_NEXT(peer, next);
        if (allows_key(gateway, "", peer->key)) {
            welcome(gateway, peer);
            pass_offer_on(gateway, peer);
        } else {
            drop(gateway, peer, "its key was revoked");
        }
    }
    event_del(gateway->pings);
    if (gateway->port)
        trunk_start_pings(gateway->pings, json_number_value(section(settings, "timeout")));
    return 0;
}

static void gateway_stop(void *context)
{
    struct gateway *gateway = context;

    on_scheduler_close(gateway, NULL);
    port_delete(gateway->port, LINGER_MS);
    listeners_delete(gateway->listeners);
    zap_delete(gateway->zap);
    zmq_ctx_term(gateway->zmq);
    event_free(gateway->pings);
    json_decref(gateway->settings);
    free(gateway);
}

static void *gateway_start(struct role *role, json_t *settings, struct error *err)
{
    if (lockdown_for_sockets(SOCKETS_LISTEN, trunk_message_size(json_object_get(settings, "profiles")), err) <
        0)
        return NULL;

    struct gateway *gateway = xmalloc(sizeof(*gateway));
    *gateway = (struct gateway){.role = role,
                                .zmq = zmq_ctx_new(),
                                .listeners = listeners_new(),
                                .pings = event_new(role_loop(role), -1, EV_PERSIST, on_pings, gateway)};
    zmq_ctx_set(gateway->zmq, ZMQ_BLOCKY, false);
    gateway->zap = zap_new(role_loop(role), gateway->zmq, allows_key, gateway, err);
    if (!gateway->zap || gateway_reload(gateway, settings, err) < 0) {
        gateway_stop(gateway);
        return NULL;
    }
    role_ready(role);
    return gateway;
}

const struct role_type gateway_role = {
    .name = "gateway",
    .start = gateway_start,
    .reload = gateway_reload,
    .attach = gateway_attach,
    .stop = gateway_stop,
};
