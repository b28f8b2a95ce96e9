/* One HTTP connection, with one request at a time: libmicrohttpd's callbacks, turned into four events. */
#pragma once

#include <sys/queue.h>

#include "broker/http/server/head.h"
#include "broker/http/server/microhttpd.h"
#include "common/loop.h"

struct http_connection;

/* They come from the loop, never from inside an http_connection_ call. */
struct http_handlers {
    /* Returns the context for the other three. Or it responds, which ends the connection, and returns NULL.
     */
    void *(*on_head)(void *owner, struct http_connection *connection, const struct http_head *head);
    void (*on_body)(void *request, struct bytes piece);
    /* From now on it can be answered. */
    void (*on_whole)(void *request);
    /* It has been answered, or never will be. The connection must not be used again. */
    void (*on_done)(void *request);
};

/* What the connection waits for. */
enum http_phase {
    PHASE_STRANGER, /* its first request; or its end, after that was refused */
    PHASE_IDLE,
    PHASE_RECEIVING,
    PHASE_WAITING, /* for this service */
    PHASE_SENDING,
    PHASE_COUNT
};

/* What the connections of one server share. */
struct http_connections {
    const struct microhttpd *library;
    const struct http_handlers *handlers;
    void *owner;
    struct event_base *loop;
    struct timer *run; /* has the library do what it can */
    TAILQ_HEAD(, http_connection) all;
    size_t count;
    size_t held_size;  /* of all of them */
    size_t quiet_runs; /* that the library has asked for in a row, without calling back */
};

struct http_connection {
    TAILQ_ENTRY(http_connection) next;
    struct http_connections *set;
    struct MHD_Connection *inner; /* NULL once the library has closed it */
    int fd;
    void *request;

    enum http_phase phase;
    int64_t since_us; /* in this phase, without moving a fair number of bytes */
    size_t moved_size;

    bool is_suspended;
    bool is_cut;
    bool has_ended; /* its request has, and on_whole comes next */
    bool is_whole;
    bool refused_early; /* its client may still be sending */
    struct watch *discarding;

    unsigned status;
    struct MHD_Response *response; /* until the library takes it */
    struct evbuffer *output;       /* of a large or streamed one */
    size_t held_size; /* all that was put there since it was last empty: a piece is freed only whole */
    bool has_more;
};

/* The library's callbacks. Their context is the set. */
void http_connection_on_change(void *context, struct MHD_Connection *inner, void **own,
                               enum MHD_ConnectionNotificationCode change);
enum MHD_Result http_connection_on_request(void *context, struct MHD_Connection *inner, const char *path,
                                           const char *method, const char *version, const char *piece,
                                           size_t *piece_size, void **own);
void http_connection_on_completed(void *context, struct MHD_Connection *inner, void **own,
                                  enum MHD_RequestTerminationCode why);

/* Stops or goes on reading the body. What the library has read already may still come. */
void http_connection_pause(struct http_connection *connection, bool paused);
/* Takes over the content of `body`. With `more`, the rest comes by http_connection_send. */
void http_connection_respond(struct http_connection *connection, unsigned status, struct http_pairs headers,
                             struct buffer *body, bool more);
void http_connection_send(struct http_connection *connection, struct buffer *piece, bool more);
/* Ends it. Of the events, only on_done still comes. */
void http_connection_cut(struct http_connection *connection);
/* For one that only discards what its client sends. Frees it. */
void http_connection_close(struct http_connection *connection);
