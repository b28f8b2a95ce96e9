/* A listening ZeroMQ socket in a libevent loop. */
#pragma once

#include "broker/frames.h"
#include "broker/zap.h"
#include "protocol/field.h"
#include "protocol/role.h"

/*
 * What the ports of a role share: the ZeroMQ context, its ZAP handler, and the listening descriptors. Those
 * outlive ports, so replacing a port refuses no connection.
 */
struct listeners *listeners_new(struct role *role, zap_decision *allows, void *context, struct error *err);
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
    int64_t max_frame_size; /* a larger frame ends its connection */
    bool queue_all_sends;   /* for an owner that bounds them itself */
    /* The socket's state may have changed. Must call socket_events, and act on all that it can. */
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
