/*
 * The ZAP handler, which ZeroMQ asks about each CURVE handshake. Without one every key is let in, so it is
 * made before any port and lives in the broker's own loop: it cannot die alone. It sets each connection's
 * "User-Id" to the client's public key, in Z85, so that keys can be checked again on every message.
 */
#pragma once

#include <event2/event.h>

#include "common/error.h"

enum {
    CURVE_KEY_BYTES = 32,
    CURVE_KEY_SIZE = 41 /* in Z85, with a NUL */
};

struct zap;

typedef bool zap_decision(void *context, const char *domain, const char *key);

struct zap *zap_new(struct event_base *loop, void *zmq, zap_decision *allows, void *context,
                    struct error *err);
/* Only after every port. Accepts NULL. */
void zap_delete(struct zap *zap);
