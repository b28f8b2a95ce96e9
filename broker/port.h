/*
 * A listening ZeroMQ socket in a libevent loop. From the top down:
 *
 *   port.c            accepts connections, and has the socket's messages
 *   connection_set.c  keeps the connections within their budgets of memory
 *   connection.c      passes one connection's bytes to libzmq and back
 *   common/inlet.c    gives libzmq its end of a connection
 */
#pragma once

#include "broker/connection_set.h"
#include "broker/frames.h"
#include "broker/zap.h"
#include "protocol/field.h"
#include "protocol/role.h"

/*
 * What the ports of a role share: the ZeroMQ context, its ZAP handler, and the listening descriptors. Those
 * outlive ports, so replacing a port refuses no connection. A thread encrypts and decrypts a whole frame in
 * one step, so ports that must not delay each other need threads of their own.
 */
struct listeners *listeners_new(struct role *role, size_t thread_count, zap_decision *allows, void *context,
                                struct error *err);
/* Listens on each endpoint in the list, unless it does already. */
int listeners_open(struct listeners *listeners, struct texts endpoints, bool encrypted, struct error *err);
/* Closes those that no port uses. */
void listeners_prune(struct listeners *listeners);
/* Only after every port. Accepts NULL. */
void listeners_delete(struct listeners *listeners);

struct port_options {
    int type;               /* ZMQ_ROUTER, ZMQ_PULL, ... */
    struct texts endpoints; /* all opened in `listeners` */
    const char *domain;     /* tells the ZAP handler whose socket it is */
    const char *secret_key; /* Z85; NULL for no encryption */
    size_t thread;          /* ports with the same number share one */
    /* A client that names a route in use takes it over. Without this, libzmq keeps all that such a one sends.
     */
    bool hands_over_routes;
    struct connection_limits limits;
    /* The socket's state may have changed. Must call port_has_message or socket_events, and act on all that
     * it can. */
    void (*on_wake)(void *context);
    void *context;
};

struct port *port_new(struct listeners *listeners, const struct port_options *options, struct error *err);
/* Closes its connections, after at most `linger_ms` for unsent messages. Accepts NULL. */
void port_delete(struct port *port, int linger_ms);
void *port_socket(const struct port *port);
/*
 * Has on_wake called from the loop, after at most `delay_us`. Needed after any use of the socket outside
 * on_wake, because that can swallow its signal. Accepts NULL.
 */
void port_wake(struct port *port, int64_t delay_us);

bool port_has_message(struct port *port);
/* As frames_receive. `connection`, which may be NULL, gets the number of the one that it came by, or 0. */
bool port_receive(struct port *port, size_t max_count, struct frames *out, int64_t *connection);

/* Where a message goes. With no frames it goes to whoever is connected, as on a PUSH socket. */
struct envelope {
    const struct bytes *frames; /* the routing id comes first */
    size_t count;
    const char *key;    /* the client's CURVE key, or "" */
    int64_t connection; /* which is charged for it until it is read; or 0 */
};

/* As frames_lend. A ROUTER always has room: see connection_set.h for what bounds it. */
int port_send(struct port *port, const struct envelope *to, const struct bytes *body, size_t count,
              struct message *owner);
struct connection_set *port_connections(struct port *port);

/* Accepts no more connections, and asks those that it has to hang up; see connection_part. */
void port_part(struct port *port, bool overdue);
