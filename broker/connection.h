/* One client's connection: passes its bytes to libzmq and back, and lets its owner count and pause them. */
#pragma once

#include <sys/queue.h>

#include "broker/zmtp.h"
#include "common/loop.h"

/* One way of it. */
struct flow {
    struct connection *connection;
    int from;
    int to;
    struct evbuffer *waiting; /* read, and not yet written */
    struct watch *readable;
    struct watch *writable;
    bool ended;     /* `from` has no more */
    bool discarded; /* `to` takes no more */
};

struct connection_owner {
    /* How many bytes may be read from the client now. After 0, none are until connection_resume. */
    size_t (*allowance)(struct connection *connection);
    void (*on_input)(struct connection *connection, size_t cost);
    /* `refund` is the cost of input that has turned out to take no memory. */
    void (*on_output)(struct connection *connection, size_t size, size_t refund);
    /* libzmq has closed its end, and the owner must close this one. */
    void (*on_end)(struct connection *connection);
};

struct connection {
    const struct connection_owner *owner;
    struct flow input; /* from the client */
    struct flow output;
    struct zmtp_scanner scanner;
    bool paused;
    bool parting; /* see connection_part */
};

/* Takes over both descriptors, which must not block. */
void connection_open(struct connection *connection, struct event_base *loop, int client_fd, int zmq_fd,
                     bool encrypted);
void connection_close(struct connection *connection);
/* Ends it for the client. libzmq may still hold what it has been given, until on_end. */
void connection_cut(struct connection *connection);
void connection_resume(struct connection *connection);
/* Whether output waits because the client does not read. */
bool connection_is_blocked(const struct connection *connection);
/*
 * Asks the client to hang up, and still passes on all that it sends until it does. Its libzmq drops a message
 * that it has begun to write, so this waits for a pause between messages, unless it is `overdue`.
 */
void connection_part(struct connection *connection, bool overdue);
/* Blocks until libzmq has closed its end and the client has all of the output, or until the deadline. */
void connection_flush(struct connection *connection, int64_t deadline_us);
