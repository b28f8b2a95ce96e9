/*
 * An HTTP server on one listening socket, in a libevent loop. It knows nothing of jobs. From the top down:
 *
 *   server.c      accepts connections, and cuts those that are slow or in the way
 *   connection.c  one connection's requests and responses
 *   head.c        a request's line and headers
 *
 * libmicrohttpd parses, and does TLS. libevent's own server would read a whole body before it showed the
 * token.
 */
#pragma once

#include "broker/http/server/connection.h"

struct http_server {
    struct http_connections connections;
    /* The owner may change these three at any time. */
    size_t max_connections;
    bool input_is_short; /* of memory, so a client that stalls in that direction is soon cut */
    bool output_is_short;

    char *name;
    struct MHD_Daemon *daemon;
    struct watch *ready;
    int listener; /* -1 once it has stopped listening */
    struct watch *acceptable;
    struct timer *accept_retry;
    struct timer *patrol;
    int64_t quiet_until_us; /* of the log */
    struct error complaint; /* the library's first */
};

struct http_server_options {
    const struct microhttpd *library;
    struct event_base *loop;
    const char *name;        /* for the log */
    const char *certificate; /* these two in PEM; NULL for no TLS */
    const char *key;
    const struct http_handlers *handlers;
    void *owner;
};

/* Takes over `listener`, also on failure. */
struct http_server *http_server_new(const struct http_server_options *options, int listener,
                                    struct error *err);
/* Its connections go on. */
void http_server_stop_listening(struct http_server *server);
/* Cuts them. */
void http_server_delete(struct http_server *server);
