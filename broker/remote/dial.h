/* The uplink's socket: one CURVE connection to a gateway, in a libevent loop. */
#pragma once

#include <event2/event.h>

#include "broker/frames.h"
#include "common/json.h"

struct dial;

struct dial_options {
    const char *endpoint; /* from dial_resolve */
    const struct uplink_settings *keys;
    void (*on_connect)(void *context);
    void (*on_message)(void *context, const struct frames *message);
    /* The handshake failed or the connection was cut. Nothing follows. */
    void (*on_break)(void *context, const char *why);
    void *context;
};

/* The tcp:// endpoint with an address in place of its host's name. The caller frees it; NULL on failure. */
char *dial_resolve(const char *endpoint, struct error *err);
/* Keeps trying until somebody listens. */
struct dial *dial_new(struct event_base *loop, const struct dial_options *options, struct error *err);
/* Accepts NULL. */
void dial_delete(struct dial *dial);
/* As worker_protocol_send. A failure shows as on_break. */
void dial_send(struct dial *dial, json_t *header, const struct bytes *parts, size_t part_count);
